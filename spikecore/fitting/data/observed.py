"""The user's tensor with its gaps, in units of a typical entry, and random samples of what was observed."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from spikecore.core.kernels import other_modes
from spikecore.core.machine import share_out
from spikecore.core.options import Array
from spikecore.core.tensor import Box, Tensor
from spikecore.fitting.data.links import Links

T = TypeVar("T")
# A tensor that is computed as it is read: given some boxes' numbers, it yields each box with its entries.
Slabs: TypeAlias = Callable[[Sequence[int]], Iterator[tuple[Box, Array]]]

_SLAB = 2**17  # Entries worked on at a time: enough to outweigh Python's overhead, and still in the cache.
_ROW = 2**11  # A last mode up to this long is not cut.
_SMALL = 2**21  # Up to this many entries, the slabs are converted once and kept.
_SAMPLE = 2**17  # Enough residuals to learn a score from. A quarter of them tunes Huber's loss.
_LARGEST = 1e12  # Entries are capped at this many typical ones: outliers either way, with finite squares.


@dataclass(frozen=True, eq=False)
class Entries:
    """Some observed entries."""

    indices: tuple[Array, ...]
    values: Array

    def product(self, factors: Sequence[Array]) -> Array:
        """The product over the modes of the factors' rows, at each entry."""
        result = factors[0].take(self.indices[0], axis=0)
        for factor, index in zip(factors[1:], self.indices[1:], strict=True):
            result *= factor.take(index, axis=0)
        return result

    def __getitem__(self, which: Any) -> "Entries":
        return Entries(tuple(index[which] for index in self.indices), self.values[which])


