"""Products of a slab with the columns of factor matrices, each as one matrix product and a small remainder."""

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from spikecore.core.options import Array
from spikecore.core.tensor import Box

_ONE_CORE = 250_000  # Multiplications.
_MOST_PIECES = 8  # With more, the product is most of the work, and BLAS may as well share it out.


@cache
def _squarest_cut(shape: tuple[int, ...]) -> int:
    return min(range(1, len(shape)), key=lambda cut: max(math.prod(shape[:cut]), math.prod(shape[cut:])))


def _product(left: Array, right: Array) -> Array:
    """In pieces that OpenBLAS keeps on one core, since the slabs are already shared among the cores."""
    (rows, inner), columns = left.shape, right.shape[1]
    if (pieces := math.ceil(rows * inner * columns / _ONE_CORE)) <= 1 or pieces > _MOST_PIECES:
        return np.dot(left, right)
    out, step = np.empty((rows, columns), right.dtype), math.ceil(max(rows, columns) / pieces)
    for start in range(0, max(rows, columns), step):
        part = slice(start, start + step)
        if rows >= columns:
            np.dot(left[part], right, out=out[part])
        else:
            np.matmul(left, right[:, part], out=out[:, part])
    return out


def khatri_rao(factors: Sequence[Array], dtype: np.dtype) -> Array:
    """Row a is the flattened outer product of the columns a."""
    product = factors[0].T.astype(dtype, order="C")
    for factor in factors[1:]:
        product = product[:, :, None] * factor.T.astype(dtype, order="C")[:, None]
        product = product.reshape(len(product), product.shape[1] * len(factor))
    return product


def sum_of_outer(factors: Sequence[Array], dtype: np.dtype) -> Array:
    cut = _squarest_cut(shape := tuple(map(len, factors)))
    return _product(khatri_rao(factors[:cut], dtype).T, khatri_rao(factors[cut:], dtype)).reshape(shape)


def contract_slabs(
    slabs: Iterable[tuple[Box, Array | None]], factors: Sequence[Array], modes: Sequence[int]
) -> list[Array]:
    """For each of `modes`, contract the tensor with column a of every other factor, for every a."""
    totals, order = {mode: np.zeros(factors[mode].shape) for mode in modes}, len(factors)
    for box, block in slabs:
        assert block is not None
        cut, rows = _squarest_cut(block.shape), [factor[part] for factor, part in zip(factors, box, strict=True)]
        matrix = block.reshape(math.prod(block.shape[:cut]), -1)
        for run, far, side in ((range(cut), rows[cut:], matrix.T), (range(cut, order), rows[:cut], matrix)):
            if wanted := [mode for mode in run if mode in totals]:
                partial = _product(khatri_rao(far, block.dtype), side)
            for mode in wanted:
                image = partial
                if before := rows[run.start : mode]:
                    left = khatri_rao(before, block.dtype)
                    image = left[:, None] @ image.reshape(*left.shape, partial.shape[1] // left.shape[1])
                if after := rows[mode + 1 : run.stop]:
                    right = khatri_rao(after, block.dtype)
                    image = image.reshape(len(right), len(rows[mode]), right.shape[1]) @ right[:, :, None]
                totals[mode][box[mode]] += image.reshape(len(image), len(rows[mode])).T
    return list(totals.values())


def pairs(factor: Array) -> tuple[Array, Array]:
    """The products of all pairs of columns, each pair once, and the place among them of the pair (a, b)."""
    first, second = np.triu_indices(factor.shape[1])
    where = np.empty((factor.shape[1],) * 2, int)
    where[first, second] = where[second, first] = np.arange(len(first))
    return factor[:, first] * factor[:, second], where
