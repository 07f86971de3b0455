"""Score matching: the piecewise linear psi that minimises the mean of ``psi**2 - 2 psi'`` over a sample."""

import math

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.tail import quantiles

_INTERVAL_COUNTS = (2, 4, 8, 16, 32, 64)
_REACH = 8  # In interquartile ranges from the median. Further out, psi is flat.


def match_score(sample: Array, *, symmetric: bool, blind_to_scale: bool) -> tuple[Array, Array, float, float]:
    """Return the knots, psi there, its mean slope, and the variance of psi over that slope.

    The number of knots is chosen on a held-out half. A psi that is `blind_to_scale` has ``mean(r psi'(r)) = 0``,
    so that stretching the noise does not shift it.
    """

    def ordered(values: Array) -> Array:
        values = np.sort(np.abs(values) if symmetric else values)
        return np.concatenate([-values[::-1], values]) if symmetric else values

    training, held_out, both = ordered(sample[::2]), ordered(sample[1::2]), ordered(sample)
    best, least = _INTERVAL_COUNTS[0], math.inf
    for count in (count for count in _INTERVAL_COUNTS if len(sample) >= 200 * count):
        knots = _knots(training, count, symmetric)
        heights, test = _Moments(training, knots).solve(blind_to_scale), _Moments(held_out, knots)
        slope, variance = test.merit(heights)
        # The slope of a wiggly psi is poorly known, so its variance is taken one standard error higher.
        doubt = math.sqrt(test.slope_variance(heights) / (len(sample) / 2))
        if slope > 0 and (cautious := variance * (1 + 2 * doubt / slope)) < 0.998 * least:
            best, least = count, cautious
    moments = _Moments(both, knots := _knots(both, best, symmetric))
    heights = moments.solve(blind_to_scale)
    return knots, heights, *moments.merit(heights)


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
        # `reduceat` does not give 0 for an empty interval, which held-out data may have.
        starts = edges[:-1] - edges[0]
        first, second = (np.add.reduceat(np.append(offsets**k, 0), starts) * (counts > 0) / widths**k for k in (1, 2))
        diagonal = np.append(counts - 2 * first + second, size - edges[-1]) + np.append(edges[0], second)
        self._products = (np.diag(diagonal) + np.diag(first - second, 1) + np.diag(first - second, -1)) / size
        self._shares, self._widths = counts / size, widths
        self._derivatives, self._stretches = (
            -np.diff(sums, prepend=0, append=0) / size
            for sums in (counts / widths, counts * knots[:-1] / widths + first)
        )

    def solve(self, blind_to_scale: bool) -> Array:
        products = self._products + 1e-12 * np.eye(len(self._products))
        heights = np.linalg.solve(products, self._derivatives)
        if not blind_to_scale:
            return heights
        correction = np.linalg.solve(products, self._stretches)
        return heights - correction * (self._stretches @ heights) / (self._stretches @ correction)

    def slope_variance(self, heights: Array) -> float:
        slopes = np.diff(heights) / self._widths
        return max(float(self._shares @ slopes**2 - (self._shares @ slopes) ** 2), 0.0)

    def merit(self, heights: Array) -> tuple[float, float]:
        slope = float(self._derivatives @ heights)
        return slope, float(heights @ self._products @ heights) / slope**2 if slope else math.inf
