"""Standard errors, and the weight with its second-order bias removed."""

import math

import numpy as np

from spikecore.fitting.observed import Data
from spikecore.fitting.scoring import State
from spikecore.options import Array


def assess(data: Data, state: State) -> tuple[float, float, list[Array]]:
    """Return the weight, its standard error and those of the unit factors, for the unscaled data."""
    model, raw = state.model, state.model.with_scales(None)
    square, order = model.weight**2, len(model.vectors)
    variances = _entry_variances(data, state)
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
    return raw.weight * math.sqrt(shrinkage), abs(raw.weight) * math.sqrt(weight_variance / square / shrinkage), errors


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
