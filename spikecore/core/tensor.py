"""A checked, read-only view of the user's array that hands out floating-point slabs."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.containers import refuse_long_table, unwrap
from spikecore.core.labels import Labels
from spikecore.core.options import Array

Box: TypeAlias = tuple[slice, ...]

SLAB = 2**20
# With the sum of squares in this range, Gram matrices fit float32 and their squares fit float64.
_SAFE_ENERGY = (1e-12, 1e24)


@dataclass(frozen=True, eq=False)
class Tensor:
    """The user's array, seen as floats divided by ``2**exponent``. Nothing is copied but one slab at a time."""

    array: Array
    exponent: int = 0
    precision: type[np.floating[Any]] | None = field(default=None, kw_only=True)
    labels: Labels | None = field(default=None, kw_only=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The working precision: unless it is set, float32 for float32 input and otherwise float64."""
        return np.dtype(self.precision or (np.float32 if self.array.dtype.type is np.float32 else np.float64))

    @property
    def converts(self) -> bool:
        """Whether reading a slab makes a copy, which then lies in the cache of the core that read it."""
        return self.array.dtype != self.dtype or self.exponent != 0

    def in_double(self) -> "Tensor":
        return self if self.dtype == np.float64 else replace(self, precision=np.float64)

    @cached_property
    def layout(self) -> Literal["C", "F"]:
        """The index order in which reshaping a slab needs no copy."""
        strides = [abs(stride) for stride, size in zip(self.array.strides, self.shape, strict=True) if size > 1]
        return "F" if strides and strides[0] < strides[-1] else "C"

    def boxes(self, entries: int = SLAB, whole: Collection[int] = ()) -> Iterator[Box]:
        """Tile the tensor with boxes of about `entries` entries that do not cut the modes in `whole`."""
        room = entries // math.prod(self.shape[mode] for mode in whole)
        cuts = [[slice(0, size)] for size in self.shape]
        fastest_first = range(self.ndim) if self.layout == "F" else reversed(range(self.ndim))
        for mode in fastest_first:
            if mode not in whole:
                size = self.shape[mode]
                step = math.ceil(size / math.ceil(size / max(room, 1)))
                cuts[mode] = [slice(start, min(start + step, size)) for start in range(0, size, step)]
                room //= size
        return itertools.product(*cuts)

    def read(self, box: Any = ...) -> Array:
        """Return the entries at an index in working units. This may be the user's memory: never write to it."""
        block = np.asarray(self.array[box], dtype=self.dtype)
        return np.ldexp(block, -self.exponent) if self.exponent else block

    @cached_property
    def energy(self) -> float:
        """The sum of squares, in working units."""
        with np.errstate(all="ignore"):
            flats = (self.read(box).ravel("K") for box in self.boxes())
            return sum(float(flat @ flat) for flat in flats)

    def to_user_units(self, value: float) -> float:
        try:
            return math.ldexp(value, self.exponent)
        except OverflowError:
            raise ValueError("the result is too large for float64; divide the tensor by a constant") from None

    def to_working_units(self, value: float, power: int = 1) -> float:
        """Convert an option measured in (the data's unit)**power, saturating where it could not matter."""
        with np.errstate(over="ignore", under="ignore"):
            return float(np.clip(np.ldexp(value, -power * self.exponent), 1e-70, 1e70))


def as_tensor(data: ArrayLike, name: str = "X", *, allow_zero: bool = False) -> Tensor:
    """Check a complete tensor and choose units in which its squares neither overflow nor underflow."""
    array, mask = as_real_array(data, name)
    if mask is not None:
        raise ValueError(f"{name} has masked entries, which this method cannot skip; fill them, or use spikecore.fit")
    tensor = Tensor(array, labels=Labels.of(data, array.shape))
    if _SAFE_ENERGY[0] < tensor.energy < _SAFE_ENERGY[1]:
        return tensor
    largest, index = largest_entry(tensor)
    if math.isnan(largest):
        raise ValueError(f"{name} has NaN at {index}; fill it, or use spikecore.fit, which takes NaN as missing")
    if math.isinf(largest):
        raise ValueError(f"{name} has an infinite value (inf) at {index}; every entry must be finite")
    if largest == 0 and not allow_zero:
        raise ValueError(f"{name} is all zeros, so it has no direction to estimate")
    return replace(tensor, exponent=math.frexp(largest)[1])


def as_real_array(data: ArrayLike, name: str) -> tuple[Array, Array | None]:
    """Return a real array of order 2 or more, without a copy, and its mask if it hides anything."""
    refuse_long_table(data, name)
    try:
        held = unwrap(data)
        array = np.asarray(held)
    except ValueError as error:
        if not isinstance(data, list | tuple):
            raise
        raise ValueError(f"{name} is ragged: its nested lists must have equal lengths") from error
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex; pass its real part or its modulus")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a dense array of real numbers, not {type(data).__name__} of {array.dtype}")
    if array.ndim < 2:
        raise ValueError(f"{name} must have at least 2 dimensions (order 2), but its shape is {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: axis {array.shape.index(0)} of shape {array.shape} has length 0")
    return array, np.ma.getmaskarray(held) if np.ma.is_masked(held) else None


def largest_entry(tensor: Tensor) -> tuple[float, tuple[int, ...]]:
    """Return the largest magnitude, or else the first NaN, with its index."""
    best, where = -1.0, (0,) * tensor.ndim
    for box in tensor.boxes(2**16):
        block = np.abs(tensor.read(box))
        if not (value := float(block.max())) <= best:
            local = np.unravel_index(block.argmax(), block.shape)
            best, where = value, tuple(int(i + cut.start) for i, cut in zip(local, box, strict=True))
            if math.isnan(best):
                break
    return best, where
