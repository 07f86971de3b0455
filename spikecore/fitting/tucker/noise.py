"""The noise as a fit's residuals show it: a scale for each slice, the entries to leave out, and a score."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spikecore.core.kernels import outer
from spikecore.core.options import Array
from spikecore.fitting.data.observed import Data
from spikecore.fitting.noise.losses import Gentle, Huber, Learned, Loss
from spikecore.fitting.noise.scales import growth_rate, has_a_noisy_slice, slice_scales
from spikecore.fitting.noise.tail import Tail, quantiles, spread
from spikecore.fitting.noise.tuning import ENTRIES_TO_LEARN, WORTH_LEARNING
from spikecore.fitting.tucker.patterns import largest_lined_up

_REACH, _CAP = 1.5, 3  # The gentle loss is least squares to this many 95th percentiles, and flat from that multiple.
_ROOM = 1.5  # Entries up to this many times the largest that lines up are kept with it.
_ALIKE = 0.15  # Scales are drawn this far toward the median, since the signal that is left adds to them.
_WIDEST = 1e3  # The largest ratio of two entries' scales. Beyond it, a peak of the signal could pass for noise.
_MOST_LEVERAGE = 0.06  # Past this, a learned score would fit the noise.
_SLAB = 2**16  # Entries scored at a time, which stay in the cache.


@dataclass(frozen=True, eq=False)
class Target:
    """The data as one array, with 0 in the gaps."""

    data: Data

    @cached_property
    def seen(self) -> Array:
        whole = tuple(map(slice, self.data.shape))
        return np.ones(self.data.shape, bool) if self.data.complete else ~np.isnan(self.data.read(whole))

    def values(self, dtype: type) -> Array:
        values = self.data.read(tuple(map(slice, self.data.shape)), np.dtype(dtype))
        return values if self.data.complete else np.where(self.seen, values, 0)

    def residuals(self, values: Array, fitted: Array) -> Array:
        return values - fitted if self.data.complete else (values - fitted) * self.seen

    @cached_property
    def chance(self) -> float:
        """That two observed entries, taken at random, lie in one fibre."""
        data, others = self.data, float(sum(size - 1 for size in self.data.shape))
        if not data.complete:
            counts = np.concatenate([self.seen.sum(k, np.int32).ravel() for k in range(self.seen.ndim)]).astype(float)
            others = counts @ (counts - 1) / data.count
        return others / max(data.count - 1, 1)

    @cached_property
    def rounding(self) -> float:
        values = self.data.few.values
        return 1e-7 * (spread(values[values != 0]) if values.any() else 1.0)


@dataclass(frozen=True, eq=False)
class Noise:
    """`present` is 1 at the entries that count, or None for all. `lined_up` is the largest residual that does so.

    `additive` is false if the noise grows with the signal, or leaves many exact zeros, as counts do.
    """

    scales: list[Array]
    loss: Loss
    present: Array | None
    count: int
    additive: bool
    lined_up: float

    def whiten(self, tensor: Array) -> Array:
        return _scaled(tensor, [1 / scale for scale in self.scales])

    def unwhiten(self, tensor: Array) -> Array:
        return _scaled(tensor, self.scales)

    def scores(self, whitened: Array, fit: Array) -> Array:
        """The loss's derivative over its mean slope, which for Gaussian noise is the residual itself."""
        scores = np.empty(fit.shape, fit.dtype)
        for cut, centred in self._slabs(whitened, fit):
            np.multiply(self.loss.psi(centred), 1 / self.loss.slope, out=scores.ravel()[cut])
        return scores if self.present is None else np.multiply(scores, self.present, out=scores)

    def total_loss(self, whitened: Array, fit: Array, seen: Array) -> float:
        parts = (self.loss(centred)[0] @ seen.ravel()[cut] for cut, centred in self._slabs(whitened, fit))
        return sum(map(float, parts)) / self.loss.slope

    def _slabs(self, whitened: Array, fit: Array) -> Iterator[tuple[slice, Array]]:
        for cut in (slice(start, start + _SLAB) for start in range(0, fit.size, _SLAB)):
            residuals = whitened.ravel()[cut] - fit.ravel()[cut]
            yield cut, residuals - self.loss.centre if self.loss.centre else residuals


def _scaled(tensor: Array, scales: list[Array]) -> Array:
    return tensor * outer([scale.astype(tensor.dtype) for scale in scales]) if any(map(np.ptp, scales)) else tensor


