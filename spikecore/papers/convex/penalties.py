"""Penalties for the convex problems: the poster's, and one by Stein's unbiased risk estimate."""

import math
from collections.abc import Sequence

import numpy as np

from spikecore.core.modes import singular_values
from spikecore.core.options import Array
from spikecore.core.singular import noise_edge
from spikecore.papers.convex.projections import Projections


def suggested_penalty(shape: Sequence[int], ranks: Sequence[int], sigma: float) -> float:
    """The poster's bound on the noise's dual norm."""
    widest = max(math.sqrt(size) + math.sqrt(math.prod(ranks) / rank) for size, rank in zip(shape, ranks, strict=True))
    return sigma * (widest + math.sqrt(2 * math.log(len(shape))))


def least_risk_penalty(data: Projections, sigma: float, *, overlapped: bool) -> float:
    """The threshold that minimises the risk estimate, summed over shrinking each unfolding alone."""
    spectra = [singular_values(part, mode, precise=False) / sigma for mode, part in enumerate(data.parts)]
    sides = [(len(values), part.size // len(values)) for values, part in zip(spectra, data.parts, strict=True)]
    if data.bases[0] is None and all(v[0] <= noise_edge(*side, 2) for v, side in zip(spectra, sides, strict=True)):
        return 1.001 * data.largest_singular_value()  # Pure noise gives zero.
    grid = max(noise_edge(*side, 0) for side in sides) * np.linspace(0.02, 1.1, 109)
    risk = sum(_stein_risk(values, side[1], grid) for values, side in zip(spectra, sides, strict=True))
    return sigma * float(grid[np.argmin(risk)]) / (len(spectra) if overlapped else 1)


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
