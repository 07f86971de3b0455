"""Score matching: the piecewise linear psi that minimises the mean of ``psi**2 - 2 psi'`` over a sample."""

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.noise.tail import quantiles

_INTERVAL_COUNTS = (2, 4, 8, 16, 32, 64)
_CAUTION = 3  # Twice the optimism would be unbiased; the rest allows for its scatter.
_APART = 15  # Independent points between any two knots, and beyond the last.
_HOLE = 0.25  # A symmetric sample has a hole if hardly any of it is below this share of its median size.
_REACH = 8  # In interquartile ranges from the median. Further out, psi is flat.


def match_score(sample: Array, *, symmetric: bool, blind_to_scale: bool) -> tuple[Array, Array, float, float]:
    """Return the knots, psi there, its mean slope, and the variance of psi over that slope.

    The number of knots is chosen by Takeuchi's information criterion. A psi that is `blind_to_scale` has
    ``mean(r psi'(r)) = 0``, so that stretching the noise does not shift it.
    """
    ordered = np.sort(np.abs(sample) if symmetric else sample)
    ordered = np.concatenate([-ordered[::-1], ordered]) if symmetric else ordered
    sums, fits = _Sums(ordered), []
    for count in (count for count in _INTERVAL_COUNTS if count == 2 or len(sample) >= 200 * count):
        moments = _Moments(sums, knots := _knots(ordered, count, symmetric))
        heights = moments.solve(blind_to_scale)
        heights = (heights - heights[::-1]) / 2 if symmetric else heights  # Points on the knots fall to one side.
        information = moments.information(heights)
        optimism = min(moments.optimism(), information / 4) if count == 2 else moments.optimism()
        fits.append((information - _CAUTION * optimism, information, optimism, knots, heights))
    _, information, optimism, knots, heights = max(fits, key=lambda fit: fit[0])
    return knots, heights, information - optimism, information / (information - optimism) ** 2


def _knots(ordered: Array, intervals: int, symmetric: bool) -> Array:
    """Quantiles that crowd toward both ends, and toward the edges of a hole about 0, where the score is steepest."""
    if symmetric and intervals > 2:
        sizes = ordered[len(ordered) // 2 :]
        if sizes[_APART] > _HOLE * sizes[len(sizes) // 2]:
            half = _knots(sizes, intervals // 2, False)
            return np.append(-half[::-1], half)
    step = min(_APART * (1 + symmetric) / len(ordered), 0.1)
    rising = np.sin(np.linspace(0, np.pi / 2, intervals + 1)) ** 2.5
    levels = step * np.arange(1, intervals + 2) + (1 - step * (intervals + 2)) * rising / (rising + rising[::-1])
    low, middle, high = quantiles(ordered, [0.25, 0.5, 0.75])
    knots = np.clip(quantiles(ordered, levels), *(middle + _REACH * (high - low) * np.array([-1, 1])))
    return np.unique((knots - knots[::-1]) / 2 if symmetric else knots)


class _Sums:
    """Running sums of the powers of an ordered sample, from its middle outward so that its tails cost no digits."""

    def __init__(self, ordered: Array) -> None:
        self.ordered, middle = ordered, len(ordered) // 2
        self.origin = ordered[middle]
        self._running = running = np.zeros((2, len(ordered) + 1))
        running[0, :middle], running[0, middle + 1 :] = np.split(ordered - self.origin, [middle])
        np.square(running[0], out=running[1])
        running[:, :middle] *= -1
        for outward in (*running[:, middle::-1], *running[:, middle:]):
            np.cumsum(outward, out=outward)

    def between(self, knots: Array) -> tuple[Array, Array, Array]:
        """Where the knots fall, and for each interval the sums of the distances from its start and of their squares."""
        edges, starts = np.searchsorted(self.ordered, knots), knots[:-1] - self.origin
        counts, (first, second) = np.diff(edges), np.diff(self._running[:, edges])
        return edges, first - counts * starts, second - 2 * starts * first + counts * starts**2


class _Moments:
    """For the hat functions on `knots`: the sample means of their products, their derivatives, and x times those."""

    def __init__(self, sums: _Sums, knots: Array) -> None:
        (edges, first, second), size = sums.between(knots), len(sums.ordered)
        counts, widths = np.diff(edges), np.diff(knots)
        first, second = first / widths, second / widths**2
        diagonal = np.append(counts - 2 * first + second, size - edges[-1]) + np.append(edges[0], second)
        self._products = (np.diag(diagonal) + np.diag(first - second, 1) + np.diag(first - second, -1)) / size
        self._products += 1e-12 * np.eye(len(knots))
        self._shares, self._widths, self._size = counts / size, widths, size
        self._derivatives, self._stretches = (
            -np.diff(totals, prepend=0, append=0) / size
            for totals in (counts / widths, counts * knots[:-1] / widths + first)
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
