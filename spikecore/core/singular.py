"""Leading eigenvectors, and leading singular vectors of an unfolding."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from spikecore.core.kernels import gram, other_modes, project, unfolding_blocks
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor

# Past this many rows, Lanczos iteration is cheaper than forming and solving the Gram matrix.
_DENSE_ROWS = 800
# The same for one eigenvector of a matrix that is already formed.
_DENSE_EIGENVECTOR = 160


def top_eigenpairs(matrix: Array, count: int = 1) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues of a symmetric matrix, largest first, and their vectors as columns."""
    # SciPy can solve for a subset, but it brings a second BLAS whose idle threads slow the next Gram product.
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def noise_edge(rows: float, columns: float, margin: float) -> float:
    """The top singular value of a matrix of unit noise, plus `margin` Tracy-Widom units."""
    short, long = math.sqrt(max(rows, 1)), math.sqrt(max(columns, 1))
    return short + long + margin * (1 / short + 1 / long) ** (1 / 3) / 2


def top_eigenvector(matrix: Array) -> Array:
    if len(matrix) <= _DENSE_EIGENVECTOR or not matrix.any():
        return top_eigenpairs(matrix)[1][:, 0]
    start = np.random.default_rng(0).standard_normal(len(matrix))
    return scipy.sparse.linalg.eigsh(matrix, 1, which="LA", v0=start, tol=1e-12)[1][:, 0]


class Decomposition:
    """Up to `count` singular `values` of the unfolding with `modes` as rows, found on its shorter side."""

    def __init__(self, tensor: Tensor, modes: Sequence[int], count: int) -> None:
        self._tensor, self._rows = tensor, math.prod(tensor.shape[mode] for mode in modes)
        self._tall = self._rows**2 > tensor.size
        self._side = other_modes(tensor.ndim, modes) if self._tall else modes
        size = tensor.size // self._rows if self._tall else self._rows
        if size <= max(_DENSE_ROWS, 20 * count):
            squares, self._vectors = top_eigenpairs(gram(tensor, self._side), count)
        else:
            squares, self._vectors = _lanczos(tensor, self._side, size, count)
        self.values = np.sqrt(squares.clip(min=0))

    def left(self, count: int) -> Array:
        """The leading left singular vectors, as columns whose rows run in `tensor.layout` order."""
        vectors = self._vectors[:, :count]
        if not self._tall:
            return vectors.copy()
        images = project(self._tensor, self._side, vectors).reshape(-1, self._rows, order=self._tensor.layout)
        return np.linalg.qr(images.T)[0]


def left_singular(tensor: Tensor, modes: Sequence[int], count: int = 1) -> Array:
    return Decomposition(tensor, modes, count).left(count)


def _lanczos(tensor: Tensor, modes: Sequence[int], rows: int, count: int) -> tuple[Array, Array]:
    def times_gram(vector: Array) -> Array:
        vector = vector.astype(tensor.dtype)
        return sum((block @ (vector @ block) for _, block in unfolding_blocks(tensor, modes)), np.zeros(rows))

    operator = scipy.sparse.linalg.LinearOperator((rows, rows), matvec=times_gram, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(rows)
    tolerance = 100 * float(np.finfo(tensor.dtype).eps)
    values, vectors = scipy.sparse.linalg.eigsh(operator, count, which="LA", v0=start, tol=tolerance)
    return values[::-1], vectors[:, ::-1]