@dataclass(frozen=True, eq=False)
class Data:
    """An array divided by `unit`, without the slices that hold nothing but zeros and gaps.

    `kept` lists the other slices, `counts` has their numbers of observed entries, and `seen` says which slices
    of the array had any entry. None stands for all. Swapping two modes within a `symmetric` set changes nothing.
    """

    array: Array
    mask: Array | None = None
    unit: float = 1.0
    capped: bool = False
    kept: tuple[Array, ...] | None = None
    counts: tuple[Array, ...] | None = None
    seen: tuple[Array, ...] | None = None
    seed: int = 0
    symmetric: tuple[tuple[int, ...], ...] = ()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape if self.kept is None else tuple(map(len, self.kept))

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def count(self) -> int:
        return self.size if self.counts is None else int(self.counts[0].sum())

    @property
    def complete(self) -> bool:
        return self.count == self.size

    @property
    def lopsided(self) -> bool:
        """Whether one mode is far longer than all the rest together. A rough fit's error then passes for structure."""
        return max(self.shape) ** 2 > 30 * self.size

    @cached_property
    def coverage(self) -> list[Array]:
        """One vector a mode, whose outer product approximates the chance that an entry is observed."""
        if self.counts is None:
            return [np.ones(size) for size in self.shape]
        return [counts / counts.mean() * (self.count / self.size) ** (1 / len(self.shape)) for counts in self.counts]

    @cached_property
    def dtype(self) -> np.dtype:
        return Tensor(self.array).dtype

    @property
    def precision(self) -> np.dtype:
        """The type in which residuals are scored. Single precision halves a long wait and costs no accuracy."""
        return np.dtype(np.float32) if self.size > _SAMPLE else self.dtype

    @cached_property
    def boxes(self) -> list[Box]:
        like = np.broadcast_to(0, self.shape) if self.size <= _SMALL else self.array[tuple(map(slice, self.shape))]
        # What is computed from a slab runs along the last mode, whatever the layout of the array.
        return list(Tensor(like).boxes(_SLAB, whole=[like.ndim - 1] if self.shape[-1] <= _ROW else []))

    def read(self, where: Any, dtype: np.dtype | None = None) -> Array:
        """A box of slices, or the entries at a tuple of index arrays, with NaN in the gaps. Never write to it."""
        if self.kept is not None:
            rows = tuple(indices[cut] for indices, cut in zip(self.kept, where, strict=True))
            where = np.ix_(*rows) if isinstance(where[0], slice) else rows
        dtype = dtype or self.dtype
        with np.errstate(over="ignore"):  # Anything may lie under a mask.
            block = np.asarray(self.array[where], self.dtype if self.capped else dtype, order="C")
            if self.mask is not None:
                block = np.where(self.mask[where], np.nan, block)
            return (block / self.unit).clip(-_LARGEST, _LARGEST).astype(dtype, copy=False) if self.capped else block

    def values(self, number: int, dtype: np.dtype) -> Array:
        """Those in a box, with 0 in the gaps. Never write to it."""
        if (values := self._kept_values.get((number, dtype))) is None:
            values = self.read(self.boxes[number], dtype)
            if not self.complete:
                values = np.fmax(values, -_LARGEST)  # Replaces NaN several times faster than indexing does.
                values *= self.present(number)
            if self.size <= _SMALL:
                self._kept_values[number, dtype] = values
        return values

    def present(self, number: int) -> Array:
        """For a box of a tensor with gaps, 1 where observed and 0 elsewhere."""
        shape = [cut.stop - cut.start for cut in self.boxes[number]]
        return np.unpackbits(self._masks[number], count=math.prod(shape)).reshape(shape).astype(self.precision)

    def presence(self) -> Iterator[tuple[Box, Array]]:
        return ((box, self.present(number)) for number, box in enumerate(self.boxes))

    @cached_property
    def _masks(self) -> list[Array]:
        return [np.packbits(block == block) for block in map(self.read, self.boxes)]

    def on_all_cores(self, work: Callable[[Sequence[int]], T]) -> list[T]:
        """Give each core a run of the boxes' numbers."""
        return share_out(range(len(self.boxes)), 4 * self.size, work)  # An entry here costs several reads.

    @cached_property
    def _kept_values(self) -> dict[tuple[int, np.dtype], Array]:
        return {}

    def pair_counts(self) -> Iterator[tuple[int, int, Array]]:
        """If there are gaps: two modes, and the number of entries observed at each pair of their indices."""
        for k, m in itertools.combinations(range(0 if self.complete else len(self.shape)), 2):
            counts = np.zeros((self.shape[k], self.shape[m]), np.float32)
            for box, present in self.presence():
                counts[box[k], box[m]] += np.einsum(present, range(len(box)), [k, m])
            yield k, m, counts

    @cached_property
    def links(self) -> Links:
        return Links.of(self.pair_counts())

    @cached_property
    def many(self) -> Entries:
        return self._draw(_SAMPLE)

    @cached_property
    def few(self) -> Entries:
        return self._draw(_SAMPLE // 4)

    @property
    def additive(self) -> bool:
        """Noise added to a signal leaves few exact zeros. Counts leave many, and a sharp loss would fit them."""
        return bool(np.mean(self.few.values == 0) < 0.05)

    def _draw(self, least: int) -> Entries:
        # A long mode needs entries in each of its slices.
        wanted = min(max(least, least * max(self.shape) // 2**9) * self.size // self.count, 2 * _SAMPLE)
        flat = np.arange(min(self.size, wanted))
        if self.size > wanted:  # One from each of equal runs, since repeats would fake differences between slices.
            edges = (np.arange(wanted + 1) * (self.size / wanted)).astype(np.int64).clip(max=self.size)
            flat = edges[:-1] + (np.random.default_rng(self.seed).random(wanted) * np.diff(edges)).astype(np.int64)
        indices = np.unravel_index(flat, self.shape)
        values = self.read(indices).astype(np.float64)
        entries = Entries(indices, values)[~np.isnan(values)]
        if not self.symmetric:
            return entries
        entries = entries[np.random.default_rng(self.seed).permutation(len(entries.values))]
        places = np.array(entries.indices)
        for modes in map(list, self.symmetric):
            places[modes] = np.sort(places[modes], axis=0)
        return entries[np.unique(np.ravel_multi_index(tuple(places), self.shape), return_index=True)[1]]

    @property
    def repeats(self) -> tuple[int, Array]:
        """How often a typical entry occurs, and for each mode how many modes it can be swapped with, itself too."""
        sizes = [next((len(modes) for modes in self.symmetric if k in modes), 1) for k in range(len(self.shape))]
        return math.prod(math.factorial(len(modes)) for modes in self.symmetric), np.array(sizes)

    def with_symmetry(self) -> "Data":
        entries, modes = self.few[:: len(self.few.values) // 512 + 1], range(len(self.shape))

        def swap(k: int, m: int) -> bool:
            if k == m or self.shape[k] != self.shape[m] or self.shape[k] == 1 or not np.ptp(entries.values):
                return k == m
            swapped = self.read(tuple(entries.indices[{k: m, m: k}.get(j, j)] for j in modes))
            return np.allclose(swapped, entries.values, rtol=1e-5, atol=1e-6 * np.median(np.abs(entries.values)))

        found = tuple(same for same in sorted({tuple(m for m in modes if swap(k, m)) for k in modes}) if len(same) > 1)
        return replace(self, symmetric=found) if found else self

    def part(self, mode: int, rows: Array) -> "Data":
        """Some slices of one mode, which are read from the same array."""
        whole = self.kept or tuple(map(np.arange, self.shape))
        kept = tuple(index[rows] if k == mode else index for k, index in enumerate(whole))
        part = replace(self, kept=kept, counts=None, symmetric=tuple(s for s in self.symmetric if mode not in s))
        return part if self.complete else replace(part, counts=tuple(c.clip(min=1) for c in _tally(part, "X")[0]))

    def restore(self, mode: int, rows: Array, zeros: float, unseen: float) -> Array:
        """Put back the slices that were set aside, with one value for those of zeros and one for those never seen."""
        full = np.full((self.array.shape[mode], *rows.shape[1:]), zeros)
        if self.seen is not None:
            full[~self.seen[mode]] = unseen
        full[self.kept[mode] if self.kept else slice(None)] = rows
        return full


def observe(array: Array, mask: Array | None, rng: np.random.Generator, name: str = "X") -> Data:
    data = Data(array, mask, seed=int(rng.integers(2**63)))
    largest = math.sqrt(Tensor(array).energy)
    if mask is not None or not 0 < largest < math.inf or not data.few.values.all():
        data, largest = _census(data, name)
    magnitudes = np.abs(data.few.values[data.few.values != 0])
    typical = float(np.quantile(magnitudes, 0.8, method="lower")) if magnitudes.size else largest
    # Most data need no change of units, and are then read without a copy.
    return data if 1e-5 < typical < 1e5 and largest < _LARGEST else replace(data, unit=typical, capped=True)


def _tally(data: Data, name: str) -> tuple[list[Array], list[Array], float]:
    """For each slice, its observed entries and whether any is not zero; and the largest magnitude."""
    counts, live, largest = [np.zeros(n, int) for n in data.shape], [np.zeros(n, bool) for n in data.shape], 0.0
    for box in data.boxes:
        block = np.abs(data.read(box))
        present, positive = block == block, block > 0
        if math.isinf(largest := max(largest, float(np.fmax.reduce(block, axis=None)))):
            where = tuple(int(i + cut.start) for i, cut in zip(np.argwhere(np.isinf(block))[0], box, strict=True))
            raise ValueError(f"{name} has an infinite value (inf) at {where}; set it to NaN to treat it as missing")
        for mode, cut in enumerate(box):
            others = tuple(other_modes(block.ndim, [mode]))
            counts[mode][cut] += present.sum(axis=others, dtype=np.int32)
            live[mode][cut] |= positive.any(axis=others)
    return counts, live, largest


def _census(data: Data, name: str) -> tuple[Data, float]:
    """Refuse infinities, count the observed entries, and set aside the slices that say nothing."""
    counts, live, largest = _tally(data, name)
    if not counts[0].any():
        raise ValueError(f"every entry of {name} is missing (NaN or masked)")
    if not largest:
        raise ValueError(f"{name} is all zeros, so it has no direction to estimate")
    data = replace(data, seen=tuple(count > 0 for count in counts))
    if not all(flags.all() for flags in live):
        data = replace(data, kept=tuple(map(np.flatnonzero, live)))
        counts = _tally(data, name)[0]
    return replace(data, counts=tuple(counts)), largest
