"""Products of a slab with the columns of factor matrices, each as one matrix product and a small remainder."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from spikecore.core.kernels import HalfContraction, rowwise_outer
from spikecore.core.options import Array
from spikecore.core.tensor import Box
from spikecore.fitting.data.observed import Data, Slabs

_ONE_CORE = 250_000  # Multiplications.
_MOST_PIECES = 8  # With more, the product is most of the work, and BLAS may as well share it out.


@cache
def _squarest_cut(shape: tuple[int, ...], slab: tuple[int, ...]) -> int:
    """Where to split the modes in two. The slab's shape breaks ties."""

    def longer_sides(cut: int) -> list[int]:
        return [max(math.prod(sizes[:cut]), math.prod(sizes[cut:])) for sizes in (shape, slab)]

    return min(range(1, len(shape)), key=longer_sides)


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


class SumOfOuter:
    """The sum over a of the outer products of the columns a, a box at a time. All boxes share its two halves."""

    def __init__(self, factors: Sequence[Array], dtype: np.dtype) -> None:
        self._batch, self._dtype, self._shape = [factor.T for factor in factors], dtype, tuple(map(len, factors))
        self._halves: list[Array] = []

    def __call__(self, box: Box) -> Array:
        if not self._halves:
            cut = _squarest_cut(self._shape, np.broadcast_to(0, self._shape)[box].shape)
            self._halves = [rowwise_outer(rows, self._dtype) for rows in (self._batch[:cut], self._batch[cut:])]
        (left, right), cut = self._halves, self._halves[0].ndim - 1
        left, right = left[:, *box[:cut]], right[:, *box[cut:]]
        rows, columns = left.shape[1:], right.shape[1:]
        matrix = _product(left.reshape(len(left), math.prod(rows)).T, right.reshape(len(right), math.prod(columns)))
        return matrix.reshape(rows + columns)


def contract_slabs(slabs: Iterable[tuple[Box, Array]], factors: Sequence[Array], modes: Sequence[int]) -> list[Array]:
    """For each of `modes`, contract the tensor with column a of every other factor, for every a."""
    slabs = iter(slabs)
    first = next(slabs)
    cut = _squarest_cut(tuple(map(len, factors)), first[1].shape)
    runs, sides = (slice(0, cut), slice(cut, len(factors))), sorted({int(mode >= cut) for mode in modes})
    contraction = HalfContraction([factor.T for factor in factors], runs, sides, first[1].dtype)
    for box, block in itertools.chain([first], slabs):
        contraction.add(box, block, _product)
    return [contraction.images(mode).T for mode in modes]


def contract_all(data: Data, slabs: Slabs, factors: Sequence[Array]) -> list[Array]:
    """`contract_slabs` for every mode, on all cores."""
    shares = data.on_all_cores(lambda numbers: contract_slabs(slabs(numbers), factors, range(len(factors))))
    return [sum(parts[1:], parts[0]) for parts in zip(*shares, strict=True)]


def row_grams(slabs: Iterable[tuple[Box, Array]], factors: Sequence[Array], mode: int) -> Array:
    """For each index of `mode`, the Gram matrix of the other factors' products, weighted by the tensor."""
    columns, where = zip(*map(pairs, factors), strict=True)
    total = np.zeros(columns[mode].shape)
    for box, block in slabs:  # One at a time, since the halves of so many columns could outgrow the tensor.
        rows = [factor[cut] for factor, cut in zip(columns, box, strict=True)]
        total[box[mode]] += contract_slabs([((slice(None),) * len(box), block)], rows, [mode])[0]
    return total[:, where[0]]


def pairs(factor: Array) -> tuple[Array, Array]:
    """The products of all pairs of columns, each pair once, and the place among them of the pair (a, b)."""
    first, second = np.triu_indices(factor.shape[1])
    where = np.empty((factor.shape[1],) * 2, int)
    where[first, second] = where[second, first] = np.arange(len(first))
    return factor[:, first] * factor[:, second], where
