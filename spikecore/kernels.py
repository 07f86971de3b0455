"""The passes over a tensor: Gram matrices, and contraction with vectors."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from spikecore.options import Array
from spikecore.tensor import Box, Tensor


def outer(vectors: Sequence[Array]) -> Array:
    return reduce(np.multiply.outer, vectors)


def other_modes(ndim: int, modes: Sequence[int]) -> list[int]:
    return [mode for mode in range(ndim) if mode not in modes]


def _fibre_boxes(tensor: Tensor, modes: Sequence[int]) -> Iterator[tuple[Box, Array]]:
    """Yield slabs that hold `modes` whole, with those axes moved to the front, and their box in the other modes."""
    others = other_modes(tensor.ndim, modes)
    # Large enough for a matrix product to run at full speed, small against the tensor.
    entries = min(max(tensor.size // 8, 2**18), 2**21)
    for box in tensor.boxes(entries, whole=modes):
        yield tuple(box[mode] for mode in others), tensor.read(box).transpose(*modes, *others)


def unfolding_blocks(tensor: Tensor, modes: Sequence[int]) -> Iterator[tuple[Box, Array]]:
    """Yield the unfolding with `modes` as rows, a block of columns at a time, flattened in `tensor.layout` order."""
    rows = math.prod(tensor.shape[mode] for mode in modes)
    for box, block in _fibre_boxes(tensor, modes):
        yield box, block.reshape(rows, -1, order=tensor.layout)


def gram(tensor: Tensor, modes: Sequence[int]) -> Array:
    """Return A A' for the unfolding A with `modes` as rows."""
    rows = math.prod(tensor.shape[mode] for mode in modes)
    total = np.zeros((rows, rows))
    for _, block in unfolding_blocks(tensor, modes):
        total += block @ block.T
    return total


def grouped_grams(tensor: Tensor, mode: int, labels: Array, count: int) -> Array:
    """Return one Gram matrix for each label. `labels` has one entry for each fibre of `mode`."""
    size = tensor.shape[mode]
    totals = np.zeros((count, size, size))
    for box, block in _fibre_boxes(tensor, [mode]):
        fibres = np.moveaxis(block, 0, -1)
        flat = labels[box].ravel()
        ends = np.cumsum(np.bincount(flat, minlength=count))
        for total, members in zip(totals, np.split(np.argsort(flat, kind="stable"), ends[:-1]), strict=True):
            if members.size:
                chosen = fibres[np.unravel_index(members, fibres.shape[:-1])]
                total += chosen.T @ chosen
    return totals


def project(tensor: Tensor, modes: Sequence[int], basis: Array) -> Array:
    """Return basis' A for the unfolding A with `modes` as rows, shaped (columns of basis, *other modes)."""
    result = np.empty((basis.shape[1], *(tensor.shape[mode] for mode in other_modes(tensor.ndim, modes))))
    rows = basis.T.astype(tensor.dtype)
    for box, block in unfolding_blocks(tensor, modes):
        target = result[:, *box]
        target[...] = (rows @ block).reshape(target.shape, order=tensor.layout)
    return result


def halves(tensor: Tensor) -> tuple[slice, slice]:
    """Split the modes into two runs whose unfolding is as square as possible."""
    cuts = range(1, tensor.ndim) if tensor.layout == "F" else range(tensor.ndim - 1, 0, -1)
    cut = min(cuts, key=lambda k: max(math.prod(tensor.shape[:k]), math.prod(tensor.shape[k:])))
    return slice(0, cut), slice(cut, tensor.ndim)


def contract_halves(tensor: Tensor, batch: Sequence[Array], sides: Sequence[int]) -> list[Array]:
    """For each side of `halves`, contract the modes of the other side, all in one read of the tensor.

    `batch[k]` holds one vector of mode k in each row. Each result has shape (rows, *sizes of that side).
    """
    runs, count, layout = halves(tensor), len(batch[0]), tensor.layout
    products = [_rowwise_outer([rows.astype(tensor.dtype) for rows in batch[runs[1 - side]]]) for side in sides]
    results = [np.zeros((count, *tensor.shape[runs[side]])) for side in sides]
    for box in tensor.boxes():
        block = tensor.read(box)
        matrix = block.reshape(math.prod(block.shape[runs[0]]), -1, order=layout)
        for side, product, result in zip(sides, products, results, strict=True):
            weights = product[:, *box[runs[1 - side]]].reshape(count, -1, order=layout)
            target = result[:, *box[runs[side]]]
            target += (weights @ (matrix if side else matrix.T)).reshape(target.shape, order=layout)
    return results


def finish_contraction(partial: Array, batch: Sequence[Array], keep: int) -> Array:
    """Contract one result of `contract_halves` with its own side's vectors in every mode but `keep`."""
    count = len(partial)
    for rows in batch[:keep]:
        partial = rows[:, None, :] @ partial.reshape(count, rows.shape[1], -1)
    for rows in reversed(batch[keep + 1 :]):
        partial = partial.reshape(count, -1, rows.shape[1]) @ rows[:, :, None]
    return partial.reshape(count, -1)


def contract(tensor: Tensor, vectors: Sequence[Array], modes: Sequence[int]) -> list[Array]:
    """For each of `modes`, contract the tensor with the vectors of all other modes, in one read."""
    runs, batch = halves(tensor), [vector[None] for vector in vectors]
    side_of = [int(mode >= runs[1].start) for mode in modes]
    sides = sorted(set(side_of))
    partials = dict(zip(sides, contract_halves(tensor, batch, sides), strict=True))
    return [
        finish_contraction(partials[side], batch[runs[side]], mode - runs[side].start)[0]
        for mode, side in zip(modes, side_of, strict=True)
    ]


def inner(tensor: Tensor, vectors: Sequence[Array]) -> float:
    """Return the inner product of the tensor with the outer product of `vectors`."""
    return float(contract(tensor, vectors, [0])[0] @ vectors[0])


def _rowwise_outer(batch: Sequence[Array]) -> Array:
    product = batch[0]
    for rows in batch[1:]:
        product = product[..., None] * rows.reshape(len(rows), *[1] * (product.ndim - 1), -1)
    return product
