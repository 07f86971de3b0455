"""Losses, each tuned to a sample of residuals. They know nothing of tensors."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.noise.matching import match_score
from spikecore.fitting.noise.tail import Tail, quantiles, spread

LossName: TypeAlias = Literal["learned", "huber", "gentle", "none"]

# Huber's levels in robust standard deviations: from least squares in effect, to 95% efficiency in Gaussian noise.
_LEVELS = (4.0, 2.0, 1.345)
_CAP = 8  # In Huber's levels. Bounding the loss there bounds what fitting one outlier can gain.
_CELLS = 2**14


@dataclass(frozen=True, eq=False, kw_only=True)
class Loss(ABC):
    """A function rho of ``residual - centre``, constant beyond `cap`, and its derivative psi.

    `slope` is the mean derivative of psi, and `variance` that of ``psi / slope``: the estimate is as good as least
    squares in noise of that variance.
    """

    name: ClassVar[LossName]
    cap: float
    gross: float = math.inf
    skewed: bool = False
    centre: float = 0.0
    slope: float = 1.0
    variance: float = 1.0

    @property
    @abstractmethod
    def largest_psi(self) -> float: ...

    @abstractmethod
    def _within_cap(self, centred: Array) -> tuple[Array, Array]: ...

    def _psi_within_cap(self, centred: Array) -> Array:
        return self._within_cap(centred)[1]

    def _beyond_cap(self, centred: Array, cap: Array | None) -> tuple[Array, Array]:
        """The flat indices of the entries past their caps, and where they are held. They are usually few."""
        limit = np.asarray(self.cap, centred.dtype) if cap is None else np.minimum(cap, self.cap)
        far = np.flatnonzero(np.abs(centred) > limit)
        return far, np.copysign(limit.take(far) if limit.ndim else limit, centred.take(far))

    def psi(self, centred: Array, cap: Array | None = None) -> Array:
        """A `cap` for each entry applies as well as the loss's own."""
        psi = self._psi_within_cap(centred)
        psi.put(self._beyond_cap(centred, cap)[0], 0)
        return psi

    def __call__(self, centred: Array, cap: Array | None = None) -> tuple[Array, Array]:
        """Return rho and psi."""
        (far, held), (rho, psi) = self._beyond_cap(centred, cap), self._within_cap(centred)
        if far.size:
            rho.put(far, self._within_cap(held)[0])
            psi.put(far, 0)
        return rho, psi


@dataclass(frozen=True, eq=False, kw_only=True)
class Huber(Loss):
    """Squares up to `level`, and linear from there to the cap."""

    name: ClassVar[LossName] = "huber"
    level: float

    @property
    def largest_psi(self) -> float:
        return self.level

    def _psi_within_cap(self, centred: Array) -> Array:
        return centred.clip(-self.level, self.level)

    def _within_cap(self, centred: Array) -> tuple[Array, Array]:
        psi = self._psi_within_cap(centred)
        rho = psi * -0.5
        rho += centred
        rho *= psi
        return rho, psi

    def weights(self, residuals: Array) -> Array:
        """The score of each residual, relative to that under least squares."""
        size = np.abs(residuals - self.centre)
        return self.level / size.clip(min=self.level) * (size <= self.cap)

    @classmethod
    def at(cls, level: float, residuals: Array, tail: Tail, slack: float) -> "Huber":
        """The loss for noise of mean zero. The mean of skewed residuals may be `slack` standard errors from that."""
        loss = cls(level=level, cap=max(min(tail.gross, _CAP * level), level), gross=tail.gross, skewed=tail.skewed)
        if tail.skewed:
            centre, mean = quantiles(tail.clean, [0.5])[0], float(tail.clean.mean())
            for _ in range(4):  # Newton's method for the centre at which psi averages zero.
                centre += float(loss.psi(tail.clean - centre).mean() / loss._slope(tail.clean - centre))
            allowed = slack * float(tail.clean.std()) / math.sqrt(len(tail.clean))
            loss = replace(loss, centre=centre - mean + min(max(mean, -allowed), allowed))
        slope, psi = loss._slope(residuals - loss.centre), loss.psi(residuals - loss.centre)
        return replace(loss, slope=slope, variance=float(psi @ psi) / len(psi) / slope**2)

    def _slope(self, centred: Array) -> float:
        return max(int(np.count_nonzero(np.abs(centred) <= self.level)), 1) / len(centred)

    @classmethod
    def tuned(cls, residuals: Array, tail: Tail, floor: float, slack: float) -> "Huber":
        """The widest level whose variance is near the least."""
        rough = cls.at(max(_LEVELS[-1] * spread(tail.clean), floor), residuals, tail, slack) if tail.skewed else None
        size = max(spread(tail.clean - (rough.centre if rough else 0)), floor)
        losses = [cls.at(level * size, residuals, tail, slack) for level in _LEVELS]
        allowed = min(loss.variance for loss in losses) * (1.01 + 2 / math.sqrt(len(residuals)))
        return next(loss for loss in losses if loss.variance <= allowed)


