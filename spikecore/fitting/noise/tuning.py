"""Tune an objective to a model's residuals, and alternate between tuning and solving."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.data.observed import Data, Entries
from spikecore.fitting.models.cp import CP
from spikecore.fitting.noise.losses import Gentle, Huber, Learned
from spikecore.fitting.noise.scales import growth_rate, has_a_noisy_slice, slice_scales
from spikecore.fitting.noise.tail import Tail, spread
from spikecore.fitting.solver.descent import Solution, minimise
from spikecore.fitting.solver.objective import Objective

# From the data, a model, and the objective that led to it if there was one.
Tuner: TypeAlias = Callable[[Data, CP, Objective | None], Objective]

_EXCUSABLE = 0.1  # Noise so dependent that one component holds more than this share of it is itself of low rank.
_MOST_LEVERAGE = 0.9  # An entry that the model follows more closely than this says nothing about the noise.
_REACHES = (4, 2, 1, 0.5, 0.25)  # The gentle loss's levels, in 95th percentiles of the residuals.
_AFFORDABLE = 0.01  # The squared error, relative to the signal, that it may cost.
ENTRIES_TO_LEARN, _FOR_EACH_PARAMETER = 2000, 30  # With fewer, a learned score would fit the noise.
WORTH_LEARNING = 0.98  # The variance, over Huber's, below which the slower loss is used.
_PEAK = 0.999  # The quantile that gives the signal's size. The maximum would rise with each outlier that is fitted.
_PENALTY = 0.03  # Of the noise's spectral norm. That shrinks a weight by about one standard error.
_MOST_ROUNDS = 15


def noise_ceiling(data: Data, inflation: Array | None = None) -> float:
    """A level that the spectral norm of unit Gaussian noise passes with probability below 5%.

    `inflation` has, for each mode, the factor by which dependence along it raises the variance.
    """
    margin, (repeats, twins) = math.sqrt(2 * math.log(20)), data.repeats
    ratios = np.ones(len(twins)) if inflation is None else inflation
    level = math.sqrt(repeats * ratios.prod()) * (float(np.sqrt(data.shape / (ratios * twins)).sum()) + margin)
    return level if inflation is None else min(level, noise_ceiling(data) + math.sqrt(_EXCUSABLE * data.size))


@dataclass(frozen=True, eq=False)
class Residuals:
    """A sample of residuals, enlarged for the part of the noise that the model has absorbed."""

    data: Data
    model: CP
    entries: Entries
    fitted: Array
    values: Array
    leverage: Array
    gross: float = math.inf
    share: float = 1.0  # Of the entries that are not gross, which are the ones kept here.

    @classmethod
    def of(cls, data: Data, model: CP, before: Objective | None, entries: Entries) -> "Residuals":
        leverage = (before.whiten(model) if before else model).leverage(entries) * (data.size / data.count)
        if not (free := leverage <= _MOST_LEVERAGE).all() and free.any():
            entries, leverage = entries[free], leverage[free]
        fitted, leverage = model.at(entries), leverage.clip(max=_MOST_LEVERAGE)
        values = (entries.values - fitted) / np.sqrt(1 - leverage)
        everything = cls(data, model, entries, fitted, values, leverage)
        # Gross errors do not follow the noise's scale, so they are found first, unless they are whole noisy slices.
        clean = np.abs(values) <= (gross := Tail.of(values, everything.floor(values)).gross)
        if clean.all() or any(has_a_noisy_slice(index, clean) for index in entries.indices):
            return everything
        return cls(
            data, model, entries[clean], fitted[clean], values[clean], leverage[clean], gross, float(clean.mean())
        )

    @cached_property
    def noisy(self) -> Array | slice:
        """An exact zero says nothing about the noise's size."""
        nonzero = self.entries.values != 0
        return nonzero if nonzero.any() and not nonzero.all() else slice(None)

    @cached_property
    def rounding(self) -> float:
        return max(16 * float(np.finfo(self.data.dtype).eps) * spread(self.entries.values[self.noisy]), 1e-30)

    def floor(self, values: Array) -> float:
        """Where most entries are zero, a typical one of the others is still not an outlier."""
        zeros = float(np.mean(self.entries.values == 0))
        return max(zeros and zeros * spread(values[self.noisy]), self.rounding)

    def scales(self, values: Array) -> list[Array] | None:
        if spread(values[self.noisy]) <= self.rounding:
            return None
        leverage = self.model.parameters / self.data.count
        return slice_scales(self.data.shape, self.entries[self.noisy], values[self.noisy], leverage)

    def objective(
        self, scales: list[Array] | None, tuned: Callable[[Array, Tail, float], Huber], *, grows: bool = True
    ) -> Objective:
        divisor = self.entries.product(scales) if scales else 1.0
        values, fitted = self.values / divisor, self.fitted / divisor
        growth = growth_rate(values[self.noisy], fitted[self.noisy], self.rounding) if grows else 0.0
        widening = 1 + growth * np.abs(fitted)
        floor = self.floor(values := values / widening)
        loss = tuned(values, Tail.of(values, floor), floor)
        variance = float(np.mean((widening * loss.psi(values - loss.centre) / loss.slope) ** 2)) / self.share
        loss, gross = replace(loss, slope=loss.slope * self.share, variance=loss.variance / self.share), self.gross
        if not scales and not growth:  # One cap then serves for all entries.
            loss, gross = replace(loss, cap=min(loss.cap, gross), gross=min(loss.gross, gross)), math.inf
        objective = Objective(self.data, loss, scales, growth, None, gross, max(variance, self.rounding**2))
        return replace(objective, reference=objective.whiten(self.model)) if growth else objective


