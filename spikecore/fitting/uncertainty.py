"""Standard errors, and the weight with its second-order bias removed."""

import math
from dataclasses import replace

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.observed import Data
from spikecore.fitting.residuals import Model
from spikecore.fitting.scoring import State


def assess(data: Data, state: State) -> tuple[Model, float, list[Array]]:
    """Return the model of the unscaled data, the standard error of its weight, and those of its unit factors."""
    model, variances = _without_guesses(state.model, _entry_variances(data, state))
    raw, square, order = model.with_scales(None), model.weight**2, len(model.vectors)
    known = [np.where(np.isfinite(variance), variance, 0.0) for variance in variances]
    # The squared error of each factor, times the squared weight.
    spreads = [float(variance @ (1 - vector**2)) for variance, vector in zip(known, model.vectors, strict=True)]
    errors, inflation, weight_variance, weight_drift = [], 0.0, 0.0, 0.0
    for mode, (vector, factor) in enumerate(zip(model.vectors, raw.vectors, strict=True)):
        scale = model.scales[mode] if model.scales else np.ones(len(vector))
        scale = scale / np.linalg.norm(scale * vector)
        # The other factors' errors blunt the signal that reaches this mode, and inflate the fitted weight.
        effective = max(square - 2 * (sum(spreads) - spreads[mode]), square / 4)
        along = float(factor**2 @ (scale**2 * known[mode]))
        drift = scale * state.drift[mode]
        across = (scale**2 * known[mode] * (1 - 2 * factor**2) + factor**2 * along).clip(min=0)
        across += state.drift_variance * (drift - (drift @ factor) * factor) ** 2
        errors.append(np.where(np.isfinite(variances[mode]), np.sqrt(across / effective), np.inf))
        inflation += float(scale**2 @ known[mode]) - along
        weight_variance += along - (1 - 1 / order) / float(vector**2 @ (1 / variances[mode].clip(min=1e-300)))
        weight_drift += float(drift @ factor)
    weight_variance = max(weight_variance, 0.0) + state.drift_variance * weight_drift**2
    shrinkage = max(1 - inflation / square, 0.25)
    weight_error = abs(raw.weight) * math.sqrt(weight_variance / square / shrinkage)
    return replace(raw, weight=raw.weight * math.sqrt(shrinkage)), weight_error, errors


def _without_guesses(model: Model, variances: list[Array]) -> tuple[Model, list[Array]]:
    """Treat as unseen a slice that is so much noisier than the rest that its loading, all error, would swamp theirs."""
    vectors, kept = [], []
    for mode, (vector, variance) in enumerate(zip(model.vectors, variances, strict=True)):
        units = model.scales[mode] ** 2 if model.scales else 1.0
        squares, errors = units * (model.weight * vector) ** 2, units * variance
        vague = errors > 100 * np.median(errors)
        guessed = vague & (errors > 4 * squares[~vague].mean()) & (squares < 16 * errors) & squares[~vague].any()
        vectors.append(np.where(guessed, 0.0, vector))
        kept.append(np.where(guessed, np.inf, variance))
    return replace(model, vectors=vectors).with_scales(model.scales), kept


def _entry_variances(data: Data, state: State) -> list[Array]:
    """The variance of ``weight * factor`` at each entry, were the other factors known; inf where nothing is seen."""
    score, sums = state.score, state.sums
    spare = max(1 - data.parameters / data.count, 1 / data.count)
    variances = []
    for mode, leverage in enumerate(sums.leverage):
        # The gentle stage does not take the noise to be alike everywhere, so each slice speaks for itself.
        scatter = sums.psi_squared[mode] / score.slope**2 if sums.psi_squared else score.variance * leverage
        informed = leverage > 1e-12 * leverage.max()
        variances.append(np.divide(scatter / spare, leverage**2, out=np.full(len(leverage), np.inf), where=informed))
    return variances
