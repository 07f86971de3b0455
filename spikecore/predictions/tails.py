"""The noise as a table of magnitudes, out to entries far rarer than any sample holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from spikecore import noise as laws
from spikecore.core.options import Array
from spikecore.core.singular import Decomposition
from spikecore.core.tensor import Tensor, as_real_array

# Magnitudes are tabulated in steps of 1%, in a unit near their upper quartile.
_STEP = 0.01
_LEVELS = np.exp(np.arange(-20, 140, _STEP))
_DEPENDENT = 1.15  # Chance gives about 1.03 at the fewest residuals, and less with more.
_FEWEST_RESIDUALS = 1000
_DRAWS_OF_A_LAW = 2**21
_FEWEST_IN_A_TAIL = 50
_EXACT_TERMS = 16


def _lognormal(law: Any, level: Array) -> Array:
    up, down = (1 + sign * level * math.sqrt(math.expm1(law.sigma**2)) for sign in (1, -1))
    high, low = (np.log(side.clip(min=1e-300)) / law.sigma + law.sigma / 2 for side in (up, down))
    return scipy.special.ndtr(-high) + scipy.special.ndtr(low)


def _mixture(law: Any, level: Array) -> Array:
    atom, chance = math.sqrt((law.d - law.nu) / law.nu), law.nu / law.d
    return chance * (level < atom) + (1 - chance) * (level < 1 / atom)


# The chance that a magnitude passes each level. Any other law is known by its draws.
_SURVIVAL: dict[type, Callable[[Any, Array], Array]] = {
    laws.Gaussian: lambda law, level: 2 * scipy.special.ndtr(-level),
    laws.Pareto: lambda law, level: (law.floor / level).clip(max=1) ** law.nu,
    laws.StudentT: lambda law, level: 2 * scipy.special.stdtr(law.nu, -level * math.sqrt(law.nu / (law.nu - 2))),
    laws.Cauchy: lambda law, level: np.arctan(1 / level) * 2 / math.pi,
    laws.LogNormal: _lognormal,
    laws.Mixture: _mixture,
}


def tail_index(residuals: ArrayLike) -> float:
    """Estimate the noise's tail index: the alpha for which ``P(|E| > t)`` falls like ``t**-alpha``.

    Parameters
    ----------
    residuals : array_like
        At least 1,000 values, in any shape and unit. NaN and masked entries are left out.

    Returns
    -------
    float
        The index, below which moments are finite; inf if the tail cannot be told from an exponential or lighter one.

    Notes
    -----
    A generalised Pareto law is fitted, by maximum likelihood, to the k largest of the n magnitudes, with k near
    ``n**(2/3)``. The index is the reciprocal of its shape, whose standard error is ``(1 + 1/alpha) / sqrt(k)``. It
    describes the sample's range: a log-normal law has every moment, but looks like a power law there.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> round(tail_index(rng.standard_t(3, 10**6))), tail_index(rng.standard_normal(10**6))
    (3, inf)
    """
    values = _checked(residuals)
    shape = _far_tail(np.sort(np.abs(values - np.quantile(values, [0.25, 0.75]).mean()))[::-1]).shape
    return 1 / shape if shape else math.inf


def _checked(residuals: ArrayLike) -> Array:
    array, mask = as_real_array(np.ma.atleast_2d(residuals) if np.ndim(residuals) < 2 else residuals, "residuals")
    values = np.asarray(array, float)[~(np.isnan(array) | (False if mask is None else mask))]
    if values.size < _FEWEST_RESIDUALS:
        raise ValueError(f"{values.size:,} residuals are too few to show a tail; it takes {_FEWEST_RESIDUALS:,}")
    if not np.isfinite(values).all():
        raise ValueError("the residuals have infinite values")
    if values.min() == values.max():
        raise ValueError("the residuals are all equal, so they show no noise")
    return values


def _require_independence(residuals: Any, rng: np.random.Generator) -> None:
    """Refuse a tensor of residuals that has stronger directions than its entries have when shuffled."""
    if sum(size > 1 for size in np.shape(residuals)) < 2:
        return
    array, mask = as_real_array(residuals, "residuals")
    seen = ~(np.isnan(array) | (False if mask is None else mask))
    # Ranks have no outliers, which would make the comparison a matter of chance.
    placed, shuffled = np.zeros((2, *array.shape), np.float32)
    placed[seen] = scipy.stats.rankdata(array[seen]) / (seen.sum() + 1) - 0.5
    shuffled[seen] = rng.permutation(placed[seen])
    for mode in range(array.ndim):
        ours, chance = (Decomposition(Tensor(one), [mode], 1, rough=True).values[0] for one in (placed, shuffled))
        if ours > _DEPENDENT * chance:
            raise ValueError(
                f"the residuals are not independent: along mode {mode} their strongest direction is "
                f"{ours / chance:.1f} times that of the same entries shuffled, so a prediction would be too hopeful. "
                "For independent noise of the same law, pass residuals.ravel()"
            )


class _FarTail(NamedTuple):
    """Past the magnitude of this `rank`, a generalised Pareto law. Its `shape` is 0 unless it is clearly positive."""

    shape: float = 0.0
    scale: float = 1.0
    rank: int = 0


def _far_tail(falling: Array) -> _FarTail:
    threshold = falling[min(int(1.5 * len(falling) ** (2 / 3)), len(falling) // 8)]
    excess = falling[falling > threshold] - threshold
    if len(excess) < _FEWEST_IN_A_TAIL:
        return _FarTail()
    # For a given ratio of shape to scale, the best shape is a mean of logarithms.
    ratios = np.geomspace(1e-3, 1e2, 240) / np.median(excess)
    shapes = np.array([np.log1p(ratio * excess).mean() for ratio in ratios])
    best, rank = int(np.argmax(np.log(ratios / shapes) - shapes)), max(len(excess) // 10, _FEWEST_IN_A_TAIL)
    if shapes[best] * math.sqrt(len(excess)) < 2.5:
        return _FarTail()
    return _FarTail(float(shapes[best]), float(shapes[best] * (1 / ratios[best] + falling[rank - 1] - threshold)), rank)


def _sampled_survival(falling: Array, tail: _FarTail) -> Array:
    above = len(falling) - np.searchsorted(falling[::-1], _LEVELS, "right")
    if tail.shape:
        past = (_LEVELS - falling[tail.rank - 1]).clip(min=0)
        fitted = tail.rank * (1 + tail.shape * past / tail.scale) ** (-1 / tail.shape)
        # Gross errors are more than the fitted tail could give by chance, and then the sample stands.
        is_plausible = (above == 0) | (scipy.special.gammainc(above.clip(min=1), fitted) > 1e-3)
        above = np.maximum.accumulate(np.where((past > 0) & is_plausible, fitted, above)[::-1])[::-1]
    return above / len(falling)


@dataclass(frozen=True, eq=False)
class Squares:
    """The law of a squared magnitude: rising `values`, and the `chances` of each."""

    values: Array
    chances: Array

    @cached_property
    def _at_least(self) -> Array:
        return np.cumsum(self.chances[::-1])[::-1]

    def passed_with(self, chance: Any) -> Any:
        """The value that is passed with this chance."""
        return self.values[(np.searchsorted(-self._at_least, -chance) - 1).clip(min=0)]

    def without_top(self, chance: float) -> "Squares":
        kept = (self._at_least - chance).clip(0, self.chances)
        return Squares(self.values[kept > 0], kept[kept > 0] / kept.sum())

    @property
    def mean(self) -> float:
        return float(self.values @ self.chances)

    @cached_property
    def products(self) -> "Squares":
        """The law of a product of two. The values are evenly spaced in their logarithm."""
        chances = np.convolve(self.chances, self.chances)
        return Squares(self.values[0] ** 2 * np.exp(2 * _STEP * np.arange(len(chances))), chances)

    def sums(self, count: float, draws: int, rng: np.random.Generator) -> Array:
        """Draws of a sum of `count` values: its largest terms one by one, and the rest by their mean."""
        ranks = rarest(count, int(min(count, _EXACT_TERMS)), draws, rng)
        below = np.interp(
            -ranks[:, -1], np.append(-self._at_least, 0), np.append(0, self.values * self.chances).cumsum()
        )
        return self.passed_with(ranks).sum(axis=1) + (count - ranks.shape[1]) * below / (1 - ranks[:, -1]).clip(1e-9)

    def excess_of_sum(self, count: float, scores: Array) -> Array:
        """How far a sum of `count` bounded values lies above its mean, at these normal scores, by Chernoff's rate."""
        centred = self.values - self.mean
        if (spread := math.sqrt(self.chances @ centred**2)) <= 1e-9 * self.mean:
            return np.zeros(scores.shape)
        steps = np.geomspace(0.02 / (spread * math.sqrt(count)), 500 / np.abs(centred).max(), 150)
        tilts = np.concatenate([-steps[::-1], steps])
        exponents = (tilts[:, None] * centred).clip(max=600)
        grown = np.expm1(exponents)
        # Its first-order term is zero, and is left out so that a long sum keeps its digits.
        generating = (grown - exponents) @ self.chances
        means = grown @ (self.chances * centred) / (1 + generating)
        rates = count * (tilts * means - np.log1p(generating))
        return np.interp(scores, np.copysign(np.sqrt(2 * rates.clip(min=0)), tilts), count * means)