def squares(data: Data, model: CP, before: Objective | None) -> Objective:
    variance = float(np.mean((data.few.values - model.at(data.few)) ** 2))
    return Objective(data, Huber(level=math.inf, cap=math.inf), variance=variance)


def pilot(data: Data, model: CP, before: Objective | None, *, grows: bool = True) -> Objective:
    """Huber's loss for the search. A mean that could be chance must not pass for a constant signal."""
    residuals = Residuals.of(data, model, before, data.few)
    slack = 3 + noise_ceiling(data) * math.sqrt(len(data.few.values) / data.count)
    return residuals.objective(residuals.scales(residuals.values), partial(Huber.tuned, slack=slack), grows=grows)


def monotone(data: Data, model: CP, before: Objective | None) -> Objective:
    """The search's loss with no cap below the signal's size, which could shut out a patch that is yet to be fitted."""
    objective = pilot(data, model, before)
    raw, whitened = (float(np.quantile(np.abs(one.at(data.few)), _PEAK)) for one in (model, objective.whiten(model)))
    cap = min(max(objective.loss.gross, whitened), 100 * objective.loss.cap)  # Sums are in single precision.
    loss = replace(objective.loss, cap=max(cap, objective.loss.cap))
    return _with_penalty(replace(objective, loss=loss, gross=max(objective.gross, raw)))


def gentle(data: Data, model: CP, before: Objective | None) -> Objective:
    """For a model that is only an approximation: least squares without the gross errors and outlying slices.

    At rank one the misfit is mostly signal, and all slices count alike. With more components it is more nearly
    noise, and the slices' scales count up to their square root, so that none is spent on a few noisy entries.
    """
    residuals = Residuals.of(data, model, before, data.few)
    growth = growth_rate(residuals.values[residuals.noisy], residuals.fitted[residuals.noisy], residuals.rounding)
    ones, power = [np.ones(size) for size in data.shape], (1 - 1 / max(model.rank, 1)) / 2
    plain = (power and residuals.scales(residuals.values)) or ones
    relative = residuals.scales(residuals.values / (1 + growth * np.abs(residuals.fitted))) or ones
    scales = [np.where(_outlying(r), np.maximum(r, s**power), s**power) for s, r in zip(plain, relative, strict=True)]
    energy = data.count * float(np.mean((residuals.fitted / residuals.entries.product(scales)) ** 2))
    uneven = scales if any(np.ptp(scale) for scale in scales) else None
    objectives = (residuals.objective(uneven, partial(Gentle.reaching, reach=reach)) for reach in _REACHES)
    objective = next(objectives)
    # In very heavy tails least squares would cost the signal, so the loss narrows for as long as that helps.
    while model.parameters * objective.variance > _AFFORDABLE * energy:
        if (narrower := next(objectives, objective)).variance > 0.8 * objective.variance:
            break
        objective = narrower
    return _with_penalty(objective)


def _with_penalty(objective: Objective) -> Objective:
    data = objective.data
    level = math.sqrt(objective.variance * data.count / data.size) * noise_ceiling(data)
    return replace(objective, penalty=_PENALTY * level)


