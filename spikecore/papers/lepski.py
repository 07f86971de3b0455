"""The choice of Catoni's parameter theta: from a guess at the weight, or by Lepski's rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikecore.core.options import Array
from spikecore.papers.catoni import FormedMeans, shrunk
from spikecore.papers.implicit import ImplicitMeans, few_poles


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
    means = FormedMeans(sums)
    level = _lowest_level(means, scales, ceiling, allowance)
    return level, means.at(scales.theta(level))


def lepski_vector(sums: Array, scales: Scales, ceiling: float, dtype: Any, implicit: bool) -> Array:
    """Return the top eigenvector of the mean that `lepski` chooses with the allowance `scales.deviation`."""
    implicit = implicit and few_poles(sums, scales.theta(0))
    means = ImplicitMeans(sums, dtype) if implicit else FormedMeans(sums)
    return means.top_vector(scales.theta(_lowest_level(means, scales, ceiling, scales.deviation)))


def _lowest_level(
    means: FormedMeans | ImplicitMeans, scales: Scales, ceiling: float, allowance: Callable[[float], float]
) -> float:
    levels = scales.levels(ceiling)
    thetas, limits = [scales.theta(level) for level in levels], np.array([allowance(level) for level in levels])
    # Two truncations differ most at the largest eigenvalue, so these bound the gaps and spare most comparisons.
    reaches = np.array([shrunk(means.radii, theta).mean() for theta in thetas])

    def agrees(low: int) -> bool:
        excess = reaches - reaches[low] - limits
        doubtful = [high for high in np.argsort(-excess) if high > low and excess[high] > 0]
        return all(means.within(thetas[low], thetas[high], limits[high]) for high in doubtful)

    return next(level for low, level in enumerate(levels) if agrees(low))
