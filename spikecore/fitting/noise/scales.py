"""The noise's size at each entry: a factor for each slice, and growth with the fitted value."""

import math

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.data.observed import Entries
from spikecore.fitting.noise.tail import quantiles

_ROUNDS = 16
_SETTLED = 0.02
_LEAST_IN_A_SLICE, FEW_SLICES = 20, 10
# A slice may count for nearly nothing, but not for nearly everything.
_LOG_RANGE = (math.log(1e-2), math.log(1e6))
_SIGNIFICANT = 5  # Standard deviations. Even noise must hardly ever pass for uneven.


def slice_scales(shape: tuple[int, ...], entries: Entries, residuals: Array, leverage: float) -> list[Array] | None:
    """Return a scale for each index of each mode, or None if no mode's slices differ by more than chance.

    `leverage` is the model's mean leverage. If it could fit one of a few slices exactly, any scale for that slice
    would confirm itself, so the mode is left even.
    """
    logs, indices = [np.zeros(size) for size in shape], entries.indices
    modes = [mode for mode, size in enumerate(shape) if 1 < size <= len(residuals) / _LEAST_IN_A_SLICE]
    modes = [mode for mode in modes if shape[mode] >= FEW_SLICES or shape[mode] * leverage < 0.5]
    counts = {mode: np.bincount(indices[mode], minlength=shape[mode]).clip(min=1) for mode in modes}
    scaled = residuals
    for _ in range(_ROUNDS if modes else 0):
        low, *middle, high = quantiles(np.sort(scaled[:: len(scaled) // 4096 + 1]), [0.25, 0.45, 0.55, 0.75])
        if high == low:
            break
        # Measured from the median, this is blind to a shift, so leftover signal does not pass for scale. But a
        # slice that is scaled down must come nearer, so the anchor stays close to 0.
        anchor = min(max(sum(middle) / 2, (low - high) / 2), (high - low) / 2)
        sizes = np.abs(scaled - anchor).clip(max=2 * (max(high, anchor) - min(low, anchor)))
        sizes /= sizes.mean()
        variance, uneven, largest = max(float(sizes.var()), 0.01), [], 0.0  # Two-valued noise has none.
        for mode in modes:
            means = np.bincount(indices[mode], sizes - 1, shape[mode]) / counts[mode]
            freedom, between = shape[mode] - 1, float(counts[mode] @ means**2)
            if logs[mode].any() or between > variance * (math.sqrt(freedom) + _SIGNIFICANT / math.sqrt(2)) ** 2:
                # Each slice is drawn toward the others by as much as chance would scatter it.
                signal = max(between - freedom * variance, 0) / counts[mode].sum() + float(logs[mode].var())
                prior = variance / (signal * counts[mode] + variance)
                moved = ((1 - prior) * (logs[mode] + np.log1p(means.clip(min=-0.9)))).clip(*_LOG_RANGE)
                largest, logs[mode] = max(largest, float(np.ptp(moved - logs[mode]))), moved
                uneven.append(mode)
        if not (modes := uneven) or largest < _SETTLED:
            break
        scaled = residuals / entries.product([np.exp(log) for log in logs])
    return [np.exp(log - np.median(log)) for log in logs] if any(log.any() for log in logs) else None


def has_a_noisy_slice(index: Array, clean: Array) -> bool:
    """Whether some slice has clearly more large residuals than ordinary ones."""
    counts = np.bincount(index)
    return bool(np.any(2 * np.bincount(index, ~clean) - counts > 3 * np.sqrt(counts)))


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