def _outlying(scales: Array) -> Array:
    """Ten times the misfit that the fitted values call for, and far outside the range of the other slices."""
    return np.log(scales) > max(math.log(10), 4 * spread(np.log(scales)))


def efficient(data: Data, model: CP, before: Objective | None) -> Objective:
    """For independent noise: the learned loss where it can be had and is worth a slower pass, or else Huber's."""
    uneven = before is not None and before.scales is not None
    residuals = Residuals.of(data, model, before, data.many if uneven else data.few)
    huber = residuals.objective(residuals.scales(residuals.values), partial(Huber.tuned, slack=0.0))
    if not data.additive or data.count < max(ENTRIES_TO_LEARN, _FOR_EACH_PARAMETER * model.parameters):
        return huber
    if huber.loss.variance <= residuals.rounding**2:
        return huber
    # The residuals are blurred by the errors of the fit, where it is large, and by those of the slices' scales.
    sizes = (residuals.fitted / (residuals.entries.product(huber.scales) if huber.scales else 1)) ** 2
    leverage = float(sizes @ residuals.leverage / (sizes.sum() or 1))
    blur = min((before or huber).loss.variance, huber.loss.variance) * leverage
    whitened = huber.whiten(model)
    # A small sample shows whether there is anything to learn.
    if _learned(huber, whitened, blur, data.few)[1] > WORTH_LEARNING:
        return huber
    loss, gain = _learned(huber, whitened, blur, data.many)
    learned = replace(huber, loss=loss, variance=huber.variance * loss.variance / huber.loss.variance)
    return learned if gain < WORTH_LEARNING else huber


def _learned(huber: Objective, whitened: CP, blur: float, entries: Entries) -> tuple[Learned, float]:
    """The loss, and its variance over Huber's on the same entries."""
    data, terms = huber.data, huber.at(whitened, entries)
    values, scales = terms.centred + huber.loss.centre, sum(len(s) for s in huber.scales or [] if np.ptp(s))
    tail = Tail.of(values, huber.loss.largest_psi / 4)
    # An error in a slice's scale shifts the score of skewed noise there, and positive factors take that for signal.
    blind = bool(scales) and tail.skewed and whitened.rank > 0 and whitened.response_to_a_constant(data)[1] > 0.01
    blur += spread(terms.centred) ** 2 * scales / len(data.many.values) if scales else 0
    loss = Learned.tuned(values, tail, math.sqrt(blur), blind_to_scale=blind)
    # Where the noise has atoms, the fit is only as exact as the table's cells.
    variance = loss.variance + loss.cell**2 * data.count / max(whitened.parameters, sum(data.shape)) / 4
    psi = terms.psi
    gain = variance * np.mean(psi == terms.centred) ** 2 / np.mean(psi**2)
    return replace(loss, variance=variance), float(gain) if gain > 0 else math.inf


def is_exact(model: CP, data: Data) -> bool:
    """To two thirds of the digits of the data's type."""
    errors, sizes = np.abs(data.few.values - (fitted := model.at(data.few))), np.abs(fitted)
    return bool(errors.mean() <= np.finfo(data.dtype).eps ** (2 / 3) * sizes.mean())


def _log_scales(objective: Objective) -> Array:
    return np.log(np.concatenate(objective.scales or [np.ones(sum(objective.data.shape))]))


def settle(
    data: Data, model: CP, tune: Tuner, precision: float, max_iter: int, before: Objective | None = None
) -> Solution:
    """Tune and solve in turn, until neither the residuals nor the objective change any more."""
    n_iter = 0
    for _ in range(_MOST_ROUNDS):
        objective = tune(data, model, before)
        if is_exact(model, data):  # A loss that is tuned to rounding errors could only lead away.
            return replace(minimise(objective, model, precision, 0), converged=True, n_iter=n_iter)
        solution = minimise(objective, model, precision, max_iter - n_iter)
        model, n_iter = solution.model, n_iter + solution.n_iter
        changed = solution.values[0] - solution.values[-1] > 0.01 * data.count * objective.variance
        sharper = isinstance(objective.loss, Learned) and before and objective.variance < before.variance / 3
        rescaled = objective.scales and np.abs(_log_scales(objective) - _log_scales(before or objective)).max() > 0.1
        if not (unsettled := changed or sharper or rescaled) or n_iter >= max_iter:
            solution = replace(solution, converged=solution.converged and not unsettled)
            break
        before = objective
    return replace(solution, n_iter=n_iter)
