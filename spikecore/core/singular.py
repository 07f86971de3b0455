"""Leading eigenvectors, and leading singular vectors of an unfolding."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy

from spikecore.core.kernels import coordinates, gram, other_modes, times_gram
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor

# Past this many rows, Lanczos iteration is cheaper than forming and solving the Gram matrix.
_DENSE_ROWS = 800
# The same for one eigenvector of a matrix that is already formed.
_DENSE_EIGENVECTOR = 160
# Lanczos iteration stops at a residual of this many rounding units.
_ROUNDING_UNITS = 100
# Or, where `rough` vectors will do for a start, at this share of the eigenvalue.
_ROUGH = 3e-3
# Lanczos iteration pays only if there are this many rows for each vector.
_ROWS_A_VECTOR = 20


def top_eigenpairs(matrix: Array, count: int = 1, *, rough: bool = False) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues of a symmetric matrix, largest first, and their vectors as columns."""
    # Lanczos iteration can pass over the second of two equal eigenvalues.
    if len(matrix) > max(_DENSE_EIGENVECTOR, _ROWS_A_VECTOR * count) and (rough or count == 1) and matrix.any():
        return _lanczos(matrix.dot, len(matrix), count, _tolerance(matrix.dtype, rough))
    # SciPy can solve for a subset, but it brings a second BLAS whose idle threads slow the next Gram product.
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def noise_edge(rows: float, columns: float, margin: float) -> float:
    """The top singular value of a matrix of unit noise, plus `margin` Tracy-Widom units."""
    short, long = math.sqrt(max(rows, 1)), math.sqrt(max(columns, 1))
    return short + long + margin * (1 / short + 1 / long) ** (1 / 3) / 2


def top_eigenvector(matrix: Array) -> Array:
    return top_eigenpairs(matrix)[1][:, 0]


class Decomposition:
    """Up to `count` singular `values` of the unfolding with `modes` as rows, found on its shorter side."""

    def __init__(self, tensor: Tensor, modes: Sequence[int], count: int, *, rough: bool = False) -> None:
        self._tensor, self._rows = tensor, math.prod(tensor.shape[mode] for mode in modes)
        self._tall = self._rows**2 > tensor.size
        self._side = other_modes(tensor.ndim, modes) if self._tall else modes
        size = tensor.size // self._rows if self._tall else self._rows
        if size <= max(_DENSE_ROWS, _ROWS_A_VECTOR * count):
            squares, self._vectors = top_eigenpairs(gram(tensor, self._side), count, rough=rough)
        else:
            times = partial(times_gram, tensor, self._side)
            squares, self._vectors = _lanczos(times, size, count, _tolerance(tensor.dtype, rough))
        self.values = np.sqrt(squares.clip(min=0))

    def left(self, count: int) -> Array:
        """The leading left singular vectors, as columns whose rows run in `tensor.layout` order."""
        vectors = self._vectors[:, :count]
        if not self._tall:
            return vectors.copy()
        images = coordinates(self._tensor, self._side, vectors).reshape(-1, self._rows, order=self._tensor.layout)
        return np.linalg.qr(images.T)[0]


def left_singular(tensor: Tensor, modes: Sequence[int], count: int = 1, *, rough: bool = False) -> Array:
    return Decomposition(tensor, modes, count, rough=rough).left(count)


def _tolerance(dtype: np.dtype, rough: bool) -> float:
    return _ROUGH if rough else _ROUNDING_UNITS * float(np.finfo(dtype).eps)


def _lanczos(times: Callable[[Array], Array], rows: int, count: int, tolerance: float) -> tuple[Array, Array]:
    if count == 1:
        return lanczos_pair(times, rows, tolerance)
    operator = scipy.sparse.linalg.LinearOperator((rows, rows), matvec=times, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(rows)
    values, vectors = scipy.sparse.linalg.eigsh(operator, count, which="LA", v0=start, tol=tolerance)
    return values[::-1], vectors[:, ::-1]


def lanczos_pair(times: Callable[[Array], Array], size: int, tolerance: float) -> tuple[Array, Array]:
    """The top eigenpair of a symmetric operator. ARPACK takes 20 steps at least; a strong signal needs half that."""
    image = np.random.default_rng(0).standard_normal(size)
    basis, lengths, diagonal, next_look = np.empty((0, size)), [np.linalg.norm(image)], [], 1
    for steps in range(1, size + 1):
        if steps > len(basis):
            basis = np.concatenate([basis, np.empty((steps, size))])
        basis[steps - 1] = image / lengths[-1]
        known, image = basis[:steps], times(basis[steps - 1])
        diagonal.append(known[-1] @ image)
        for _ in range(2):  # Once leaves rounding errors that grow.
            image = image - (known @ image) @ known
        lengths.append(np.linalg.norm(image))
        if steps in (next_look, size) or lengths[-1] <= tolerance * max(map(abs, diagonal)):
            values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(lengths[1:-1], -1))
            if lengths[-1] * abs(vectors[-1, -1]) <= tolerance * np.abs(values).max():
                break
            next_look = steps + 1 + steps // 8
    return values[-1:], known.T @ vectors[:, -1:]
