"""Leading eigenvectors, and leading singular vectors of an unfolding."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from spikecore.kernels import gram, other_modes, project, unfolding_blocks
from spikecore.options import Array
from spikecore.tensor import Tensor

# Past this many rows, Lanczos iteration is cheaper than forming and solving the Gram matrix.
_DENSE_ROWS = 800


def top_eigenpairs(matrix: Array, count: int = 1) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues of a symmetric matrix, largest first, and their vectors as columns."""
    # SciPy can solve for a subset, but it brings a second BLAS whose idle threads slow the next Gram product.
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def top_eigenvector(matrix: Array) -> Array:
    return top_eigenpairs(matrix)[1][:, 0]


def left_singular(tensor: Tensor, modes: Sequence[int], count: int = 1) -> tuple[Array, Array]:
    """Return the leading singular values and left vectors of the unfolding with `modes` as rows.

    The rows run in `tensor.layout` order. The work is done on the unfolding's shorter side, so fewer than
    `count` vectors come back if that side is shorter than `count`.
    """
    rows = math.prod(tensor.shape[mode] for mode in modes)
    if rows * rows > tensor.size:
        columns = other_modes(tensor.ndim, modes)
        values, right = left_singular(tensor, columns, count)
        images = project(tensor, columns, right).reshape(right.shape[1], rows, order=tensor.layout)
        return values, np.linalg.qr(images.T)[0]
    count = min(count, rows)
    if rows <= max(_DENSE_ROWS, 20 * count):
        values, vectors = top_eigenpairs(gram(tensor, modes), count)
    else:
        values, vectors = _lanczos(tensor, modes, rows, count)
    return np.sqrt(values.clip(min=0)), vectors


def _lanczos(tensor: Tensor, modes: Sequence[int], rows: int, count: int) -> tuple[Array, Array]:
    def times_gram(vector: Array) -> Array:
        vector = vector.astype(tensor.dtype)
        return sum((block @ (vector @ block) for _, block in unfolding_blocks(tensor, modes)), np.zeros(rows))

    operator = scipy.sparse.linalg.LinearOperator((rows, rows), matvec=times_gram, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(rows)
    tolerance = 100 * float(np.finfo(tensor.dtype).eps)
    values, vectors = scipy.sparse.linalg.eigsh(operator, count, which="LA", v0=start, tol=tolerance)
    return values[::-1], vectors[:, ::-1]
