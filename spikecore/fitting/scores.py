"""Bounded functions of the residuals, each tuned to a sample of them: Huber's, a gentle one, and a learned one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from spikecore.fitting.observed import Data
from spikecore.fitting.tail import Tail, quantiles
from spikecore.options import Array

_REACH = 4
_CELLS = 2**15
_KNOT_COUNTS = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True, eq=False)
class Score(ABC):
    """A function psi. `slope` is the mean of its derivative, and `variance` that of ``psi / slope``."""

    slope: float
    variance: float

    @abstractmethod
    def apply(self, residuals: Array, fitted: Array | float) -> tuple[Array, Array | None]:
        """Return psi, and the weights for reweighted least squares if it has any. Overwrites `residuals`."""


@dataclass(frozen=True, eq=False)
class Reweighting(Score, ABC):
    """A score that is ``weight * (residual - centre)``."""

    centre: float
    mean_weight: float
    tail: Tail

    @abstractmethod
    def apply(self, residuals: Array, fitted: Array | float) -> tuple[Array, Array]: ...

    def weights(self, residuals: Array, fitted: Array) -> Array:
        return self.apply(residuals.copy(), fitted)[1]


@dataclass(frozen=True, eq=False)
class Huber(Reweighting):
    """Clips at one interquartile range from the middle of the residuals: 1.35 standard deviations, if Gaussian."""

    level: float

    @classmethod
    def tuned(cls, residuals: Array, floor: float, typical: float) -> "Huber":
        ordered = np.sort(residuals)
        low, high = quantiles(ordered, [0.25, 0.75])
        centre, level = (low + high) / 2, max(high - low, floor)
        weights = level / np.abs(ordered - centre).clip(min=level)
        slope = float(np.mean(weights == 1))
        variance = float(ordered.clip(centre - level, centre + level).var()) / slope**2
        return cls(slope, variance, centre, float(weights.mean()), Tail.of(ordered, typical), level)

    def apply(self, residuals: Array, fitted: Array | float) -> tuple[Array, Array]:
        residuals -= self.centre
        weights = _clipping_weights(np.abs(residuals), self.level)
        residuals *= weights
        return residuals, weights


@dataclass(frozen=True, eq=False)
class Gentle(Reweighting):
    """Least squares, but clipped far outside the bulk, and fading to nothing where the gross errors begin.

    With `relative`, both limits grow with the fitted value, since real data scatter more where they are large.
    """

    relative: bool

    @classmethod
    def tuned(cls, residuals: Array, fitted: Array | float, tail: Tail, *, relative: bool = True) -> "Gentle":
        psi, weights = cls(1.0, 1.0, 0.0, 1.0, tail, relative).apply(residuals.copy(), fitted)
        mean_weight = float(weights.mean())
        return cls(mean_weight, float(psi.var()) / mean_weight**2, 0.0, mean_weight, tail, relative)

    def apply(self, residuals: Array, fitted: Array | float) -> tuple[Array, Array]:
        allowance = np.abs(fitted) if self.relative else 0.0
        magnitudes = np.abs(residuals)
        fading = magnitudes / (self.tail.gross + allowance)
        fading.clip(0.1, 10, out=fading)  # Beyond these the power below is only slow.
        for _ in range(3):
            fading *= fading
        fading += 1
        weights = _clipping_weights(magnitudes, _REACH * (self.tail.bulk + allowance))
        weights /= fading
        residuals *= weights
        return residuals, weights


def _clipping_weights(magnitudes: Array, level: Array | float) -> Array:
    magnitudes.clip(level, np.inf, out=magnitudes)
    return np.divide(level, magnitudes, out=magnitudes)


@dataclass(frozen=True, eq=False)
class Learned(Score):
    """The piecewise linear psi of least asymptotic variance on the sample, which estimates ``-f' / f``."""

    start: float
    cell: float
    table: Array

    @classmethod
    def tuned(cls, residuals: Array, data: Data, blur: float) -> "Learned":
        """`blur` is the size of the error in the residuals: psi must not chase anything finer."""
        low, high = quantiles(np.sort(residuals[:: len(residuals) // 4096 + 1]), [0.25, 0.75])
        width = max(high - low, 4 * blur)
        blur = max(blur / width, 1e-3)
        noisy = (residuals - low) / width + blur * data.entries.jitter
        noisy = noisy.clip(-8.5, 9.5)
        training, held_out, both = np.sort(noisy[::2]), np.sort(noisy[1::2]), np.sort(noisy)
        best, least = _KNOT_COUNTS[0], math.inf
        for count in (count for count in _KNOT_COUNTS if len(training) >= 100 * count):
            knots = _knots(training, count)
            slope, variance = _merit(_moments(held_out, knots), _solve(_moments(training, knots)))
            if slope > 0 and variance < 0.995 * least:
                best, least = count, variance
        knots = _knots(both, best)
        heights = _solve(moments := _moments(both, knots))
        slope, variance = _merit(moments, heights)
        cell = (knots[-1] - knots[0]) / (_CELLS - 1)
        table = np.interp(knots[0] + cell * np.arange(_CELLS), knots, heights * width).astype(data.precision)
        if variance < 16 * blur**2:  # The noise has atoms, and the fit is as exact as the table's cells allow.
            variance = max(variance, cell**2 * data.count / data.parameters)
        return cls(slope, variance * width**2, low + width * (knots[0] - cell / 2), width * cell, table)

    def apply(self, residuals: Array, fitted: Array | float) -> tuple[Array, None]:
        residuals -= self.start
        residuals *= 1 / self.cell
        residuals.clip(0, _CELLS - 1, out=residuals)
        return self.table.take(residuals.astype(np.intp), mode="clip"), None


def _knots(ordered: Array, intervals: int) -> Array:
    """Quantiles that crowd toward both ends, with 15 points beyond the outer ones."""
    edge = min(15 / len(ordered), 0.1)
    rising = np.sin(np.linspace(0, np.pi / 2, intervals + 1)) ** 2.5
    levels = edge + (1 - 2 * edge) * rising / (rising + rising[::-1])
    return np.unique(np.clip(quantiles(ordered, levels), -8, 9))


def _moments(ordered: Array, knots: Array) -> tuple[Array, Array]:
    """For the hat functions on `knots`, flat beyond the ends: their mean products, and their mean derivatives."""
    edges = np.searchsorted(ordered, knots)
    counts, widths = np.diff(edges), np.diff(knots)
    offsets = ordered[edges[0] : edges[-1]] - np.repeat(knots[:-1], counts)
    # Each knot is a sample point, so no interval is empty in the sample that chose them; in another it may be.
    starts = edges[:-1] - edges[0]
    first, second = (np.add.reduceat(np.append(offsets**k, 0), starts) * (counts > 0) / widths**k for k in (1, 2))
    diagonal = np.append(counts - 2 * first + second, len(ordered) - edges[-1]) + np.append(edges[0], second)
    products = np.diag(diagonal) + np.diag(first - second, 1) + np.diag(first - second, -1)
    derivatives = np.append(0, counts / widths) - np.append(counts / widths, 0)
    return products / len(ordered), derivatives / len(ordered)


def _solve(moments: tuple[Array, Array]) -> Array:
    """Score matching: minimise the mean of ``psi**2 - 2 psi'``."""
    products, derivatives = moments
    return np.linalg.solve(products + 1e-12 * np.eye(len(products)), derivatives)


def _merit(moments: tuple[Array, Array], heights: Array) -> tuple[float, float]:
    products, derivatives = moments
    slope = float(derivatives @ heights)
    return slope, float(heights @ products @ heights) / slope**2 if slope else math.inf
