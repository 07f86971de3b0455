"""Every estimator on many inputs, beside its fastest accurate peer and its bare BLAS calls.

Usage: python benchmarks/estimators.py [WORD ...]   (only the inputs whose names hold a WORD)
"""

import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import obvious
import pyttb
from scipy.sparse.linalg import svds
from tensorly.decomposition import parafac, tucker
from timing import header, row, seconds, timed

import spikecore as sc

INPUTS = {
    "20³": ((20, 20, 20), "C"),
    "100³": ((100, 100, 100), "C"),
    "250³": ((250, 250, 250), "C"),
    "250³ float32": ((250, 250, 250), "float32"),
    "250³ Fortran": ((250, 250, 250), "F"),
    "250³ memmap": ((250, 250, 250), "memmap"),
    "500³": ((500, 500, 500), "C"),
    "2000 × 1500": ((2000, 1500), "C"),
    "50⁴": ((50, 50, 50, 50), "C"),
    "22⁵": ((22,) * 5, "C"),
    "10000 × 30 × 20": ((10000, 30, 20), "C"),
    "5 × 700 × 1000": ((5, 700, 1000), "C"),
}


def make(shape, form, folder):
    weight = 3 * max(math.prod(shape) ** 0.25, max(shape) ** 0.5)
    X = sc.simulate(shape, weight=weight, rng=0, dtype="float32" if form == "float32" else "float64").tensor
    if form == "memmap":
        np.save(folder / "X.npy", X)
        return sc.load_tensor(folder / "X.npy")
    return np.asfortranarray(X) if form == "F" else X


def fastest(candidates, reference):
    """The best time among the peers whose first factor is within a sine of 0.001 of ours."""
    times = [math.inf]
    for call in candidates:
        np.random.seed(0)  # noqa: NPY002  (pyttb draws its start from the global state.)
        time, factor = timed(call, patience=1)
        times += [time] * (sc.sin_angle(np.ravel(factor), reference) < 1e-3)
    return min(times)


def measure(X):
    """Yield, for each function, our time, the fastest peer's (inf if it has none), and that of its bare BLAS calls."""
    theirs, ones, small = pyttb.tensor(X), [1] * X.ndim, X.size < 2e7
    flat = np.ascontiguousarray(X)
    unfoldings = [flat.reshape(size, -1) for size in X.shape]
    gram = [
        seconds(partial(np.matmul, *((A, A.T) if len(A) <= A.shape[1] else (A.T, A))), patience=1) for A in unfoldings
    ]
    read = seconds(partial(np.matmul, unfoldings[0], unfoldings[0][0]))
    short = max(X.shape) <= 2000  # pyttb forms a square matrix for every mode.

    time, spike = timed(lambda: sc.hosvd(X))
    rivals = [lambda: pyttb.hosvd(theirs, 0, verbosity=0, sequential=False, ranks=ones).factor_matrices[0]] * short
    rivals += [lambda: tucker(X, ones, n_iter_max=0, svd="randomized_svd", random_state=0).factors[0]] * small
    yield "hosvd", time, fastest(rivals, spike.factors[0]), sum(gram)

    time, spike = timed(lambda: sc.power_iteration(X))
    rivals = [lambda: pyttb.cp_als(theirs, 1, stoptol=1e-9, printitn=0)[0].factor_matrices[0]]
    rivals += [lambda: pyttb.cp_als(theirs, 1, init="nvecs", printitn=0)[0].factor_matrices[0]] * short
    rivals += [lambda: parafac(X, 1, svd="randomized_svd", random_state=0).factors[0]] * small
    least_squares, bare = fastest(rivals, spike.factors[0]), sum(gram) + spike.n_iter * read
    yield "power_iteration", time, least_squares, bare
    start = [np.random.default_rng(0).random(size) for size in X.shape]
    time = fastest([lambda: sc.power_iteration(X, init=start, tol=1e-4).factors[0]], spike.factors[0])
    if time < math.inf:
        yield "power_iteration(init=random)", time, least_squares, math.inf
    yield "tensor_svd", seconds(lambda: sc.tensor_svd(X)), least_squares, bare
    yield "spectral_norm", seconds(lambda: sc.spectral_norm(X)), math.inf, bare + sum(gram)
    yield "fit", seconds(lambda: sc.fit(X)), least_squares, min(gram) + 9 * read

    square = flat.reshape(math.prod(X.shape[: (X.ndim + 1) // 2]), -1)
    time, spike = timed(lambda: sc.square_unfolding(X))
    by_scipy = [lambda: np.linalg.svd(svds(square, 1)[0].reshape(len(X), -1), full_matrices=False)[0][:, 0]]
    peer = fastest(by_scipy, spike.factors[0])
    bare = seconds(partial(np.matmul, *((square, square.T) if len(square) <= square.shape[1] else (square.T, square))))
    yield "square_unfolding", time, peer, bare
    yield "recursive_unfolding", seconds(lambda: sc.recursive_unfolding(X)), peer, bare
    yield "denoise", seconds(lambda: sc.denoise(X)), math.inf, sum(gram) + 4 * read

    if max(X.shape) <= 1000:
        rng = np.random.default_rng(0)
        peer = seconds(lambda: [obvious.robust_factor(X, mode, 6, 3000, rng) for mode in range(X.ndim)], patience=1)
        options = {"groups": 6, "weight_guess": 3000, "sigma": 1}
        yield "robust_hosvd", seconds(lambda: sc.robust_hosvd(X, **options)), peer, sum(gram)
        peer = seconds(lambda: obvious.robust_first_factor(X, 6, 3000, rng), patience=1) if X.ndim == 3 else math.inf
        yield "robust_tensor_svd", seconds(lambda: sc.robust_tensor_svd(X, **options)), peer, sum(gram[:-1])


if __name__ == "__main__":
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for label, (shape, form) in INPUTS.items():
            if any(word in label for word in sys.argv[1:] or [""]):
                results[label] = {name: times for name, *times in measure(make(shape, form, Path(folder)))}
    names = list(dict.fromkeys(name for times in results.values() for name in times))
    for title, value in [
        ("seconds", lambda ours, peer, bare: ours),
        ("peer / ours", lambda ours, peer, bare: peer / ours if peer < math.inf else ""),
        ("ours / BLAS", lambda ours, peer, bare: ours / bare if bare < math.inf else ""),
    ]:
        header(title, *(f"`{name}`" for name in names))
        for label, times in results.items():
            row(label, *(value(*times[name]) if name in times else "" for name in names))
