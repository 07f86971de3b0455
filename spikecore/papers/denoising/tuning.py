"""Choose the noise level, the ranks and the penalty from the data alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikecore.core.options import Array


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The singular values of an unfolding, largest first, and the length of its longer side."""

    values: Array
    length: int

    def edge(self, removed: int, margin: float) -> float:
        """The top singular value of unit noise beside `removed` signals, plus `margin` Tracy-Widom units."""
        short, long = math.sqrt(len(self.values) - removed), math.sqrt(self.length - removed)
        return short + long + margin * (1 / short + 1 / long) ** (1 / 3) / 2

    def count_above(self, sigma: float, margin: float) -> int:
        below = (r for r, value in enumerate(self.values) if value <= sigma * self.edge(r, margin))
        return next(below, len(self.values))

    def noise(self) -> tuple[int, float]:
        """Peel off values until the rest look like noise; return its degrees of freedom and its level."""
        steps = np.arange(len(self.values))
        freedoms = (len(self.values) - steps) * (self.length - steps)
        sigmas = np.sqrt(np.cumsum(self.values[::-1] ** 2)[::-1] / freedoms)
        removed = 0
        while removed < len(self.values) - 1:
            # Judge each value by the smaller ones, generously if they are few.
            ceiling = sigmas[removed + 1] * self.edge(removed, 1) * (1 + 2 / math.sqrt(freedoms[removed + 1]))
            if self.values[removed] <= max(ceiling, 1e-7 * self.values[0]):
                break
            removed += 1
        return int(freedoms[removed]), float(sigmas[removed])


def noise_level(spectra: Sequence[Spectrum]) -> float:
    """The estimate of the mode that has the most left over once its signal is removed."""
    usable = [spectrum.noise() for spectrum in spectra if len(spectrum.values) > 1]
    if not usable:
        raise ValueError("Y has only one mode longer than 1, so its noise level cannot be estimated; give sigma")
    # A mode that is all signal overstates the noise, so it gives way to any mode that is clearly lower.
    lowest = min(sigma * (1 + 3 / math.sqrt(freedom)) for freedom, sigma in usable)
    return max((freedom, sigma) for freedom, sigma in usable if sigma <= lowest)[1]


def has_signal(spectra: Sequence[Spectrum], sigma: float) -> bool:
    return any(spectrum.count_above(sigma, margin=2) for spectrum in spectra)


def choose_ranks(spectra: Sequence[Spectrum], sigma: float) -> tuple[int, ...]:
    """In each mode, the number of singular values that stand above the noise's edge.

    A component that one mode shows is lost to every subspace that leaves it out, so the other modes keep it
    even if they only hint at it.
    """
    most = max(spectrum.count_above(sigma, margin=1.5) for spectrum in spectra)
    return tuple(max(min(spectrum.count_above(sigma, margin=-2), most), 1) for spectrum in spectra)


def suggested_penalty(shape: Sequence[int], ranks: Sequence[int], sigma: float) -> float:
    """The poster's bound on the noise's dual norm."""
    widest = max(math.sqrt(size) + math.sqrt(math.prod(ranks) / rank) for size, rank in zip(shape, ranks, strict=True))
    return sigma * (widest + math.sqrt(2 * math.log(len(shape))))


def least_risk_threshold(spectra: Sequence[Spectrum], sigma: float) -> float:
    """The threshold that minimises Stein's unbiased risk estimate, summed over shrinking each unfolding alone."""
    top = max(spectrum.edge(0, 0) for spectrum in spectra)
    grid = top * np.linspace(0.02, 1.1, 109)
    risk = sum(_stein_risk(spectrum.values / sigma, spectrum.length, grid) for spectrum in spectra)
    return sigma * float(grid[np.argmin(risk)])


def _stein_risk(values: Array, length: int, grid: Array) -> Array:
    values = values.clip(min=1e-9)
    risks = []
    for threshold in grid:
        kept = values > threshold
        big, small, shrunk = values[kept], values[~kept], values[kept] - threshold
        # The divergence of the shrinkage, with pairs of kept values summed in a form that is safe for ties.
        across = 2 * np.sum((big * shrunk)[:, None] / (big[:, None] ** 2 - small**2))
        among = 1 - threshold / (big[:, None] + big)
        divergence = len(big) + (length - len(values)) * np.sum(shrunk / big) + across + among.sum() - among.trace()
        risks.append(np.sum(np.minimum(values, threshold) ** 2) + 2 * divergence)
    return np.array(risks)
