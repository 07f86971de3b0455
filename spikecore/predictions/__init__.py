"""Will a method find the signal in a tensor of this shape, in this noise? Answered without drawing the tensor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from numpy.typing import ArrayLike

from spikecore.core.options import Array, Seed, generator, integer, real, sizes_of
from spikecore.noise import Law
from spikecore.predictions.methods import Draws
from spikecore.predictions.tails import Noise

METHODS = ("hosvd", "power_iteration", "tensor_svd", "robust_hosvd", "robust_tensor_svd", "fit")
SUCCESS = 0.5
_MOST_DRAWS, _LONGEST_MODE, _MOST_ENTRIES = 100_000, 10**12, 10**40
# Weights are held within this factor of the noise's unit, past which nothing changes and squares overflow.
_RANGE = 1e45


@dataclass(frozen=True, eq=False)
class Prediction:
    """`overlaps` has one row for each draw, and in it each mode's absolute cosine between estimate and truth."""

    overlaps: Array

    @property
    def success(self) -> float:
        """The chance that the first mode's overlap is above 0.5."""
        return float(np.mean(self.overlaps[:, 0] > SUCCESS))

    def __repr__(self) -> str:
        return f"Prediction(success={self.success:.2f}, median overlaps={np.median(self.overlaps, axis=0).round(2)})"


def predict(
    shape: Sequence[int], weight: float, noise: Law | ArrayLike, method: str, *,
    groups: int | None = None, theta: float | None = None, draws: int = 2000, rng: Seed = 0,
) -> Prediction:  # fmt: skip
    """Predict how well a method finds a rank-one signal with random factors, as `simulate` would draw it.

    Parameters
    ----------
    shape : sequence of int
        Two or more mode sizes.
    weight : float
        The signal's strength, in the noise's own unit.
    noise : spikecore.noise.Law or array_like
        The law of each entry, or at least 1,000 residuals that are independent draws from it. A tensor of
        residuals that are clearly dependent is refused.
    method : str
        "hosvd", "power_iteration", "tensor_svd", "robust_hosvd", "robust_tensor_svd" or "fit". "tensor_svd" stands
        for the best rank-one approximation itself, which the function of that name may miss near the threshold.
    groups, theta : optional
        The options of the two robust methods, if they are not to have their defaults.
    draws : int
        The number of outcomes, at most 100,000.
    rng : int or Generator
        Draws them.

    Returns
    -------
    Prediction
        The predicted `overlaps`, of shape (draws, modes), and the chance of `success`.

    Notes
    -----
    The formulas are model-derived and unproved. docs/predictions.md has their accuracy and their limits.

    Examples
    --------
    >>> import spikecore as sc
    >>> [round(predict((400, 400, 400), 268, sc.noise.Pareto(nu), "hosvd").success, 1) for nu in (2.1, 3, 4)]
    [0.0, 0.6, 1.0]
    """
    weight = real("weight", weight, at_least=0)
    at, unit = _predictor(shape, noise, method, groups, theta, draws, rng)
    return at(weight / unit)


def critical_weight(
    shape: Sequence[int], noise: Law | ArrayLike, method: str, chance: float = 0.5, *,
    groups: int | None = None, theta: float | None = None, draws: int = 2000, rng: Seed = 0,
) -> float:  # fmt: skip
    """Predict the weight at which a method starts to work.

    Parameters
    ----------
    shape, noise, method, groups, theta, draws, rng
        As in `predict`.
    chance : float
        The chance of success that is asked for. At least ten of the draws must lie on either side of it.

    Returns
    -------
    float
        The weight, in the noise's own unit.

    Examples
    --------
    >>> import spikecore as sc
    >>> [round(critical_weight((40, 40, 40), sc.noise.StudentT(3), method)) for method in ("hosvd", "fit")]
    [30, 10]
    """
    if not 0 < (chance := real("chance", chance)) < 1:
        raise ValueError(f"chance must lie strictly between 0 and 1, not {chance:g}")
    if integer("draws", draws) < (needed := math.ceil(10 / min(chance, 1 - chance) - 1e-6)):
        raise ValueError(f"a chance of {chance:g} needs draws of at least {needed:,}")
    at, unit = _predictor(shape, noise, method, groups, theta, draws, rng)
    excess = cache(lambda log_weight: at(math.exp(log_weight)).success - chance)
    if (blind := at(0).success) > chance - 0.05 * min(10 * chance, 1):
        raise ValueError(
            f"with a first mode of size {shape[0]}, a guess succeeds with chance {blind:.2f} at no weight at all; "
            "ask for a higher chance, or put a longer mode first"
        )
    near, step = math.log(math.prod(shape)) / 4, 0.4
    step *= -1 if excess(near) > 0 else 1
    while (excess(near + step) > 0) == (excess(near) > 0):
        near, step = near + step, 2 * step
        if abs(near) > math.log(_RANGE):
            raise ValueError(f"{method} does not reach a chance of {chance:g} at any weight, in a tensor of this shape")
    return unit * math.exp(scipy.optimize.brentq(excess, near, near + step, xtol=2e-3))


def _predictor(
    shape: Sequence[int], noise: Law | ArrayLike, method: str, groups: int | None, theta: float | None,
    draws: int, rng: Seed,
) -> tuple[Callable[[float], Prediction], float]:  # fmt: skip
    """A function of the weight, and the unit in which it takes that."""
    sizes, draws, rng = sizes_of(shape), integer("draws", draws), generator(rng)
    proper = np.array(sizes) > 1  # A mode of size 1 has nothing to find.
    if proper.sum() < 2:
        raise ValueError(f"shape needs two modes of size 2 or more, and is {sizes}")
    if max(sizes) > _LONGEST_MODE or math.prod(sizes) > _MOST_ENTRIES or draws > _MOST_DRAWS:
        raise ValueError(f"the limits are modes of 1e12, 1e40 entries and {_MOST_DRAWS:,} draws")
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}")
    if (groups is not None or theta is not None) and not method.startswith("robust"):
        raise ValueError(f"groups and theta are options of the robust methods, not of {method}")
    described = Noise.of(noise, math.prod(sizes), rng)
    groups = None if groups is None else integer("groups", groups)
    theta = None if theta is None else real("theta", theta, above=0) * described.unit**2
    found = getattr(Draws(tuple(size for size in sizes if size > 1), described, draws, rng, groups, theta), method)

    def at(weight: float) -> Prediction:
        overlaps = np.ones((draws, len(sizes)))
        overlaps[:, proper] = found(min(max(weight, 1 / _RANGE), _RANGE)).T
        return Prediction(overlaps)

    return at, described.unit
