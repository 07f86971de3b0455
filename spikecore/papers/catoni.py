"""Catoni's truncated mean of symmetric matrices, and the choice of its parameter theta."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy

from spikecore.core.options import Array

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
        if (change := _small_change(matrix, theta, np.dtype(dtype))) is not None:
            total += matrix
            total += change
        elif dtype == np.float32:  # NumPy would solve it in float64.
            values, vectors = scipy.linalg.eigh(matrix.astype(dtype), driver="evd", check_finite=False)
            total += _from_spectrum(values, vectors, theta)
        else:
            total += _from_spectrum(*np.linalg.eigh(matrix), theta)
    return total / len(sums)


def _small_change(matrix: Array, theta: float, dtype: np.dtype[Any]) -> Array | None:
    """``asinh(theta * S) / theta - S`` by a few matrix products, or None if its series would be long.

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
    series = _SERIES[terms - 1] * square
    for coefficient in reversed(_SERIES[1 : terms - 1]):
        series = coefficient * square + series @ square
    change = rest @ series
    change += np.outer((math.asinh(value) - value) * vector, vector)
    return np.multiply(change, 1 / theta, dtype=np.float64)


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
    return (vectors * _shrunk(values, theta).astype(vectors.dtype)) @ vectors.T


def _shrunk(values: Array, theta: float) -> Array:
    return np.arcsinh(theta * values.astype(np.float64)) / theta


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
    spectra = [np.linalg.eigh(matrix) for matrix in sums]
    eigenvalues = np.array([values for values, _ in spectra])

    @cache
    def mean_at(level: float) -> Array:
        total = sum((_from_spectrum(*spectrum, scales.theta(level)) for spectrum in spectra), np.zeros(sums.shape[1:]))
        return total / len(sums)

    def agree(low: float, high: float) -> bool:
        # The eigenvalues alone bound the gap, which spares forming most of the means.
        changes = _shrunk(eigenvalues, scales.theta(low)) - _shrunk(eigenvalues, scales.theta(high))
        if np.abs(changes).max(axis=1).mean() <= (limit := allowance(high)):
            return True
        gap = mean_at(low) - mean_at(high)
        return bool(np.linalg.norm(gap) <= limit or np.abs(np.linalg.eigvalsh(gap)).max() <= limit)

    levels = scales.levels(ceiling)
    chosen = next(low for low in levels if all(agree(low, high) for high in levels if high > low))
    return chosen, mean_at(chosen)
