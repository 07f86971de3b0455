"""Judge components against the noise that a larger model leaves: the Tucker posterior that `denoise` returns."""

import math
from functools import cached_property

import numpy as np

from spikecore.core.options import Array
from spikecore.core.tensor import Tensor
from spikecore.fitting.data.observed import Data
from spikecore.fitting.models.cp import CP
from spikecore.fitting.noise.tuning import noise_ceiling
from spikecore.fitting.selection.start import feasible, least_squares
from spikecore.fitting.tucker.cooling import Cooling
from spikecore.fitting.tucker.posterior import energy

_SWEEPS = 300
_MOST_RANK, _ROUNDING = 10, 1e-6  # It is rewritten up to this rank, and to within this share of its energy.
_LONE = 0.05  # An entry with more than this share of a fall may be an outlier.
_LEFT = 0.9  # A component that leaves less than this share of the rest takes much of it.
_ONE_ENTRY = 25  # The most noise variances that an entry counts for, unless enough others for a verdict do too.


class LargerModel:
    """It is fitted on first use. It has tried the large residuals as signal, and its priors keep its fills tame."""

    def __init__(self, data: Data, like: CP) -> None:
        self._data, self._like = data, like

    @cached_property
    def _cooled(self) -> Cooling:
        return Cooling(self._data, None, None, _SWEEPS)

    @property
    def is_fitted(self) -> bool:
        return "_cooled" in vars(self)

    @property
    def scores(self) -> Tensor:
        return Tensor(self._cooled.scores / math.sqrt(self._cooled.temperature))

    @cached_property
    def _rewriting(self) -> tuple[list[CP], bool]:
        cooled, found, rests = self._cooled, [self._like], [energy(self._cooled.fit * self._cooled.target.seen)]
        noise = max(cooled.temperature * noise_ceiling(self._data) ** 2, _ROUNDING * rests[0])
        core, loadings = cooled.posterior.core, sum(basis.size for basis in cooled.bases)
        # A core that outweighs its loadings has taken in dependent noise, and what it leaves is no measure.
        if cooled.posterior.empty or core.size > loadings * max(core.ndim - 2, 1) ** 2:
            return [], False
        for rank in range(1, _MOST_RANK + 1):
            model = least_squares(cooled.fit.astype(float), rank, cooled.temperature / 10)
            rests.append(energy((cooled.fit - model.dense()) * cooled.target.seen))
            model = feasible(self._like, model.weights, model.factors) if self._like.nonnegative else model
            found.append(model.scaled(cooled.noise.scales))
            if rests[-1] < noise:
                return found, True
            if (rank >= max(core.shape) + 2 or max(core.shape) > _MOST_RANK) and rests[-1] > _LEFT * rests[-2]:
                break
        return found[: 1 + int(np.cumprod(np.array(rests[1:]) < _LEFT * np.array(rests[:-1])).sum())], False

    @property
    def nearest(self) -> list[CP]:
        """The CP models nearest to it, by rank: until only noise is left, or else while each takes much of the rest."""
        return self._rewriting[0]

    def rewritten(self, rank: int) -> CP | None:
        """The last of `nearest`, if it has this rank and leaves only noise."""
        return self.nearest[-1] if self._rewriting[1] and len(self.nearest) == rank + 1 else None

    def gain(self, old: CP, new: CP) -> float:
        """The root of the fall in squared misfit, in units of the noise, as far as many entries bear it out."""
        cooled = self._cooled
        before, after = (cooled.target.residuals(cooled.values, one.dense(cooled.values.dtype)) for one in (old, new))
        # The bulk of skewed noise is off centre. That is no signal if the far entries could make up for it.
        allowed = abs(float(after.sum())) + 4 * math.sqrt(energy(after))
        offset = np.clip(float((before - after).sum()), -allowed, allowed) / self._data.count * cooled.target.seen
        return math.sqrt(max(min(self._fall(before, after), self._fall(before - offset, after)), 0))

    def _fall(self, before: Array, after: Array) -> float:
        falls = (
            self._cooled.noise.whiten(before) ** 2 - self._cooled.noise.whiten(after) ** 2
        ) / self._cooled.temperature
        # A component that sits on one outlier can also fit the fibres through it, which proves nothing.
        peak = np.unravel_index(falls.argmax(), falls.shape)
        for mode in range(falls.ndim if falls[peak] > _LONE * falls.sum() else 0):
            fibre = falls[*peak[:mode], :, *peak[mode + 1 :]]
            np.minimum(fibre, 0, out=fibre)
        count = min(math.ceil(noise_ceiling(self._data) ** 2 / _ONE_ENTRY), falls.size)
        most = max(np.partition(falls, -count, axis=None)[-count], _ONE_ENTRY)
        return float(falls.clip(-most, most).sum(dtype=float))

    def prefers(self, new: CP, old: CP) -> bool:
        return self.gain(old, new) > noise_ceiling(self._data)