class Gentle(Huber):
    """Least squares, but for the far tail and the gross errors."""

    name = "gentle"

    @classmethod
    def reaching(cls, residuals: Array, tail: Tail, floor: float, reach: float) -> Huber:
        """With its level at `reach` times the 95th percentile of the residuals."""
        return cls.at(reach * max(float(np.quantile(np.abs(tail.clean), 0.95)), floor), residuals, tail, 0.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned(Loss):
    """The integral of the piecewise linear psi of least variance on the sample, which estimates ``-log density``.

    It is tabulated: in cell i, ``rho(r) = intercepts[i] + heights[i] * r``.
    """

    name = "learned"
    start: float
    cell: float
    heights: Array
    intercepts: Array

    @property
    def largest_psi(self) -> float:
        return float(np.abs(self.heights).max())

    def _within_cap(self, centred: Array) -> tuple[Array, Array]:
        position = centred - self.start
        position *= 1 / self.cell
        index = position.clip(0, _CELLS - 1, out=position).astype(np.int32).astype(np.intp)  # Faster than at once.
        psi, rho = (table.astype(centred.dtype).take(index, mode="wrap") for table in (self.heights, self.intercepts))
        rho += np.multiply(psi, centred, out=position)
        return rho, psi

    @classmethod
    def tuned(cls, residuals: Array, tail: Tail, blur: float, *, blind_to_scale: bool = False) -> "Learned":
        """`blur` is the size of the error in the residuals: psi must not chase anything finer."""
        low, high = quantiles(tail.clean, [0.25, 0.75])
        width = max(high - low, 4 * blur) or tail.gross
        clean = residuals[np.abs(residuals) <= tail.gross] / width
        clean += max(blur / width, 1e-3) * np.random.default_rng(0).standard_normal(len(clean))
        knots, psi, slope, variance = match_score(clean, symmetric=not tail.skewed, blind_to_scale=blind_to_scale)
        edges, cell = np.linspace(knots[0] * width, knots[-1] * width, _CELLS + 1, retstep=True)
        psi[0], psi[-1] = min(psi[0], 0), max(psi[-1], 0)  # The loss must not reward running away.
        rho = np.append(0, np.cumsum(np.interp(edges[:-1] + cell / 2, knots * width, psi * width / slope)) * cell)
        # The sample cannot show that any value is rarer than one in its size.
        rho = (rho - rho.min()).clip(max=math.log(len(clean)) * variance * width**2)
        heights, share = np.diff(rho) / cell, len(clean) / len(residuals)
        return cls(
            cap=min(tail.gross, 4 * max(-edges[0], edges[-1])), slope=share, variance=variance * width**2 / share,
            gross=tail.gross, skewed=tail.skewed, start=float(edges[0]), cell=float(cell), heights=heights,
            intercepts=rho[1:] - heights * edges[1:],
        )  # fmt: skip
