"""Tables for the robust models and the denoisers. Errors are relative to the signal, in Frobenius norm."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import obvious
import pyttb
import rivals
from inputs import label, planted, relative_error, with_gaps
from timing import header, once, peak_bytes, row, seconds, timed

import spikecore as sc
from spikecore.reproduce import datasets

# File, and its mark for a missing entry.
_FILES = {
    "claus.mat": None, "dorrit.mat": None, "hangzhou_metro.mat": None, "birmingham_parking.mat": 0,
    "microbiome_counts.npz": None,
}  # fmt: skip


def _pyttb_error(signal, model):
    return relative_error(model.full().data, signal)


def huber(sized):
    """`fit` and `decompose` in t(2.1) noise against pyttb's Huber `gcp_opt`, told the rank and given a good start."""
    theirs = ("pyttb's start, seconds", "its fit", "its error", "start and fit / ours", "fit alone / ours")
    header("tensor", "ours", "rank", "seconds", "error", "memory / the tensor's", *theirs)
    for size, rank, estimators in [
        (200, 1, {"fit": sc.fit}),
        (150, 5, {"decompose(X, 5)": partial(sc.decompose, rank=5), "decompose(X)": sc.decompose}),
    ]:
        X, signal = planted(shape := sized((size,) * 3), rank, sc.noise.StudentT(2.1))
        starting, fitting, reached = rivals.huber_fit(X, X - signal, rank, partial(_pyttb_error, signal))
        for name, estimator in estimators.items():
            ours, model = timed(call := partial(estimator, X))
            cells = (getattr(model, "rank", 1), ours, relative_error(model.to_tensor(), signal))
            ratios = ((starting + fitting) / ours, fitting / ours)
            row(label(shape), f"`{name}`", *cells, peak_bytes(call) / X.nbytes, starting, fitting, reached, *ratios)


def decompose(sized):
    """`decompose` in Gaussian noise against pyttb's `cp_als`, from the better of `nvecs` and a median random start."""
    columns = ("`cp_als`, seconds", "its error", "pyttb / ours", "rank chosen", "choosing / given")
    header("tensor", "rank", "seconds", "error", *columns)
    for size, rank in [(150, 5), (200, 3)]:
        X, signal = planted(shape := sized((size,) * 3), rank)
        ours, model = timed(partial(sc.decompose, X, rank))
        choosing, chosen = timed(partial(sc.decompose, X))
        reached, error = relative_error(model.to_tensor(), signal), partial(_pyttb_error, signal)
        theirs = min(rivals.cp_als(pyttb.tensor(X), rank, init, error, reached) for init in ("nvecs", "random"))
        row(label(shape), rank, ours, reached, *theirs, theirs[0] / ours, chosen.rank, choosing / ours)


def choosing(sized):
    """`decompose` with no options, against a sweep of TensorLy's `parafac` to three ranks past ours, with halves."""
    header("tensor", "rank", "seconds", "the sweep's seconds", "TensorLy / ours")
    tensors = {"simulated": planted((60, 70, 80), 4)[0], "serology": datasets.tensorly_tensors()["serology"]}
    if (file := Path(os.environ.get("SPIKECORE_DATA", "."), "real_tensors.npz")).exists():
        tensors |= {name: np.load(file)[name] for name in ("girls", "sugar", "tv")}
    for name, whole in tensors.items():
        X = np.ascontiguousarray(whole[tuple(map(slice, sized(whole.shape)))], float)
        ours, model = once(partial(sc.decompose, X))
        theirs = once(partial(rivals.sweep, X, model.rank + 3))[0]
        row(f"{name}, {label(X.shape)}", model.rank, ours, theirs, theirs / ours)


def denoise(sized):
    """`denoise` with no options in Gaussian noise, against TensorLy's `tucker` told the ranks."""
    header("tensor", "seconds", "error", "`tucker`, seconds", "its error", "TensorLy / ours")
    for shape in map(sized, [(100,) * 3, (150,) * 3, (200,) * 3, (40,) * 4]):
        Y, signal = planted(shape, 5)
        ours, out = timed(partial(sc.denoise, Y))
        theirs = rivals.hooi(Y, [5] * Y.ndim, partial(relative_error, truth=signal))
        row(label(shape), ours, relative_error(out.tensor, signal), *theirs, theirs[0] / ours)


def real(sized):
    """`denoise` on the tensors in the folder `SPIKECORE_DATA`, with its error on a tenth of the entries, held out."""
    header("tensor", "shape", "ranks", "seconds", "held-out error")
    for name, missing in _FILES.items():
        if (file := Path(os.environ.get("SPIKECORE_DATA", "."), name)).exists():
            _denoise_real(name, sc.load_tensor(file, missing=missing), sized)
    _denoise_real("Indian Pines", datasets.tensorly_tensors()["Indian Pines"], sized)


def _denoise_real(name, X, sized):
    X = X[tuple(map(slice, sized(X.shape)))].astype(float)
    spent, out = once(partial(sc.denoise, X))
    filled = once(partial(sc.denoise, seen := with_gaps(X, 0.1)))[1].tensor
    hidden = np.isnan(seen) & ~np.isnan(X + filled)
    row(name, label(X.shape), out.rank, spent, relative_error(filled[hidden], X[hidden]))


def convex(sized):
    """`denoise` with a penalty against plain ADMM, which is told the objective to reach and gets its best step."""
    header("tensor", "norm", "seconds", "duality gap", "ADMM's seconds", "ADMM / ours")
    for norm, size, options in [("subspace", 150, {"rank": 5}), ("latent", 50, {}), ("overlapped", 50, {})]:
        Y = planted(shape := sized((size,) * 3), 5)[0]
        penalty = sc.denoise(Y, norm=norm, **options, **({"penalty": "suggested"} if options else {})).penalty
        ours, out = timed(partial(sc.denoise, Y, norm=norm, penalty=penalty, **options))
        admm = partial(obvious.overlapped_admm if norm == "overlapped" else obvious.latent_admm, Y, penalty, **options)
        target = out.objective * (1 + 1e-6)  # The default tolerance of `denoise`.
        theirs = min(seconds(partial(admm, target, step, max_iter=60)) for step in (1, 3, 10))
        row(label(shape), norm, ours, out.gap, theirs, theirs / ours)
