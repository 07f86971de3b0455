"""Linear algebra on one mode of a small, dense tensor."""

import math
from collections.abc import Sequence

import numpy as np

from spikecore.core.options import Array


def unfold(tensor: Array, mode: int) -> Array:
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def multiply(tensor: Array, matrix: Array | None, mode: int) -> Array:
    """Apply `matrix` to every fibre of `mode`. None stands for the identity, which is never built."""
    if matrix is None:
        return tensor
    before, after = tensor.shape[:mode], tensor.shape[mode + 1 :]
    if after:
        product = matrix @ tensor.reshape(math.prod(before), tensor.shape[mode], -1)
    else:
        product = np.dot(tensor.reshape(-1, tensor.shape[mode]), matrix.T)  # `@` passes over BLAS for one column.
    return product.reshape(*before, len(matrix), *after)


def multiply_all(tensor: Array, matrices: Sequence[Array | None], skip: Sequence[int]) -> Array:
    for mode, matrix in enumerate(matrices):
        if mode not in skip:
            tensor = multiply(tensor, matrix, mode)
    return tensor


def slice_sums(tensor: Array, mode: int) -> Array:
    """The sum of each slice, in double precision. A product with ones is several times faster than `sum`."""
    before, size = math.prod(tensor.shape[:mode]), tensor.shape[mode]
    if (after := tensor.size // (before * size)) == 1:
        return (np.ones(before, tensor.dtype) @ tensor.reshape(before, size)).astype(float)
    return (tensor.reshape(-1, after) @ np.ones(after, tensor.dtype)).reshape(before, size).sum(axis=0, dtype=float)


def singular_values(tensor: Array, mode: int, *, precise: bool) -> Array:
    """Those of the unfolding. Through the Gram matrix, values below 1e-8 of the largest are rounding."""
    matrix = unfold(tensor, mode)
    if precise:
        return np.linalg.svd(matrix, compute_uv=False)
    wide = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    return np.sqrt(np.linalg.eigvalsh(wide @ wide.T).clip(min=0))[::-1]


def shrink(tensor: Array, mode: int, threshold: float, *, precise: bool) -> tuple[Array, float]:
    """Lower the unfolding's singular values by `threshold`; return the result and its nuclear norm."""
    matrix = unfold(tensor, mode)
    tall = len(matrix) > matrix.shape[1]
    wide = matrix.T if tall else matrix
    if precise:
        vectors, values, _ = np.linalg.svd(wide, full_matrices=False)
    else:
        squares, vectors = np.linalg.eigh(wide @ wide.T)
        values = np.sqrt(squares.clip(min=0))
    kept = values > threshold
    if not kept.any():
        return np.zeros_like(tensor), 0.0
    vectors, values = vectors[:, kept], values[kept]
    scaled, nuclear = vectors * (1 - threshold / values), float(np.sum(values - threshold))
    if tall:
        moved = np.moveaxis(tensor, mode, 0).shape
        return np.moveaxis((matrix @ vectors @ scaled.T).reshape(moved), 0, mode), nuclear
    if 2 * len(values) > len(wide):
        return multiply(tensor, scaled @ vectors.T, mode), nuclear
    return multiply(multiply(tensor, vectors.T, mode), scaled, mode), nuclear
