"""The upper bound on the norm of a random-sign tensor that docs/errata.md proves, evaluated at any size."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from spikecore.core.options import Array
from spikecore.noise import Pareto

_LAYER_RATIO = 1.5


def sign_bound(slice_sums: Sequence[float], delta: float) -> float:
    """Inequality (*). ``slice_sums[a]`` adds up, over the sets of `a` modes, the largest sum of squares along them."""
    order, logs = len(slice_sums) - 1, np.log(slice_sums)

    def log_square(log_beta: float) -> float:
        divergence = order * math.exp(log_beta) + 2 * math.log(1 / delta)
        return math.log(divergence) + float(special.logsumexp(logs - log_beta * np.arange(order + 1)))

    # Every beta gives a valid bound, so an inexact minimum costs nothing but tightness.
    return math.exp(
        optimize.minimize_scalar(log_square, bounds=(-5, logs[-1] - logs[0] + 10), method="bounded").fun / 2
    )


def dense_bound(tensor: Array, delta: float = 0.01) -> float:
    """A bound on the norm, from the magnitudes alone, that fails for a fraction `delta` of random signs."""
    squares, modes = np.square(tensor, dtype=np.float64), range(tensor.ndim)
    sums = [sum(squares.sum(axis=A).max() for A in itertools.combinations(modes, a)) for a in range(tensor.ndim + 1)]
    return sign_bound(sums, delta)


def median_largest_entry(d: float | Array, alpha: float, p: int) -> Array:
    """The median of the largest of ``d**p`` Pareto magnitudes."""
    return Pareto(alpha).floor * (-np.expm1(math.log(0.5) / np.asarray(d, float) ** p)) ** (-1 / alpha)


def pareto_bound(d: float, alpha: float, p: int, delta: float = 0.01) -> float:
    """A level U that the norm of Pareto noise stays below with probability at least ``1/2 - delta``.

    The few largest entries share no index, so their norm is the largest entry, for which we put its median. The
    rest is cut into layers by magnitude, and each is bounded by (*) with Chernoff's bound on its counts.
    """
    floor, log_d = Pareto(alpha).floor, math.log(d)
    # With this many expected, two of the top entries share an index with probability at most delta / 3.
    top_count = math.sqrt(2 * d * delta / (3 * p))
    layers = max(math.ceil((p * log_d - math.log(top_count)) / alpha / math.log(_LAYER_RATIO)), 1)
    total, share = float(median_largest_entry(d, alpha, p)), delta / (3 * layers)
    for layer in range(layers):
        log_density = -alpha * layer * math.log(_LAYER_RATIO)
        counts = [1.0] + [
            math.comb(p, a) * _count_bound(log_density + a * log_d, (p - a) * log_d + math.log(2**p / share))
            for a in range(1, p + 1)
        ]
        total += floor * _LAYER_RATIO ** (layer + 1) * sign_bound(counts, share)
    return total


def _count_bound(log_mean: float, surprise: float) -> float:
    """A count that a binomial variable of that mean passes with probability at most ``exp(-surprise)``."""
    if (mean := math.exp(log_mean)) > surprise:
        return mean + math.sqrt(2 * mean * surprise) + 2 * surprise / 3
    return mean * math.exp(1 + special.lambertw((surprise / mean - 1) / math.e).real)


def growth_exponent(alpha: float, p: int) -> float:
    """The slope of `pareto_bound` against d on log-log axes, from 1e40 to 1e48."""
    return math.log10(pareto_bound(1e48, alpha, p) / pareto_bound(1e40, alpha, p)) / 8
