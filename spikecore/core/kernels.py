"""The passes over a tensor: Gram matrices, and contraction with vectors."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from spikecore.core.machine import share_out
from spikecore.core.options import Array
from spikecore.core.tensor import SLAB, Box, Tensor

# OpenBLAS keeps a matrix-vector product of fewer than 460,800 entries on one thread.
_ONE_CORE_SLAB = 450_000
# A matrix-matrix product runs at full speed from this many entries.
_LEAST_SLAB = 2**18


def outer(vectors: Sequence[Array]) -> Array:
    return reduce(np.multiply.outer, vectors)


def other_modes(ndim: int, modes: Sequence[int]) -> list[int]:
    return [mode for mode in range(ndim) if mode not in modes]


def _fibre_boxes(
    tensor: Tensor, modes: Sequence[int], products: int = 1, least: int = _LEAST_SLAB
) -> Iterator[tuple[Box, Array]]:
    """Yield slabs that hold `modes` whole, with those axes moved to the front, and their box in the other modes."""
    others = other_modes(tensor.ndim, modes)
    # Large enough for each of its matrix products to run at full speed, small against the tensor.
    entries = min(max(tensor.size // 8, least), products * 2**21)
    for box in tensor.boxes(entries, whole=modes):
        yield tuple(box[mode] for mode in others), tensor.read(box).transpose(*modes, *others)


def unfolding_blocks(tensor: Tensor, modes: Sequence[int], least: int = _LEAST_SLAB) -> Iterator[tuple[Box, Array]]:
    """Yield the unfolding with `modes` as rows, a block of columns at a time, flattened in `tensor.layout` order."""
    rows = math.prod(tensor.shape[mode] for mode in modes)
    for box, block in _fibre_boxes(tensor, modes, least=least):
        yield box, block.reshape(rows, -1, order=tensor.layout)


def gram(tensor: Tensor, modes: Sequence[int]) -> Array:
    """Return A A' for the unfolding A with `modes` as rows."""
    rows = math.prod(tensor.shape[mode] for mode in modes)
    total = np.zeros((rows, rows))
    for _, block in unfolding_blocks(tensor, modes):
        total += block @ block.T
    return total


def times_gram(tensor: Tensor, modes: Sequence[int], vector: Array) -> Array:
    """Return A A' vector for the unfolding A with `modes` as rows, in slabs large enough for BLAS to share out."""
    total, vector = np.zeros(len(vector)), vector.astype(tensor.dtype)
    for _, block in unfolding_blocks(tensor, modes, 2 * SLAB):
        total += block @ (vector @ block)
    return total


def grouped_grams(tensor: Tensor, mode: int, labels: Array, count: int, border: Array | None = None) -> Array:
    """Return one Gram matrix for each label. `labels` has one entry for each fibre of `mode`.

    `border`, shaped like `labels`, lengthens each fibre by one entry.
    """
    size = tensor.shape[mode]
    length = size + (border is not None)
    totals = np.zeros((count, length, length))
    # Each slab costs a pass over the totals, so it should be no smaller than they are.
    for box, block in _fibre_boxes(tensor, [mode], count, max(_LEAST_SLAB, totals.size)):
        flat = labels[box].ravel()
        order, ends = np.argsort(flat, kind="stable"), np.cumsum(np.bincount(flat, minlength=count))
        # Gather in the direction in which memory runs.
        if abs(block.strides[0]) == min(map(abs, block.strides)):
            columns = np.empty((length, len(order)), block.dtype, order="F")
            columns.T[:, :size] = np.moveaxis(block, 0, -1)[np.unravel_index(order, block.shape[1:])]
        else:
            columns = np.empty((length, len(order)), block.dtype)
            for row, target in zip(block, columns, strict=False):
                row.copy().take(order, out=target, mode="wrap")  # The copy brings the row into the cache.
        if border is not None:
            columns[size] = border[box].ravel()[order]
        for total, fibres in zip(totals, np.split(columns, ends[:-1], axis=1), strict=True):
            total += fibres @ fibres.T
    return totals


def coordinates(tensor: Tensor, modes: Sequence[int], basis: Array) -> Array:
    """Return basis' A for the unfolding A with `modes` as rows, shaped (columns of basis, *other modes)."""
    result = np.empty((basis.shape[1], *(tensor.shape[mode] for mode in other_modes(tensor.ndim, modes))))
    rows, others = basis.T.astype(tensor.dtype), other_modes(tensor.ndim, modes)

    def fill(boxes: Iterable[Box]) -> None:
        for box in boxes:
            block = tensor.read(box).transpose(*modes, *others).reshape(len(basis), -1, order=tensor.layout)
            target = result[:, *(box[mode] for mode in others)]
            target[...] = (rows @ block).reshape(target.shape, order=tensor.layout)

    if tensor.converts and len(rows) == 1:
        share_out(list(tensor.boxes(_ONE_CORE_SLAB, whole=modes)), tensor.size, fill)
    else:
        fill(tensor.boxes(whole=modes))
    return result


