"""Bounded functions of the residuals, each tuned to a sample of them: Huber's, a gentle one, and a learned one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.matching import match_score
from spikecore.fitting.observed import Data
from spikecore.fitting.tail import Tail, quantiles

_REACH = 4
_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class Score(ABC):
    """A function psi. `slope` is the mean of its derivative, and `variance` that of ``psi / slope``.

    A score that is `blind_to_scale` has ``mean(r * psi'(r)) = 0``, so that stretching the noise does not shift it.
    """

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
    def tuned(cls, residuals: Array, floor: float, typical: float, *, blind_to_scale: bool = False) -> "Huber":
        ordered = np.sort(residuals)
        low, high = quantiles(ordered, [0.25, 0.75])
        centre, level = (low + high) / 2, max(high - low, floor)
        if blind_to_scale:
            centre = _balanced_centre(ordered, level)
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


def _balanced_centre(ordered: Array, level: float) -> float:
    """The centre of the window of half-width `level` in which the residuals' mean is nearest zero."""
    centres = np.array(quantiles(ordered, np.linspace(0.1, 0.9, 801)))
    totals = np.append(0, np.cumsum(ordered.clip(centres[0] - level, centres[-1] + level)))
    first, last = np.searchsorted(ordered, centres - level), np.searchsorted(ordered, centres + level, side="right")
    return float(centres[np.abs((totals[last] - totals[first]) / (last - first)).argmin()])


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
    def tuned(cls, residuals: Array, data: Data, blur: float, *, blind_to_scale: bool = False) -> "Learned":
        """`blur` is the size of the error in the residuals: psi must not chase anything finer."""
        low, high = quantiles(np.sort(residuals[:: len(residuals) // 4096 + 1]), [0.25, 0.75])
        width = max(high - low, 4 * blur)
        blur = max(blur / width, 1e-3)
        noisy = (residuals - low) / width + blur * data.entries.jitter
        knots, heights, slope, variance = match_score(noisy, -low / width if blind_to_scale else None)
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
