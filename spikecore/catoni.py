"""Catoni's truncated mean of symmetric matrices, and the choice of its parameter theta."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from spikecore.options import Array

# asinh(x) / x as a series in x**2.
_SERIES = [(-1 / 4) ** k * math.comb(2 * k, k) / (2 * k + 1) for k in range(7)]


def truncated_mean(sums: Array, theta: float, dtype: Any = np.float64) -> Array:
    """Return the mean of ``asinh(theta * S) / theta`` over the matrices S in `sums`, to the precision of `dtype`."""
    total = np.zeros(sums.shape[1:])
    for matrix in sums:
        total += _truncate(matrix, theta, np.dtype(dtype))
    return total / len(sums)


def _truncate(matrix: Array, theta: float, dtype: np.dtype[Any]) -> Array:
    # A small argument needs two or three matrix products in place of an eigendecomposition.
    if theta * np.linalg.norm(matrix) < 1:
        scaled = (theta * matrix).astype(dtype)
        square = scaled @ scaled.T
        radius = float(np.linalg.norm(square))
        terms = next((k for k in range(2, len(_SERIES)) if abs(_SERIES[k]) * radius**k < np.finfo(dtype).eps), None)
        if terms is not None:
            correction = _SERIES[terms - 1] * square
            for coefficient in reversed(_SERIES[1 : terms - 1]):
                correction = coefficient * square + correction @ square
            return matrix + matrix.astype(dtype) @ correction
    return _from_spectrum(*np.linalg.eigh(matrix), theta)


def _from_spectrum(values: Array, vectors: Array, theta: float) -> Array:
    return (vectors * (np.arcsinh(theta * values) / theta)) @ vectors.T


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

    @cache
    def mean_at(level: float) -> Array:
        total = sum((_from_spectrum(*spectrum, scales.theta(level)) for spectrum in spectra), np.zeros(sums.shape[1:]))
        return total / len(sums)

    def agree(low: float, high: float) -> bool:
        gap, limit = mean_at(low) - mean_at(high), allowance(high)
        return bool(np.linalg.norm(gap) <= limit or np.abs(np.linalg.eigvalsh(gap)).max() <= limit)

    levels = scales.levels(ceiling)
    chosen = next(low for low in levels if all(agree(low, high) for high in levels if high > low))
    return chosen, mean_at(chosen)
