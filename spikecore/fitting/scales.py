"""Noise whose scale differs by slice. Dividing each slice by its scale leaves a rank-one signal of rank one."""

import math

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.observed import Data
from spikecore.fitting.tail import quantiles

_ROUNDS = 5
# A slice may count for nearly nothing, but not for nearly everything.
_LOG_RANGE = (math.log(1e-2), math.log(1e6))
# How much the floored and capped logarithm below moves with the logarithm of the scale.
_RESPONSE = 0.65


def _can_estimate(data: Data, size: int) -> bool:
    """With few entries, or few rival slices, the model could fit one slice exactly and its scale would collapse."""
    if size < 2 or len(data.entries.values) < 20 * size or data.count < 60 * size:
        return False
    return size >= 10 or data.count >= 10 * size * data.parameters


def _spread(deviations: Array, width: float) -> Array:
    return np.log(np.abs(deviations).clip(0, 4 * width) + width / 4)


def slice_scales(data: Data, residuals: Array) -> list[Array] | None:
    """Return a scale for each index of each mode, or None if no mode's slices differ by more than chance."""
    shape, indices = data.tensor.shape, data.entries.indices
    logs = [np.zeros(size) for size in shape]
    modes = [mode for mode, size in enumerate(shape) if _can_estimate(data, size)]
    counts = {mode: np.bincount(indices[mode], minlength=shape[mode]).clip(min=1) for mode in modes}
    scaled = residuals
    for _ in range(_ROUNDS):
        few = scaled[:: len(scaled) // 4096 + 1]
        anchors = np.array(quantiles(np.sort(few), np.linspace(0.25, 0.75, 21)))
        if not (width := anchors[-1] - anchors[0]):
            break
        # Measured from its minimiser, the spread is blind to a shift, so leftover signal does not pass for scale.
        anchor = anchors[_spread(few - anchors[:, None], width).sum(axis=1).argmin()]
        spread = _spread(scaled - anchor, width)
        spread -= spread.mean()
        variance, uneven = float(spread @ spread) / len(spread), []
        for mode in modes:
            means = np.bincount(indices[mode], spread, shape[mode]) / counts[mode]
            freedom, between = shape[mode] - 1, float(counts[mode] @ means**2)
            if logs[mode].any() or between > variance * (freedom + 5 * math.sqrt(2 * freedom) + 10):
                shrinkage = max(1 - freedom * variance / between, 0) if between else 0
                logs[mode] = (logs[mode] + shrinkage * means / _RESPONSE).clip(*_LOG_RANGE)
                uneven.append(mode)
        if not (modes := uneven):
            break
        scaled = residuals / data.entries.product([np.exp(log) for log in logs])
    return [np.exp(log) for log in logs] if any(log.any() for log in logs) else None