def noise_of(target: Target, residuals: Array, before: Noise | None, leverage: float, blur: float | None) -> Noise:
    """`leverage` is the share of the noise that the fit has absorbed. With a `blur`, the score may be learned."""
    fine = (
        blur is not None and before is not None and (before.loss.name == "learned" or any(map(np.ptp, before.scales)))
    )
    data, entries = target.data, target.data.many if fine else target.data.few
    raw, zeros = residuals[entries.indices].astype(float), float(np.mean(entries.values == 0))

    def floor(values: Array) -> float:
        """Where most entries are zero, a typical one of the others is still not an outlier."""
        return max(
            zeros * spread(values[entries.values != 0]) if zeros and entries.values.any() else 0, target.rounding
        )

    # Gross errors do not follow the noise's scale, so they are found first, unless they are whole noisy slices.
    tail = Tail.of(raw, floor(raw))
    clean, gross = np.abs(raw) <= tail.gross, tail.gross
    if not clean.all() and any(has_a_noisy_slice(index, clean) for index in entries.indices):
        gross = math.inf
    elif not clean.all():
        entries, raw = entries[clean], raw[clean]
    # A slice that is fitted closely would seem quiet, and so be fitted more closely still. Adding noise stops that.
    old = entries.product(before.scales) if before else 1.0
    added = np.hypot(floor(raw), math.sqrt(leverage) * spread(raw / old) * old)
    blurred = raw + added * np.random.default_rng(0).standard_normal(len(raw))
    found = slice_scales(data.shape, entries, blurred, 1.5 * sum(data.shape) / data.count)
    logs = [log - log.clip(-_ALIKE, _ALIKE) for log in map(np.log, found or map(np.ones, data.shape))]
    scales = [np.exp(log / max(sum(map(np.ptp, logs)) / math.log(_WIDEST), 1)) for log in logs]
    divisor, nonzero = entries.product(scales) if found else 1.0, entries.values != 0
    values, fitted = raw / divisor, (entries.values - raw) / divisor
    additive = data.additive and not (before and growth_rate(values[nonzero], fitted[nonzero], target.rounding))

    sizes, level = np.abs(residuals), _gentle_level(tail, floor(raw))
    whitened, top = sizes, largest_lined_up(sizes, level, target.chance)
    if found:
        whitened, tail = _scaled(sizes, [1 / scale for scale in scales]), Tail.of(values, floor(values))
        level = _gentle_level(tail, floor(values))
        top = top if top and largest_lined_up(whitened, level, target.chance) else 0.0
    if top or not additive:
        widest = max(float(np.max(whitened * (sizes <= top))), level) if top else level
        loss: Loss = replace(Gentle.at(widest, values, tail, 0.0), cap=max(_CAP * level, _ROOM * widest))
    else:
        loss = Huber.tuned(values, tail, floor(values), 0.0)
        if blur is not None and data.count >= ENTRIES_TO_LEARN and leverage < _MOST_LEVERAGE:
            loss = _learned(loss, values, tail, blur, leverage, uneven=bool(found))
    present = sizes <= (_ROOM * top or gross)
    present = present if data.complete else present & target.seen
    count = int(np.count_nonzero(present))
    return Noise(scales, loss, None if count == data.size else present, count, additive, top)


def _gentle_level(tail: Tail, floor: float) -> float:
    return max(_REACH * quantiles(np.sort(np.abs(tail.clean)), [0.95])[0], floor)


def _learned(huber: Loss, values: Array, tail: Tail, blur: float, leverage: float, *, uneven: bool) -> Loss:
    """The learned score if it is clearly better than Huber's."""
    for sample in (values[::2], values):  # One sample in a hundred shows a gain by chance.
        learned = Learned.tuned(sample, tail, blur, blind_to_scale=uneven and tail.skewed)
        # Where the noise has atoms, the fit is only as exact as the table's cells.
        if learned.variance + learned.cell**2 / max(leverage, 1e-4) / 4 >= WORTH_LEARNING * huber.variance:
            return huber
    # A skewed score would follow the residuals wherever they drift, so it is tied to a noise of mean zero.
    mean, chance = float(tail.clean.mean()), 2 * float(tail.clean.std()) / math.sqrt(len(tail.clean))
    centred, centre = tail.clean - mean + min(max(mean, -chance), chance), 0.0
    for _ in range(4 * tail.skewed):
        centre += 0.7 * float(learned.psi(centred - centre).mean())
    return replace(learned, centre=centre)
