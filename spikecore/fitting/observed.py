"""The user's tensor with missing entries, and a random sample of what was observed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import other_modes
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor, as_real_array

_SAMPLE = 2**17
# Entries this many times the typical one are capped: they are outliers either way, and their squares stay finite.
_CEILING = 1e12


@dataclass(frozen=True, eq=False)
class Observed(Tensor):
    """A tensor that reads NaN where entries are missing, without the slices that hold nothing but zeros and gaps."""

    mask: Array | None = None
    kept: tuple[Array, ...] | None = None
    complete: bool = True
    capped: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape if self.kept is None else tuple(map(len, self.kept))

    def read(self, box: Any = ...) -> Array:
        """Read a box of slices, or entries at a tuple of index arrays."""
        where = box
        if self.kept is not None:
            where = tuple(indices[cut] for indices, cut in zip(self.kept, box, strict=True))
            where = np.ix_(*where) if isinstance(box[0], slice) else where
        with np.errstate(over="ignore"):
            block = super().read(where)
        if self.mask is not None:
            block = np.where(self.mask[where], np.nan, block)
        return block.clip(-_CEILING, _CEILING) if self.capped else block


@dataclass(frozen=True, eq=False)
class Entries:
    """Observed entries drawn at random, or all of them, from which the noise's law is learned."""

    indices: tuple[Array, ...]
    values: Array
    jitter: Array

    def product(self, vectors: Sequence[Array]) -> Array:
        """The outer product of `vectors` at these entries."""
        result = vectors[0][self.indices[0]]
        for vector, index in zip(vectors[1:], self.indices[1:], strict=True):
            result *= vector[index]
        return result


@dataclass(frozen=True, eq=False)
class Data:
    """Everything that `fit` knows before it fits. `seen` says which slices of the original had any entry."""

    tensor: Observed
    entries: Entries
    count: int
    typical: float
    seen: tuple[Array, ...]

    @property
    def precision(self) -> np.dtype:
        """The type in which residuals are scored. Single precision halves a long wait and costs no accuracy."""
        return np.dtype(np.float32) if self.tensor.size > 2**19 else self.tensor.dtype

    @property
    def parameters(self) -> int:
        return sum(size - 1 for size in self.tensor.shape) + 1


def observe(X: ArrayLike, rng: np.random.Generator) -> Data:
    array, mask = as_real_array(X, "X")
    tensor, count = Observed(array, mask=mask), array.size
    seen = tuple(np.ones(size, bool) for size in array.shape)
    seed = int(rng.integers(2**63))  # Drawing again must not change the sample.
    entries = _draw(tensor, count, seed)
    largest = math.sqrt(tensor.energy)
    if not math.isfinite(largest) or not largest or not entries.values.all():
        tensor, count, seen, largest = _census(tensor)
        entries = _draw(tensor, count, seed)
    magnitudes = np.abs(entries.values[entries.values != 0])
    typical = float(np.quantile(magnitudes, 0.5, method="lower")) if magnitudes.size else largest
    if 1e-5 < typical < 1e5 and largest < _CEILING:
        return Data(tensor, entries, count, typical, seen)
    exponent = math.frexp(typical)[1]
    tensor = replace(tensor, exponent=exponent, capped=True)
    entries = replace(entries, values=tensor.read(entries.indices).astype(np.float64))
    return Data(tensor, entries, count, math.ldexp(typical, -exponent), seen)


def _census(tensor: Observed) -> tuple[Observed, int, tuple[Array, ...], float]:
    """Refuse infinities, count the observed entries, and set aside the slices that say nothing."""
    seen = tuple(np.zeros(size, bool) for size in tensor.shape)
    live = tuple(np.zeros(size, bool) for size in tensor.shape)
    largest, count = 0.0, 0
    for box in tensor.boxes(2**17):
        block = np.abs(tensor.read(box))
        present, positive = block == block, block > 0
        largest, count = max(largest, float(np.fmax.reduce(block, axis=None))), count + int(present.sum())
        if math.isinf(largest):
            where = tuple(int(i + cut.start) for i, cut in zip(np.argwhere(np.isinf(block))[0], box, strict=True))
            raise ValueError(f"X has an infinite value (inf) at {where}; set it to NaN to treat it as missing")
        for mode, cut in enumerate(box):
            others = tuple(other_modes(tensor.ndim, [mode]))
            seen[mode][cut] |= present.any(axis=others)
            live[mode][cut] |= positive.any(axis=others)
    if not count:
        raise ValueError("every entry of X is missing (NaN or masked)")
    if not largest:
        raise ValueError("X is all zeros, so it has no direction to estimate")
    if not all(flags.all() for flags in live):
        tensor = replace(tensor, kept=tuple(map(np.flatnonzero, live)))
        count = sum(int(np.isfinite(tensor.read(box)).sum()) for box in tensor.boxes(2**17))
    return replace(tensor, complete=count == tensor.size), count, seen, largest


def _draw(tensor: Observed, count: int, seed: int) -> Entries:
    rng = np.random.default_rng(seed)
    wanted = min(_SAMPLE * tensor.size // count, max(tensor.size // 32, _SAMPLE))
    flat = np.arange(min(tensor.size, wanted))
    if tensor.size > wanted:  # One entry from each of equal runs, since repeats would fake differences between slices.
        edges = (np.arange(wanted + 1) * (tensor.size / wanted)).astype(np.int64).clip(max=tensor.size)
        flat = rng.integers(edges[:-1], edges[1:])
    indices = np.unravel_index(flat, tensor.shape)
    values = tensor.read(indices).astype(np.float64)
    present = ~np.isnan(values)
    indices = tuple(index[present] for index in indices)
    return Entries(indices, values[present], rng.standard_normal(len(indices[0])))
