"""Around the default `denoise`: what is set aside before the fit, and what is put back after it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spikecore.core.options import Array, require_memory
from spikecore.fitting.cp import CP
from spikecore.fitting.losses import LossName
from spikecore.fitting.objective import dense
from spikecore.fitting.observed import Data, observe
from spikecore.fitting.smoothing import Smoother
from spikecore.fitting.tucker import Tucker
from spikecore.fitting.tuning import pilot

_LONG_SLICE = 16  # Slices are first compared at this many entries.
_COPIES, _VECTORS = 6, 32  # Held at once in float64: of the tensor, and of a vector for each mode.
_WILD = 10  # A filled value this many times the largest fitted one rests on too few entries.


@dataclass(frozen=True, eq=False)
class Restored:
    tensor: Array
    bases: tuple[Array, ...]
    sigma: float
    objective: float
    loss: LossName
    converged: bool
    n_iter: int
    doubtful: bool = False
    wild: bool = False  # Whether some gap was filled far outside the range of the other entries.

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(basis.shape[1] for basis in self.bases)


def restore(
    array: Array, mask: Array | None, ranks: Sequence[int] | None, sigma: float | None, max_iter: int
) -> Restored:
    require_memory(
        f"denoising a tensor of shape {array.shape}", 8 * (_COPIES * array.size + _VECTORS * sum(array.shape))
    )
    data, blank = observe(array, mask, np.random.default_rng(0), "Y"), None
    if sigma is None and sum(size > 1 for size in array.shape) < 2:
        raise ValueError("Y has only one mode longer than 1, so its noise level cannot be estimated; give sigma")
    firsts, copies = zip(*(_distinct_slices(array, mask, mode) for mode in range(array.ndim)), strict=True)
    if sum(len(first) > 1 for first in firsts) > 1 and tuple(map(len, firsts)) != array.shape:
        # A repeated slice repeats its noise, which would pass for signal.
        inner = restore(array[np.ix_(*firsts)], None if mask is None else mask[np.ix_(*firsts)], ranks, sigma, max_iter)
        bases = tuple(np.linalg.qr(basis[copy])[0] for basis, copy in zip(inner.bases, copies, strict=True))
        return replace(inner, tensor=inner.tensor[np.ix_(*copies)], bases=bases)
    if _zeros_are_blanks(data.few.values):
        blank = (array == 0) if mask is None else (array == 0) & ~mask
        data = observe(array, blank if mask is None else blank | mask, np.random.default_rng(0), "Y")
    ranks = ranks and [min(rank, size) for rank, size in zip(ranks, data.shape, strict=True)]
    found = Smoother(data, ranks, sigma and sigma / data.unit).run(max_iter)
    if found is None:
        objective = pilot(data, empty := CP.empty(data.shape), None)
        bases, tensor = tuple(np.zeros((size, 0)) for size in array.shape), np.zeros(array.shape)
        result = Restored(tensor, bases, 0.0, objective.value(empty), "none", True, 0)
    else:
        solution, objective = found.solution, found.solution.objective
        bases = tuple(data.restore(mode, basis, 0.0, 0.0) for mode, basis in enumerate(found.model.bases))
        tensor, progress = (
            dense(Tucker(found.model.core * data.unit, list(bases)), array.shape, np.dtype(float)),
            (solution.converged, solution.n_iter),
        )
        result = Restored(tensor, bases, 0.0, solution.values[-1], objective.loss.name, *progress, found.doubtful)
    if data.count < array.size:
        gaps = np.isnan(array) if mask is None else np.isnan(array) | mask
        tensor[gaps & _undetermined(data, result.ranks)] = np.nan
        filled, fitted = (np.fmax.reduce(np.abs(tensor), axis=None, where=part, initial=0) for part in (gaps, ~gaps))
        result = replace(result, wild=bool(filled > _WILD * fitted))
    if blank is not None:
        tensor[blank] = 0
    level = sigma or math.sqrt(objective.variance) * data.unit
    return replace(result, sigma=level, objective=result.objective * data.unit * data.unit)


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


def _zeros_are_blanks(values: Array) -> bool:
    """Continuous data are never exactly zero by chance. Such zeros come of padding or a mask, and hold no noise."""
    sizes = np.abs(values[values != 0])
    nearest = np.count_nonzero(sizes == sizes.min()) if sizes.size else 0
    return bool(len(values) - len(sizes) > 20 * nearest and 100 * nearest < len(sizes) and np.any(sizes % 1))


def _undetermined(data: Data, ranks: Sequence[int]) -> Array:
    """Entries in slices with fewer observations than loadings, and those that would link separate islands."""
    shape = data.array.shape
    unknown = np.zeros(shape, bool)

    def along(mode: int, flags: Array, unseen: bool) -> Array:
        return np.expand_dims(data.restore(mode, flags, False, unseen), [k for k in range(len(shape)) if k != mode])

    for mode, counts in enumerate(data.counts or ()):
        unknown |= along(mode, counts < ranks[mode], True)
    for island in data.links.islands:
        (first, rows), (second, columns) = island.items()
        unknown |= along(first, rows, False) & along(second, ~columns, False)
    return unknown
