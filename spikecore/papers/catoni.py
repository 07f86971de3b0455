"""Catoni's truncated mean of symmetric matrices, and the choice of its parameter theta."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy

from spikecore.core.options import Array
from spikecore.core.singular import _lanczos_pair, noise_edge, top_eigenvector
from spikecore.papers.tridiagonal import Product, Tridiagonals

# asinh(x) / x as a series in x**2.
_SERIES = [(-1 / 4) ** k * math.comb(2 * k, k) / (2 * k + 1) for k in range(7)]
# Up to this size an eigendecomposition costs less than a search for a way round it.
_SMALL_MATRIX = 40
# Past this, adding the change to the matrix would cancel more than a digit.
_LARGEST_ARGUMENT = 30
# Products with the mean find its top eigenvector faster than forming it does from this size, if they are few.
_LONG_MODE = 400
# They are few enough if the signal's eigenvalue passes the noise's edge by this over the size, as a share of the edge.
# (Measured: a longer mode can afford more products, and so a narrower gap.)
_CLEAR_SIGNAL = 700
# Enough to tell on which side of that it lies.
_ROUGH_TOLERANCE = 0.01
# Each product needs a pole for every factor of 1.4 in theta * S, so past this size they stop paying.
_LARGEST_IMPLICIT = 1e6
# The error allowed in those products and in the eigenvector's residual, where the precision can attain it.
_TOLERANCE = 1e-10
# The Gauss rule that replaces the poles beyond the spectrum meets the tolerance with this many.
_FAR_POLES = 6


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


def products_pay(gram: Array, fibres: int) -> bool:
    """Whether to leave the mean implicit, given the Gram matrix of all the fibres. Only the speed depends on it."""
    if (size := len(gram)) < _LONG_MODE:
        return False
    # Correlations, like the truncated mean, are little moved by outliers.
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    top, _ = _lanczos_pair(lambda vector: gram @ (vector / lengths) / lengths - vector, size, _ROUGH_TOLERANCE)
    return bool(top[0] > (1 + _CLEAR_SIGNAL / size) * (noise_edge(size, fibres, 0) ** 2 / fibres - 1))


def truncated_vector(sums: Array, theta: float, dtype: Any, implicit: bool) -> Array:
    """Return the top eigenvector of `truncated_mean`, by products with it if `implicit`."""
    if not (implicit and _few_poles(sums, theta)):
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
        terms.append(_ImplicitMeans(others, dtype).total(theta))
    return _top_vector(lambda vector: np.sum([term(vector) for term in terms], axis=0), size, dtype)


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
    shrunk = _shrunk(values, theta)
    if len(values) < _LONG_MODE:
        return (vectors * shrunk.astype(vectors.dtype)) @ vectors.T
    # Shifted to be positive, it is a Gram matrix, which takes half the work of a general product.
    root = vectors * np.sqrt(shrunk - (least := shrunk.min())).astype(vectors.dtype)
    matrix = root @ root.T
    matrix.flat[:: len(matrix) + 1] += least
    return matrix


def _shrunk(values: Array, theta: float) -> Array:
    return np.arcsinh(theta * values.astype(np.float64)) / theta


def _few_poles(sums: Array, theta: float) -> bool:
    return bool(theta * np.linalg.norm(sums) <= _LARGEST_IMPLICIT)


def _tolerance(dtype: Any) -> float:
    return max(_TOLERANCE, float(np.finfo(dtype).eps))


def _top_vector(times: Product, size: int, dtype: Any) -> Array:
    return _lanczos_pair(times, size, _tolerance(dtype))[1][:, 0]


def _partial_fractions(theta: float, radius: float, tolerance: float) -> tuple[Array, Array]:
    """Poles and weights with ``asinh(theta * x) / theta = sum(weight * x / (1 + (x / pole)**2))`` up to `radius`.

    They are the trapezoid rule for ``asinh(x) = 2 / pi * integral(s sinh(s) x / (x**2 + cosh(s)**2), s > 0)``.
    """
    # The integrand is analytic within pi / 2 of the real line, so the error is about 4 pi**2 / step times
    # exp(-pi**2 / step). It decays like exp(-s) once cosh(s) passes x.
    folds = -math.log(tolerance)
    step, edge = math.pi**2 / (folds + math.log(4 * folds)), math.acosh(max(theta * radius, 1))
    nodes = np.arange(step, edge + 2 * folds, step)
    poles, weights = np.cosh(nodes), 2 / math.pi * step * nodes * np.tanh(nodes) / np.cosh(nodes)
    far = nodes > edge
    # The far terms are smooth in 1 / pole**2, so a Gauss rule in that variable sums them.
    points, roots = (poles[far][0] / poles[far]) ** 2, np.sqrt(weights[far])
    basis = np.linalg.qr(roots[:, None] * np.vander(points, _FAR_POLES, increasing=True))[0]
    points, vectors = np.linalg.eigh(basis.T * points @ basis)
    poles = np.append(poles[~far], poles[far][0] / np.sqrt(points))
    return poles / theta, np.append(weights[~far], (roots @ basis @ vectors) ** 2)


class _FormedMeans:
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


class _ImplicitMeans:
    """The same means, known only by their products with vectors."""

    def __init__(self, sums: Sequence[Array] | Array, dtype: Any) -> None:
        self._reduced, self._size, self._dtype = Tridiagonals(sums, dtype), len(sums[0]), dtype
        self.radii = self._reduced.radii
        self._witness: Array | None = None

    def _fractions(self, theta: float) -> tuple[Array, Array]:
        return _partial_fractions(theta, self.radii.max(), _tolerance(self._dtype))

    def total(self, theta: float) -> Product:
        """The product with the mean at `theta`, times the number of matrices."""
        return self._reduced.rational(*self._fractions(theta))

    def within(self, first: float, second: float, limit: float) -> bool:
        (poles, weights), (other_poles, other_weights) = self._fractions(first), self._fractions(second)
        gap = self._reduced.rational(
            np.append(poles, other_poles), np.append(weights, -other_weights) / len(self.radii)
        )
        # The direction in which the last two means differed most usually parts these two as well.
        if self._witness is not None and np.linalg.norm(gap(self._witness)) > limit:
            return False
        # An eigenvalue's error is the square of the residual.
        squares, vectors = _lanczos_pair(lambda v: gap(gap(v)), self._size, math.sqrt(_tolerance(self._dtype)))
        self._witness = vectors[:, 0]
        return bool(squares[0] <= limit**2)

    def top_vector(self, theta: float) -> Array:
        return _top_vector(self.total(theta), self._size, self._dtype)


@dataclass(frozen=True)
class Scales:
    """What theta depends on besides the weight: the mode's size, the groups, the entries and the noise level."""

    size: int
    groups: int
    entries: int
    sigma: float

    def variance(self, weight: float) -> float:
        """The paper's lambda**4 / n + d**p, for any shape and noise level."""
        return weight**4 / self.groups + self.sigma**4 * self.entries

    def theta(self, weight: float) -> float:
        """The choice of Theorem 4.1."""
        return math.sqrt(8 * math.log(self.size) / self.variance(weight))

    def deviation(self, weight: float) -> float:
        """How far two truncated means may lie apart by chance. The paper prints ``variance / (12 n)`` here."""
        return 2 * math.sqrt(8 * math.log(self.size) * self.variance(weight)) / self.groups

    def levels(self, ceiling: float) -> list[float]:
        """Weights that double from where the signal starts to matter to theta, up to twice `ceiling`."""
        floor = self.sigma * self.entries**0.25
        return [floor * 2**step for step in range(max(math.floor(math.log2(2 * ceiling / floor)), 0) + 1)]