def rarest(count: float, terms: int, draws: int, rng: np.random.Generator) -> Array:
    """The `terms` smallest of `count` uniform numbers. The very smallest is spread evenly over the draws."""
    gaps = rng.exponential(size=(draws, terms))
    gaps[:, 0] = -np.log((rng.permutation(draws) + 0.5) / draws)
    arrivals = gaps.cumsum(axis=1)
    return arrivals / (arrivals[:, -1:] + rng.gamma(count + 1 - terms, size=(draws, 1)))


@dataclass(frozen=True, eq=False)
class Noise:
    """The law of the `squares`, and a `sample` of signed values, both in this `unit`; and the tail `index`, if low."""

    squares: Squares
    sample: Array
    unit: float
    index: float

    @classmethod
    def of(cls, noise: laws.Law | ArrayLike, entries: float, rng: np.random.Generator) -> "Noise":
        exact = _SURVIVAL.get(type(noise))
        if isinstance(noise, laws.Law):
            noise.fill(values := np.empty(2**17 if exact else _DRAWS_OF_A_LAW), rng)
            if not exact and abs(_checked(values).mean()) > 6 * values.std() / math.sqrt(values.size):
                raise ValueError(f"the law has a mean of {values.mean():.3g}, which is a signal itself; subtract it")
        elif isinstance(noise, str | type):
            raise TypeError(f"noise must be a law such as spikecore.noise.Pareto(2.1), or residuals, not {noise!r}")
        else:
            values = rng.permutation(_checked(noise))
            _require_independence(noise, rng)
            # In heavy tails the mean is mostly chance, so only what is beyond that is taken off.
            unit = np.abs(values).max()
            mean, error = (values / unit).mean(), (values / unit).std() / math.sqrt(values.size)
            values -= unit * mean * (abs(mean) > 3 * error)
        unit = float(np.quantile(np.abs(values[values != 0]), 0.75))
        values /= unit
        tail = _far_tail(falling := np.sort(np.abs(values))[::-1])
        survival = exact(noise, _LEVELS * unit) if exact else _sampled_survival(falling, tail)
        # A log-normal sample can look heavier than it is, and of our own laws only Cauchy's has no variance.
        index = 1 / tail.shape if tail.shape and (not exact or isinstance(noise, laws.Cauchy)) else math.inf
        chances = -np.diff(survival, prepend=1).clip(max=0)
        first, last = np.flatnonzero(chances)[0], np.flatnonzero(survival + chances > 1e-6 / entries)[-1] + 1
        return cls(Squares(_LEVELS[first:last] ** 2 / math.exp(_STEP), chances[first:last]), values, unit, index)
