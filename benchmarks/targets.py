"""The headline timings, each beside its rival in the same run. Usage: python benchmarks/targets.py [GROUP ...]"""

import sys
from functools import partial

import numpy as np
import obvious
import pyttb
from tensorly.decomposition import parafac
from timing import header, peak_bytes, row, seconds, timed

import spikecore as sc
from spikecore.core.tensor import as_tensor
from spikecore.papers.denoising.projections import Projections
from spikecore.papers.denoising.solver import solve
from spikecore.papers.power import power_sweep
from spikecore.reproduce import from_notebook, peers, runner
from spikecore.reproduce.experiment import REGISTRY

low_rank_signal = from_notebook("09_subspace_norm", "low_rank_signal")

CUBE = (400, 400, 400)


def compare(job, ours, rival, theirs):
    row(job, ours, rival, theirs, theirs / ours)


def kernels():
    slow = seconds(lambda: obvious.pareto(CUBE, 2.1, np.random.default_rng(0)), patience=5)
    for dtype in ("float32", "float64"):
        draw = partial(sc.simulate, CUBE, weight=0, noise=sc.noise.Pareto(2.1), dtype=dtype)
        compare(f"Pareto noise, 400³, {dtype}", seconds(draw, patience=5), "obvious NumPy", slow)
    for dtype in ("float32", "float64"):
        sample = sc.simulate(CUBE, weight=268, rng=0, dtype=dtype)
        X, A = sample.tensor, sample.tensor.reshape(400, -1)
        bare = 3 * seconds(partial(np.matmul, A, A.T))
        compare(f"`hosvd`, 400³, {dtype}", seconds(partial(sc.hosvd, X), patience=4), "three bare Gram products", bare)
    theirs = pyttb.tensor(X)
    few, many = (seconds(partial(pyttb.cp_als, theirs, 1, maxiters=n, stoptol=0, printitn=0)) for n in (2, 12))
    sweep = seconds(partial(power_sweep, as_tensor(X), sample.spike.factors))
    compare("power sweep, 400³", sweep, "an iteration of pyttb's `cp_als`", (many - few) / 10)


def replicate():
    plan = partial(REGISTRY["figure4"].plan, "paper", nu=2.1)
    runner.run(plan(replicates=4))
    ours = seconds(lambda: runner.run(plan(replicates=20))) / 20
    compare(
        "a replicate of Figure 4, both cores",
        ours,
        "obvious NumPy",
        seconds(lambda: obvious.figure4_replicate(400, 2.1, 0), patience=8),
    )


def fit():
    sample = sc.simulate((200,) * 3, weight=3 * 200**0.75, noise=sc.noise.StudentT(2.1), rng=0)
    ours = seconds(lambda: sc.fit(sample.tensor))
    noise = sample.tensor - sample.spike.to_tensor()
    np.random.seed(0)  # noqa: NPY002  (pyttb draws its start from the global state.)
    for label, spectral in [("its own start", False), ("a clipped spectral start", True)]:
        theirs, factors = timed(partial(peers.pyttb_huber, sample.tensor, noise, spectral_start=spectral))
        failed = " (failed)" * (sc.sin_angle(factors[0], sample.spike.factors[0]) > 0.5)
        compare("`fit`, 200³, t(2.1)", ours, f"pyttb's Huber fit from {label}{failed}", theirs)
    X = sc.simulate(CUBE, weight=268, noise=sc.noise.StudentT(5), rng=0).tensor
    compare(
        "`fit`, 400³, t(5)",
        seconds(lambda: sc.fit(X), patience=3),
        "TensorLy's default `parafac(X, 1)`",
        seconds(lambda: parafac(X, 1)),
    )


def _noisy(n, rank):
    rng = np.random.default_rng(0)
    return low_rank_signal((n,) * 3, np.linspace(3, 6, rank) * n, rng) + rng.standard_normal((n,) * 3)


def denoise():
    """The rival is told the objective to reach, so it needs no duality gap, and gets its best of three steps."""
    for norm, n, options in [("subspace", 200, {"rank": 5}), ("latent", 50, {}), ("overlapped", 50, {})]:
        Y = _noisy(n, 5)
        penalty = sc.denoise(Y, norm=norm, **options).penalty
        ours, out = timed(partial(sc.denoise, Y, norm=norm, penalty=penalty, **options))
        admm = partial(obvious.overlapped_admm if norm == "overlapped" else obvious.latent_admm, Y, penalty, **options)
        target = out.objective * (1 + 1e-6)
        theirs = min(seconds(partial(admm, target, step, max_iter=100), patience=0) for step in (1, 3, 10))
        compare(f"`denoise`, {norm}, {n}³", ours, "ADMM on the full tensor", theirs)
    steps = {}
    for n in (50, 200):
        Y = _noisy(n, 5)
        data = Projections.of(as_tensor(Y), sc.denoise(Y, rank=5, penalty=10).subspaces)
        few, many = (seconds(partial(solve, data, 10, overlapped=False, tol=-1, max_iter=k)) for k in (30, 330))
        steps[n] = (many - few) / 300
    compare("a subspace iteration, 200³", steps[200], "the same at 50³, with 1/64 of the entries", steps[50])


def memory():
    header("memory beyond the tensor at 400³, as a share of it", "float64", "float32")
    tensors = [sc.simulate(CUBE, weight=268, noise=sc.noise.StudentT(5), rng=0, dtype=t).tensor for t in ("f8", "f4")]
    for f in (sc.hosvd, sc.power_iteration, sc.tensor_svd, sc.robust_hosvd, sc.robust_tensor_svd, sc.fit):
        row(f"`{f.__name__}`", *(peak_bytes(partial(f, X)) / X.nbytes for X in tensors))


if __name__ == "__main__":
    header("job", "seconds", "rival", "its seconds", "rival / ours")
    for group in (kernels, replicate, fit, denoise, memory):
        if group.__name__ in sys.argv or not sys.argv[1:]:
            group()