def halves(tensor: Tensor, *, mirrored: bool = False) -> tuple[slice, slice]:
    """Split the modes into two runs whose unfolding is as square as possible.

    In a tie, the run along which memory runs is the shorter one, unless `mirrored`.
    """
    cuts = range(1, tensor.ndim)[:: 1 if (tensor.layout == "F") != mirrored else -1]
    cut = min(cuts, key=lambda k: max(math.prod(tensor.shape[:k]), math.prod(tensor.shape[k:])))
    return slice(0, cut), slice(cut, tensor.ndim)


class HalfContraction:
    """For each of `sides`, the sum over slabs of the contraction with the vectors of the other of two `runs` of modes.

    `batch[k]` holds one vector of mode k in each row. Each of `partials` has shape (rows, *sizes of that side).
    """

    def __init__(
        self,
        batch: Sequence[Array],
        runs: tuple[slice, slice],
        sides: Sequence[int],
        dtype: DTypeLike,
        layout: Literal["C", "F"] = "C",
    ) -> None:
        self._runs, self._batch, self._layout, shape = runs, batch, layout, [rows.shape[1] for rows in batch]
        self._products = {side: rowwise_outer(batch[runs[1 - side]], dtype) for side in sides}
        self.partials = {side: np.zeros((len(batch[0]), *shape[runs[side]])) for side in sides}

    def add(self, box: Box, block: Array, dot: Callable[[Array, Array], Array] = np.dot) -> None:
        matrix = block.reshape(math.prod(block.shape[self._runs[0]]), -1, order=self._layout)
        for side, product in self._products.items():
            weights = product[:, *box[self._runs[1 - side]]].reshape(len(product), -1, order=self._layout)
            target = self.partials[side][:, *box[self._runs[side]]]
            target += dot(weights, matrix if side else matrix.T).reshape(target.shape, order=self._layout)

    def images(self, mode: int) -> Array:
        """The contraction with the vectors of every other mode, one row for each row of the batch."""
        side = int(mode >= self._runs[1].start)
        run, partial = self._runs[side], self.partials[side]
        for rows in self._batch[run.start : mode]:
            partial = rows[:, None, :] @ partial.reshape(len(rows), rows.shape[1], -1)
        for rows in reversed(self._batch[mode + 1 : run.stop]):
            partial = partial.reshape(len(rows), -1, rows.shape[1]) @ rows[:, :, None]
        return partial.reshape(len(partial), -1)


def contract_halves(tensor: Tensor, batch: Sequence[Array], sides: Sequence[int]) -> HalfContraction:
    """Read the tensor once, and return its contractions for `sides`."""
    # BLAS shares out the result of a product, so a lone side should be long.
    runs = halves(tensor, mirrored=list(sides) == [1 if tensor.layout == "C" else 0])

    def over(boxes: Iterable[Box]) -> HalfContraction:
        contraction = HalfContraction(batch, runs, sides, tensor.dtype, tensor.layout)
        for box in boxes:
            contraction.add(box, tensor.read(box))
        return contraction

    if len(sides) == 1 and (len(batch[0]) > 1 or not tensor.converts):
        return over(tensor.boxes())
    # A slab that one core has in its cache is nearly free to that core, and costly to another.
    total, *others = share_out(list(tensor.boxes(_ONE_CORE_SLAB)), tensor.size, over)
    for other, side in itertools.product(others, sides):
        total.partials[side] += other.partials[side]
    return total


def contract(tensor: Tensor, vectors: Sequence[Array], modes: Sequence[int]) -> list[Array]:
    """For each of `modes`, contract the tensor with the vectors of all other modes, in one read."""
    cut = halves(tensor)[1].start
    sides = sorted({int(mode >= cut) for mode in modes})
    contraction = contract_halves(tensor, [vector[None] for vector in vectors], sides)
    return [contraction.images(mode)[0] for mode in modes]


def inner(tensor: Tensor, vectors: Sequence[Array]) -> float:
    """Return the inner product of the tensor with the outer product of `vectors`."""
    return float(contract(tensor, vectors, [0])[0] @ vectors[0])


def rowwise_outer(batch: Sequence[Array], dtype: DTypeLike) -> Array:
    """Entry a is the outer product of the rows a."""
    product = batch[0].astype(dtype, order="C")
    for rows in batch[1:]:
        product = product[..., None] * np.expand_dims(rows.astype(dtype, order="C"), tuple(range(1, product.ndim)))
    return product
