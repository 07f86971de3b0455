"""Catoni's truncated mean of symmetric matrices."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import scipy

from spikecore.core.options import Array
from spikecore.core.singular import top_eigenvector
from spikecore.papers.implicit import LONG_MODE, ImplicitMeans, few_poles, top_vector
from spikecore.papers.tridiagonal import Product

# asinh(x) / x as a series in x**2.
_SERIES = [(-1 / 4) ** k * math.comb(2 * k, k) / (2 * k + 1) for k in range(7)]
# Up to this size an eigendecomposition costs less than a search for a way round it.
_SMALL_MATRIX = 40
# Past this, adding the change to the matrix would cancel more than a digit.
_LARGEST_ARGUMENT = 30


def truncated_mean(sums: Array, theta: float, dtype: Any = np.float64) -> Array:
    """Return the mean of ``asinh(theta * S) / theta`` over the matrices S in `sums`, to the precision of `dtype`."""
    total = np.zeros(sums.shape[1:])
    for matrix in sums:
        if change := _small_change(matrix, theta, np.dtype(dtype)):
            total += matrix
            total += change(None)
        elif dtype == np.float32:  # NumPy would solve it in float64.
            values, vectors = scipy.linalg.eigh(matrix.astype(dtype), driver="evd", check_finite=False)
            total += _from_spectrum(values, vectors, theta)
        else:
            total += _from_spectrum(*np.linalg.eigh(matrix), theta)
    return total / len(sums)


def truncated_vector(sums: Array, theta: float, dtype: Any, implicit: bool) -> Array:
    """Return the top eigenvector of `truncated_mean`, by products with it if `implicit`."""
    if not (implicit and few_poles(sums, theta)):
        return top_eigenvector(truncated_mean(sums, theta, dtype))
    size = sums.shape[1]
    plain, changes, others = np.zeros((size, size)), [], []
    for matrix in sums:
        if change := _small_change(matrix, theta, np.dtype(dtype)):
            plain += matrix
            changes.append(change)
        else:
            others.append(matrix)
    terms: list[Product] = [plain.dot, *changes] if changes else []
    if others:
        terms.append(ImplicitMeans(others, dtype).total(theta))
    return top_vector(lambda vector: np.sum([term(vector) for term in terms], axis=0), size, dtype)


def _small_change(matrix: Array, theta: float, dtype: np.dtype[Any]) -> Callable[[Array | None], Array] | None:
    """``asinh(theta * S) / theta - S`` by a few matrix products, or None if its series would be long.

    The function returned multiplies a vector by it, or forms it if given None.
    A strong signal makes one eigenvalue large, so that one is treated apart.
    """
    if len(matrix) < _SMALL_MATRIX or theta * np.linalg.norm(matrix) > _LARGEST_ARGUMENT:
        return None
    rest, eps = np.multiply(matrix, theta, dtype=dtype), np.finfo(dtype).eps
    value, vector = _dominant_pair(rest)
    rest -= np.outer(value * vector, vector)
    if np.linalg.norm(rest) >= 1:
        return None
    square = rest @ rest.T
    radius = float(np.linalg.norm(square))
    # The dominant eigenvalue sets the size of the result, and so of its rounding.
    allowed = eps * max(abs(math.asinh(value)), math.sqrt(radius))
    if (terms := next((k for k in range(2, 7) if abs(_SERIES[k]) * radius ** (k + 0.5) <= allowed), None)) is None:
        return None

    def change(operand: Array | None) -> Array:
        start, along = (rest, vector) if operand is None else (rest @ operand.astype(dtype), vector @ operand)
        series = square @ (_SERIES[terms - 1] * start)
        for coefficient in reversed(_SERIES[1 : terms - 1]):
            series = square @ (coefficient * start + series)
        series += np.multiply.outer((math.asinh(value) - value) * vector, along)
        return np.multiply(series, 1 / theta, dtype=np.float64)

    return change


def _dominant_pair(matrix: Array) -> tuple[float, Array]:
    """The eigenpair of largest magnitude by power iteration; zero unless each step cuts the residual to a third."""
    vector, last = matrix[np.abs(matrix[0]).argmax()], math.inf
    while length := np.linalg.norm(vector):
        vector = vector / length
        image = matrix @ vector
        value = float(vector @ image)
        if (residual := float(np.linalg.norm(image - value * vector))) <= 4 * np.finfo(matrix.dtype).eps * abs(value):
            return value, vector
        if residual > last / 3:
            break
        vector, last = image, residual
    return 0.0, vector


def _from_spectrum(values: Array, vectors: Array, theta: float) -> Array:
    heights = shrunk(values, theta)
    if len(values) < LONG_MODE:
        return (vectors * heights.astype(vectors.dtype)) @ vectors.T
    # Shifted to be positive, it is a Gram matrix, which takes half the work of a general product.
    root = vectors * np.sqrt(heights - (least := heights.min())).astype(vectors.dtype)
    matrix = root @ root.T
    matrix.flat[:: len(matrix) + 1] += least
    return matrix


def shrunk(values: Array, theta: float) -> Array:
    return np.arcsinh(theta * values.astype(np.float64)) / theta


class FormedMeans:
    """The truncated means at any theta, from one eigendecomposition of each matrix."""

    def __init__(self, sums: Array) -> None:
        spectra = [np.linalg.eigh(matrix) for matrix in sums]
        self.radii = np.abs([values for values, _ in spectra]).max(axis=1)
        zero = np.zeros(sums.shape[1:])
        self.at = cache(lambda theta: sum((_from_spectrum(*pair, theta) for pair in spectra), zero) / len(sums))

    def within(self, first: float, second: float, limit: float) -> bool:
        gap = self.at(first) - self.at(second)
        return bool(np.linalg.norm(gap) <= limit or np.abs(np.linalg.eigvalsh(gap)).max() <= limit)

    def top_vector(self, theta: float) -> Array:
        return top_eigenvector(self.at(theta))