def lepski(sums: Array, scales: Scales, ceiling: float, allowance: Callable[[float], float]) -> tuple[float, Array]:
    """Return the lowest level whose mean is within `allowance` of those of all higher levels, and that mean."""
    means = _FormedMeans(sums)
    level = _lowest_level(means, scales, ceiling, allowance)
    return level, means.at(scales.theta(level))


def lepski_vector(sums: Array, scales: Scales, ceiling: float, dtype: Any, implicit: bool) -> Array:
    """Return the top eigenvector of the mean that `lepski` chooses with the allowance `scales.deviation`."""
    implicit = implicit and _few_poles(sums, scales.theta(0))
    means = _ImplicitMeans(sums, dtype) if implicit else _FormedMeans(sums)
    return means.top_vector(scales.theta(_lowest_level(means, scales, ceiling, scales.deviation)))


def _lowest_level(
    means: _FormedMeans | _ImplicitMeans, scales: Scales, ceiling: float, allowance: Callable[[float], float]
) -> float:
    levels = scales.levels(ceiling)
    thetas, limits = [scales.theta(level) for level in levels], np.array([allowance(level) for level in levels])
    # Two truncations differ most at the largest eigenvalue, so these bound the gaps and spare most comparisons.
    reaches = np.array([_shrunk(means.radii, theta).mean() for theta in thetas])

    def agrees(low: int) -> bool:
        excess = reaches - reaches[low] - limits
        doubtful = [high for high in np.argsort(-excess) if high > low and excess[high] > 0]
        return all(means.within(thetas[low], thetas[high], limits[high]) for high in doubtful)

    return next(level for low, level in enumerate(levels) if agrees(low))
