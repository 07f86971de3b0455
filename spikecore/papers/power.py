"""Least-squares estimators: power iteration, and the search for the best rank-one approximation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import contract, contract_halves, halves
from spikecore.core.options import Array, Seed, generator, integer, real
from spikecore.core.tensor import Tensor, as_tensor, largest_entry
from spikecore.papers.shortcuts import dominant_start, near_hosvd
from spikecore.papers.unfolding import hosvd_factors
from spikecore.spike import Spike, spike_along, unit_factors, unit_sine, warn_unconverged

# Enough sweeps for the better starts to show before the worse half is dropped.
_SWEEPS_A_ROUND = 10
# Past this many entries the wait matters more than the last digits of a start, or than a start that lags far behind.
_LARGE = 2**22
# Up to this many entries the whole search takes some hundredths of a second, so it always runs.
_QUICK_SEARCH = 2**19
# Once no factor turns by more than this, the weight has all its digits and the start is forgotten.
_AT_THE_LIMIT = 1e-8
# Where one component dominates, the iteration gets there in far fewer sweeps than this.
_AMPLE_SWEEPS = 100


def power_iteration(
    X: ArrayLike, *, init: Spike | Sequence[ArrayLike] | None = None, max_iter: int = 500, tol: float = 1e-8
) -> Spike:
    """Run Auddy and Yuan's power iteration, their equation (6).

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more.
    init : Spike or sequence of vectors, optional
        The start; by default that of `hosvd`. A CP tensor of rank one, such as ``spike.to_cp()``, serves too.
    max_iter : int
        The most sweeps. Stopping there warns with `ConvergenceWarning`.
    tol : float
        Stop when no factor turns by a sine above `tol`, or above 100 rounding units of the type of `X`.

    Returns
    -------
    Spike
        The unit factors, and as the weight the inner product of `X` with them. `n_iter` counts the sweeps.

    Notes
    -----
    As printed, every factor is updated from the previous sweep's vectors, so one read of `X` serves a sweep.
    Unlike the one-at-a-time updates of `tensor_svd`, this can cycle when no signal stands out.

    Above four million entries, if one component dominates in every mode and `tol` and `max_iter` ask for the limit,
    it is reached by a shorter way. The answer is the same, but `n_iter` is smaller.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> round(power_iteration(np.arange(24).reshape(3, 4, 2)).weight, 2)
    65.53
    """
    max_iter = integer("max_iter", max_iter)
    tensor = as_tensor(X)
    vectors = None if init is None else unit_factors(init, tensor.shape, "init")
    tol, to_the_limit = attainable(tensor, tol), tol <= _AT_THE_LIMIT and max_iter >= _AMPLE_SWEEPS
    n_iter, converged = 0, False
    if vectors is None and to_the_limit and _is_large(tensor) and (start := near_hosvd(tensor, _for_starts(tensor))):
        # Near a dominant component both iterations have the same limit, and alternating takes half the sweeps.
        near = climb(tensor, [start], _AMPLE_SWEEPS // 2, tol)
        vectors, n_iter = near.vectors, near.n_iter
    vectors = vectors or _spectral_start(tensor)
    while n_iter < max_iter and not converged:
        previous, vectors = vectors, power_sweep(tensor, vectors)
        n_iter, converged = n_iter + 1, bool(max(map(unit_sine, previous, vectors)) <= tol)
    if not converged:
        warn_unconverged("power_iteration", n_iter, "raise max_iter, or use tensor_svd, which cannot cycle")
    return spike_along(tensor, vectors, converged=converged, n_iter=n_iter)


def tensor_svd(
    X: ArrayLike, *, starts: int | None = None, max_iter: int = 2000, tol: float = 1e-8, rng: Seed = 0
) -> Spike:
    """Search for the best rank-one approximation, Auddy and Yuan's equation (3).

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more.
    starts : int, optional
        The number of random starts, besides `hosvd` and the largest entry. By default 32, falling to 4 as
        the tensor grows from half a million entries to four million.
    max_iter, tol
        As in `power_iteration`.
    rng : int or Generator
        Draws the random starts.

    Returns
    -------
    Spike
        The unit factors, and as the weight the inner product of `X` with them. `n_iter` counts the sweeps.

    Notes
    -----
    The problem is NP-hard above order 2, so the result is the best local maximum found. Alternating least squares
    runs from all starts, and the worse half is dropped every 10 sweeps. The largest entry is a start because under
    heavy tails the maximiser sits on it.

    Above half a million entries, one start is enough if a Gram matrix shows that no other component comes near
    the leading one. That test is statistical, not a proof; give `starts` to run the whole search regardless.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> X = np.zeros((2, 2, 2))
    >>> X[0, 0, 1] = X[0, 1, 0] = X[1, 0, 0] = 1
    >>> round(tensor_svd(X).weight ** 2, 6)
    1.333333
    """
    max_iter = integer("max_iter", max_iter)
    tensor = as_tensor(X)
    best = search(tensor, starts, max_iter, attainable(tensor, tol), generator(rng))
    if not best.converged:
        warn_unconverged("tensor_svd", best.n_iter)
    return spike_along(tensor, best.vectors, value=best.value, converged=best.converged, n_iter=best.n_iter)


def attainable(tensor: Tensor, tol: float) -> float:
    return max(real("tol", tol, at_least=0), 100 * float(np.finfo(tensor.dtype).eps))


def _is_large(tensor: Tensor) -> bool:
    return tensor.size > _LARGE and tensor.ndim > 2


def _for_starts(tensor: Tensor) -> Tensor:
    return replace(tensor, precision=np.float32) if _is_large(tensor) and not tensor.exponent else tensor


def _spectral_start(tensor: Tensor) -> list[Array]:
    return [factor / np.linalg.norm(factor) for factor in hosvd_factors(_for_starts(tensor))]


def power_sweep(tensor: Tensor, vectors: Sequence[Array]) -> list[Array]:
    images = contract(tensor, vectors, range(tensor.ndim))
    norms = [np.linalg.norm(image) for image in images]
    if not all(norms):
        raise ValueError("the iteration reached vectors orthogonal to X; give another init, or use tensor_svd")
    return [image / norm for image, norm in zip(images, norms, strict=True)]


@dataclass(frozen=True, eq=False)
class LocalMaximum:
    """Where alternating least squares ended: the unit vectors, and the tensor's value on them in working units."""

    value: float
    vectors: list[Array]
    converged: bool
    n_iter: int


