"""One draw of factors and noise, shared by all weights."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import spikecore as sc
from spikecore.core.options import Array
from spikecore.reproduce.laws import law_of
from spikecore.reproduce.plan import Point


class Draw:
    """The cell's `law` (Gaussian if it has none) on a cube of size `d` and its `order` (3 if it has none)."""

    def __init__(
        self, cell: Point, seed: int, *, shape: Sequence[int] | None = None, factors: Sequence[Array] | None = None
    ) -> None:
        shape = shape or (cell.d,) * getattr(cell, "order", 3)
        sample = sc.simulate(shape, weight=0, noise=law_of(cell, shape[0]), factors=factors, rng=seed)
        self.noise, self.factors = sample.tensor, sample.spike.factors
        self._last = (0.0, self.noise)

    def signal(self, weight: float) -> Array:
        return sc.Spike(weight, self.factors).to_tensor()

    def at(self, weight: float) -> Array:
        if weight != self._last[0]:
            self._last = (weight, self.signal(weight) + self.noise)
        return self._last[1]

    def sines(self, estimates: Sequence[Array]) -> Array:
        """The sine in each mode; 1 for a vector that a failed method left at zero or NaN."""
        pairs = zip(estimates, self.factors, strict=True)
        return np.array([sc.sin_angle(a, b) if np.isfinite(a).all() and a.any() else 1.0 for a, b in pairs])

    def overlap(self, estimates: Sequence[Array]) -> float:
        """The absolute cosine, averaged over the modes."""
        return float(np.mean(np.sqrt(1 - self.sines(estimates) ** 2)))

    def scaled_errors(self, estimates: Sequence[Array], weight: float) -> Array:
        """The sines in units of ``sqrt(d - 1) / weight``, the error of least squares in unit noise."""
        return weight * self.sines(estimates) / np.sqrt(np.array(self.noise.shape) - 1)


def quietly(estimator: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Experiments go where estimators fail, on purpose, so their warnings are no news."""
    with warnings.catch_warnings(action="ignore"):
        return estimator(*arguments, **options)


def with_settings(estimator: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """Fix those of `settings` that `estimator` names as parameters, unless a `partial` has fixed them already."""
    names = inspect.signature(estimator).parameters.keys() - getattr(estimator, "keywords", {}).keys()
    return partial(estimator, **{name: value for name, value in settings.items() if name in names})


def factors_of(result: Any) -> Sequence[Array]:
    """An estimator may return one vector for each mode, or anything that has them as `factors`."""
    return [np.ravel(factor) for factor in getattr(result, "factors", result)]


def tilted(factor: Array, toward: Array, sine: float) -> Array:
    """The unit vector that leans from `factor` by `sine` in the direction of `toward`."""
    across = toward - (toward @ factor) * factor
    return np.sqrt(1 - sine**2) * factor + sine * across / np.linalg.norm(across)
