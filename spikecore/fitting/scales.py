"""The noise's size at each entry: a factor for each slice, and growth with the fitted value."""

import math

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.observed import Entries
from spikecore.fitting.tail import quantiles

_ROUNDS = 5
_LEAST_IN_A_SLICE = 20
# A slice may count for nearly nothing, but not for nearly everything.
_LOG_RANGE = (math.log(1e-2), math.log(1e6))
# How much `_spread` moves with the logarithm of the scale, given its floor and its cap.
_RESPONSE = 0.65
_SIGNIFICANT = 5  # Standard deviations. Even noise must hardly ever pass for uneven.


def _spread(deviations: Array, width: float) -> Array:
    return np.log(np.abs(deviations).clip(0, 4 * width) + width / 4)


def slice_scales(shape: tuple[int, ...], entries: Entries, residuals: Array) -> list[Array] | None:
    """Return a scale for each index of each mode, or None if no mode's slices differ by more than chance."""
    logs, indices = [np.zeros(size) for size in shape], entries.indices
    modes = [mode for mode, size in enumerate(shape) if 1 < size <= len(residuals) / _LEAST_IN_A_SLICE]
    counts = {mode: np.bincount(indices[mode], minlength=shape[mode]).clip(min=1) for mode in modes}
    scaled = residuals
    for _ in range(_ROUNDS if modes else 0):
        few = scaled[:: len(scaled) // 2048 + 1]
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
            if logs[mode].any() or between > variance * (math.sqrt(freedom) + _SIGNIFICANT / math.sqrt(2)) ** 2:
                shrinkage = max(1 - freedom * variance / between, 0) if between else 0
                logs[mode] = (logs[mode] + shrinkage * means / _RESPONSE).clip(*_LOG_RANGE)
                uneven.append(mode)
        if not (modes := uneven):
            break
        scaled = residuals / entries.product([np.exp(log) for log in logs])
    return [np.exp(log - np.median(log)) for log in logs] if any(log.any() for log in logs) else None


def growth_rate(residuals: Array, fitted: Array, rounding: float) -> float:
    """The b for which the residuals' size best follows ``1 + b |fitted|``; 0 unless that beats chance."""
    sizes, levels = np.abs(residuals), np.abs(fitted)
    if (typical := float(np.median(sizes))) <= rounding or not (top := float(levels.max())):
        return 0.0
    logs = np.log(sizes + typical / 8)  # The floor keeps an exactly fitted entry from counting for much.
    octaves = np.minimum(-np.frexp(levels / top + 2.0**-30)[1] + 1, 30)
    counts = np.bincount(octaves)
    means, centres = (np.bincount(octaves, values)[counts > 0] / counts[counts > 0] for values in (logs, levels))
    counts = counts[counts > 0]
    rates = np.append(0, np.geomspace(0.25, 2**24, 53)) / top
    misfits = means - np.log1p(rates[:, None] * centres)
    misfits = (misfits - (misfits @ counts / len(logs))[:, None]) ** 2 @ counts
    chance = _SIGNIFICANT**2 * (float(logs.var()) - misfits[0] / len(logs))
    return float(rates[misfits.argmin()]) if misfits[0] - misfits.min() > chance else 0.0