def search(tensor: Tensor, starts: int | None, max_iter: int, tol: float, rng: np.random.Generator) -> LocalMaximum:
    """Return the best local maximum from the starts that `tensor_svd` describes."""
    count = min(max(2**24 // tensor.size, 4), 32) if starts is None else integer("starts", starts, at_least=0)
    worth_testing = starts is None and tensor.ndim > 2 and tensor.size > _QUICK_SEARCH
    if worth_testing and (start := dominant_start(tensor, _for_starts(tensor))):
        return climb(tensor, [start], max_iter, tol)
    candidates = [_spectral_start(tensor)]
    if tensor.ndim == 2:
        return climb(tensor, candidates, max_iter, tol)
    candidates.append(peak_start(tensor))
    # A lopsided tensor has long partial contractions, so fewer starts run together.
    widest = max(math.prod(tensor.shape[run]) for run in halves(tensor))
    together = max(max(tensor.size // 16, 2**20) // widest, 1)
    maxima = []
    for first in range(0, count + 2, together):
        batch = [
            candidates[index] if index < 2 else [rng.standard_normal(size) for size in tensor.shape]
            for index in range(first, min(first + together, count + 2))
        ]
        maxima.append(climb(tensor, batch, max_iter, tol))
        maxima = [max(maxima, key=lambda maximum: maximum.value)]
    return maxima[0]


def peak_start(tensor: Tensor) -> list[Array]:
    """Return the coordinate vectors that pick out the largest entry."""
    return [np.eye(1, size, index)[0] for size, index in zip(tensor.shape, largest_entry(tensor)[1], strict=True)]


def climb(tensor: Tensor, starts: Sequence[Sequence[Array]], max_iter: int, tol: float) -> LocalMaximum:
    """Run alternating least squares from all `starts` at once, and return the winner."""
    batch = [np.array([vector / np.linalg.norm(vector) for vector in mode]) for mode in zip(*starts, strict=True)]
    for n_iter in range(1, max_iter + 1):
        previous = list(batch)
        values = _alternate(tensor, batch)
        settled = np.max(list(map(unit_sine, previous, batch)), axis=0) <= tol
        ranking = np.argsort(-values, kind="stable")
        if settled.all() or n_iter == max_iter:
            break
        if n_iter % _SWEEPS_A_ROUND == 0:
            kept = ranking[: (len(values) + 1) // 2]
            if tensor.size > _LARGE:
                kept = kept[values[kept] >= values[kept[0]] / 2]
            batch = [rows[kept] for rows in batch]
    best = ranking[0]
    return LocalMaximum(float(values[best]), [rows[best] for rows in batch], bool(settled[best]), n_iter)


def _alternate(tensor: Tensor, batch: list[Array]) -> Array:
    """Replace each mode of `batch` in turn by its best response, in two reads, and return the values reached."""
    for side, run in enumerate(halves(tensor)):
        contraction = contract_halves(tensor, batch, [side])
        for mode in range(run.start, run.stop):
            images = contraction.images(mode)  # It reads `batch` as updated so far.
            norms = np.linalg.norm(images, axis=1, keepdims=True)
            batch[mode] = np.divide(images, norms, out=batch[mode].copy(), where=norms > 0)
    return norms[:, 0]
