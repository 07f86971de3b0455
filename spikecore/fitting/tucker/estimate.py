"""Around the fit: what is set aside before it, what is put back after it, and what the user must be told."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spikecore.core.kernels import other_modes
from spikecore.core.modes import unfold
from spikecore.core.options import Array, require_memory
from spikecore.fitting.data.observed import Data, observe
from spikecore.fitting.noise.losses import LossName
from spikecore.fitting.tucker.cooling import Cooling, widened
from spikecore.fitting.tucker.patterns import resemblance
from spikecore.fitting.tucker.posterior import energy, times

_LONG_SLICE = 16  # Slices are first compared at this many entries.
_COPIES, _VECTORS = 12, 64  # Held at once in float64, at most: of the tensor, and of a vector for each mode.
_BARELY_SEEN, _TINY = 0.1, 16
# For the warnings. They are set so that they come on under 5% of the scoreboard's good results.
_NOTHING, _MUCH = 0.003, 0.2  # The energy removed, over that kept.
_HIGH_RANK, _MANY_PARAMETERS, _FEW_ENTRIES = 9, 0.5, 8
_DWARFS, _FAINT = 100, 2.5


@dataclass(frozen=True, eq=False)
class Estimate:
    """`doubt` says why the result may be far off, if it may."""

    tensor: Array
    bases: tuple[Array, ...]
    sigma: float
    objective: float
    loss: LossName
    converged: bool
    n_iter: int
    doubt: str | None

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(basis.shape[1] for basis in self.bases)


def estimate(
    array: Array, mask: Array | None, ranks: Sequence[int] | None, sigma: float | None, max_iter: int
) -> Estimate:
    require_memory(
        f"denoising a tensor of shape {array.shape}", 8 * (_COPIES * array.size + _VECTORS * sum(array.shape))
    )
    data = observe(array, mask, np.random.default_rng(0), "Y")
    if sigma is None and sum(size > 1 for size in array.shape) < 2:
        raise ValueError("Y has only one mode longer than 1, so its noise level cannot be estimated; give sigma")
    firsts, copies = zip(*(_distinct_slices(array, mask, mode) for mode in range(array.ndim)), strict=True)
    if sum(len(first) > 1 for first in firsts) > 1 and tuple(map(len, firsts)) != array.shape:
        # A repeated slice repeats its noise, which would pass for signal.
        distinct = np.ix_(*firsts)
        inner = estimate(array[distinct], None if mask is None else mask[distinct], ranks, sigma, max_iter)
        bases = tuple(np.linalg.qr(basis[copy])[0] for basis, copy in zip(inner.bases, copies, strict=True))
        return replace(inner, tensor=inner.tensor[np.ix_(*copies)], bases=bases)
    if (blank := _blank_fibres(data)) is None:
        return _fitted(data, ranks, sigma, max_iter)
    result = _fitted(observe(array, blank | _gaps(array, mask), np.random.default_rng(0), "Y"), ranks, sigma, max_iter)
    result.tensor[blank] = 0
    return result


def _gaps(array: Array, mask: Array | None) -> Array:
    return np.isnan(array) if mask is None else np.isnan(array) | mask


def _fitted(data: Data, ranks: Sequence[int] | None, sigma: float | None, max_iter: int) -> Estimate:
    ranks = ranks and [min(rank, size) for rank, size in zip(ranks, data.shape, strict=True)]
    if data.complete and data.size <= _TINY and not (sigma or ranks or data.kept):
        # So few entries have too little evidence for any signal in noise. But they can show that there is no noise.
        parts = [
            np.linalg.svd(unfold(data.array.astype(float), k), full_matrices=False) for k in range(len(data.shape))
        ]
        if all(np.all(part.S[1:] < 1e-14 * part.S[0]) for part in parts):
            return Estimate(
                data.array.astype(float), tuple(p.U[:, :1] for p in parts), 0.0, 0.0, "gentle", True, 0, None
            )
    cooled = Cooling(data, ranks, sigma and sigma / data.unit, max_iter)
    noise, empty, scores = cooled.noise, cooled.posterior.empty, cooled.scores
    objective = noise.total_loss(noise.whiten(cooled.values), cooled.fit, cooled.target.seen) * data.unit * data.unit
    level = sigma or math.sqrt(energy(scores) / noise.count / (1 - cooled.leverage)) * data.unit
    # The mean is put together again in double precision, so that it lies in its subspaces exactly.
    factors = [basis * scale[:, None] for basis, scale in zip(cooled.bases, noise.scales, strict=True)]
    spare = [rank - basis.shape[1] for rank, basis in zip(ranks, factors, strict=True)] if ranks else [0] * len(factors)
    bases = [basis[:, : basis.shape[1] * (not empty)] for basis in widened(factors, scores, spare)]
    factors, bases = ([data.restore(k, part, 0.0, 0.0) for k, part in enumerate(parts)] for parts in (factors, bases))
    tensor = times(cooled.posterior.core.astype(float) * (data.unit * (not empty)), factors)
    if data.count < data.array.size:
        tensor[_gaps(data.array, data.mask) & _undetermined(data, [basis.shape[1] for basis in bases])] = np.nan
    return Estimate(
        tensor, tuple(bases), level, objective, "none" if empty else noise.loss.name, cooled.converged, cooled.n_iter,
        None if empty else _doubt(cooled),
    )  # fmt: skip


def _doubt(cooled: Cooling) -> str | None:
    """The first of the ways in which the data cannot vouch for the result, as a sentence that is true of them."""
    noise, count, ranks = cooled.noise, cooled.target.data.count, cooled.posterior.core.shape
    mean = noise.unwhiten(cooled.fit)
    residuals, dropped = cooled.target.residuals(cooled.values, mean), count - noise.count
    kept = energy(mean) * count / mean.size
    removed = energy(residuals) / kept
    if removed < _NOTHING and max(ranks) > _HIGH_RANK:
        return f"nearly nothing was removed: Y has ranks {ranks} and no noise, or noise too smooth to tell from signal"
    if cooled.full or (cooled.leverage > _MANY_PARAMETERS and removed > _NOTHING):
        return (
            f"the model has about {cooled.parameters:.0f} parameters for {count} entries: the rank of Y is too high "
            "to tell from noise, so some noise may be left or some signal removed"
        )
    if removed > 1 and all(resemblance(cooled.scores, k) > 2 + 8 / size for k, size in enumerate(mean.shape)):
        return "most of Y was taken for noise, but it has structure whose rank is too high to tell from noise"
    few = 0 < dropped <= _FEW_ENTRIES and removed > _NOTHING
    if few and energy(residuals) > _DWARFS * energy(residuals * noise.present):
        return f"{dropped} of the entries were taken for gross errors, but are too few to tell from signal"
    if (
        removed > _MUCH
        and _FEW_ENTRIES * energy(np.square(np.divide(mean, math.sqrt(energy(mean)), out=residuals), out=residuals)) > 1
    ):
        return "most of the result lies in a few entries, so it cannot well be told from outliers"
    if energy(cooled.fit) * count < _FAINT * cooled.parameters * cooled.temperature * mean.size:
        return "the result is barely larger than its own error, so it cannot well be told from noise"
    return None


def _distinct_slices(array: Array, mask: Array | None, mode: int) -> tuple[Array, Array]:
    """The first of each set of equal slices, and for every slice the number of its set.

    Short slices, and those of few values, can agree by chance and are all kept.
    """
    slices: Any = np.moveaxis(np.ma.array(array, mask=np.ma.nomask if mask is None else mask), mode, 0)
    firsts: list[int] = []
    copies: list[int] = []
    seen: dict[bytes, int] = {}
    if (length := slices[0].size) < _LONG_SLICE:
        return np.arange(len(slices)), np.arange(len(slices))
    probe = np.unravel_index(np.random.default_rng(0).integers(length, size=_LONG_SLICE), slices.shape[1:])
    for index, key in enumerate(slices[:, *probe].filled(0)):
        twin = seen.setdefault(key.tobytes(), index)
        if (
            twin < index
            and len(np.unique(key)) > 4
            and np.array_equal(slices[twin].filled(0), slices[index].filled(0), equal_nan=True)
        ):
            copies.append(copies[twin])
        else:
            copies.append(len(firsts))
            firsts.append(index)
    return np.array(firsts), np.array(copies)


def _blank_fibres(data: Data) -> Array | None:
    """Where a mask has set whole fibres to zero, if those are all the zeros of continuous data. They hold no noise."""
    if data.few.values.all() or not np.any(data.few.values % 1):
        return None
    gaps, live = _gaps(data.array, data.mask), np.ix_(*data.kept) if data.kept else ...
    zeros = (data.array == 0) & ~gaps
    for mode in range(zeros.ndim):
        blank = np.broadcast_to(
            (zeros | gaps).all(axis=mode, keepdims=True) & zeros.any(axis=mode, keepdims=True), zeros.shape
        )
        if not (zeros & ~blank)[live].any():
            return blank
    return None


def _undetermined(data: Data, ranks: Sequence[int]) -> Array:
    """Entries in slices that were barely seen and have more loadings than entries, and those between islands."""
    shape = data.array.shape
    unknown = np.zeros(shape, bool)

    def along(mode: int, flags: Array, unseen: bool) -> Array:
        return np.expand_dims(data.restore(mode, flags, False, unseen), other_modes(len(shape), [mode]))

    for mode, counts in enumerate(data.counts or ()):
        unknown |= along(mode, counts < min(ranks[mode], _BARELY_SEEN * data.size / len(counts)), True)
    for island in data.links.islands:
        (first, rows), (second, columns) = island.items()
        unknown |= along(first, rows, False) & along(second, ~columns, False)
    return unknown
