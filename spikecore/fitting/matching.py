"""Score matching: the piecewise linear psi that minimises the mean of ``psi**2 - 2 psi'`` over a sample."""

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.tail import quantiles

_INTERVAL_COUNTS = (2, 4, 8, 16, 32, 64)
_CAUTION = 3  # Twice the optimism would be unbiased; the rest allows for its scatter.
_REACH = 8  # In interquartile ranges from the median. Further out, psi is flat.


def match_score(sample: Array, *, symmetric: bool, blind_to_scale: bool) -> tuple[Array, Array, float, float]:
    """Return the knots, psi there, its mean slope, and the variance of psi over that slope.

    The number of knots is chosen by Takeuchi's information criterion. A psi that is `blind_to_scale` has
    ``mean(r psi'(r)) = 0``, so that stretching the noise does not shift it.
    """
    ordered = np.sort(np.abs(sample) if symmetric else sample)
    ordered = np.concatenate([-ordered[::-1], ordered]) if symmetric else ordered
    fits = []
    for count in (count for count in _INTERVAL_COUNTS if count == 2 or len(sample) >= 200 * count):
        moments = _Moments(ordered, knots := _knots(ordered, count, symmetric))
        heights = moments.solve(blind_to_scale)
        heights = (heights - heights[::-1]) / 2 if symmetric else heights  # Points on the knots fall to one side.
        information = moments.information(heights)
        optimism = min(moments.optimism(), information / 4) if count == 2 else moments.optimism()
        fits.append((information - _CAUTION * optimism, information, optimism, knots, heights))
    _, information, optimism, knots, heights = max(fits, key=lambda fit: fit[0])
    return knots, heights, information - optimism, information / (information - optimism) ** 2


def _knots(ordered: Array, intervals: int, symmetric: bool) -> Array:
    """Quantiles that crowd toward both ends, with at least 15 independent points between and beyond them."""
    step = min(15 * (1 + symmetric) / len(ordered), 0.1)
    rising = np.sin(np.linspace(0, np.pi / 2, intervals + 1)) ** 2.5
    levels = step * np.arange(1, intervals + 2) + (1 - step * (intervals + 2)) * rising / (rising + rising[::-1])
    low, middle, high = quantiles(ordered, [0.25, 0.5, 0.75])
    knots = np.clip(quantiles(ordered, levels), *(middle + _REACH * (high - low) * np.array([-1, 1])))
    return np.unique((knots - knots[::-1]) / 2 if symmetric else knots)


class _Moments:
    """For the hat functions on `knots`: the sample means of their products, their derivatives, and x times those."""

    def __init__(self, ordered: Array, knots: Array) -> None:
        edges, size = np.searchsorted(ordered, knots), len(ordered)
        counts, widths = np.diff(edges), np.diff(knots)
        offsets = ordered[edges[0] : edges[-1]] - np.repeat(knots[:-1], counts)
        # `reduceat` does not give 0 for an empty interval.
        starts = edges[:-1] - edges[0]
        first, second = (np.add.reduceat(np.append(offsets**k, 0), starts) * (counts > 0) / widths**k for k in (1, 2))
        diagonal = np.append(counts - 2 * first + second, size - edges[-1]) + np.append(edges[0], second)
        self._products = (np.diag(diagonal) + np.diag(first - second, 1) + np.diag(first - second, -1)) / size
        self._products += 1e-12 * np.eye(len(knots))
        self._shares, self._widths, self._size = counts / size, widths, size
        self._derivatives, self._stretches = (
            -np.diff(sums, prepend=0, append=0) / size
            for sums in (counts / widths, counts * knots[:-1] / widths + first)
        )

    def solve(self, blind_to_scale: bool) -> Array:
        heights = np.linalg.solve(self._products, self._derivatives)
        if not blind_to_scale:
            return heights
        correction = np.linalg.solve(self._products, self._stretches)
        return heights - correction * (self._stretches @ heights) / (self._stretches @ correction)

    def information(self, heights: Array) -> float:
        """The mean of psi', which at the solution is also that of ``psi**2``."""
        return max(float(self._derivatives @ heights), 1e-12)

    def optimism(self) -> float:
        """By how much the sample is expected to overstate the mean of psi'."""
        inverse = np.linalg.inv(self._products)
        steps = inverse.diagonal()[1:] + inverse.diagonal()[:-1] - 2 * inverse.diagonal(1)
        return float(steps @ (self._shares / self._widths**2)) / self._size
