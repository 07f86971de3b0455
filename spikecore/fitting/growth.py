"""Choose a Tucker model's ranks again from its pseudo-data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.cp import CP
from spikecore.fitting.evidence import Candidate, is_small
from spikecore.fitting.objective import Objective, Point, dense
from spikecore.fitting.observed import Data
from spikecore.fitting.search import Rough
from spikecore.fitting.subspaces import adapted, new_directions, pruned, within
from spikecore.fitting.tucker import Tucker
from spikecore.fitting.tuning import pilot
from spikecore.fitting.validation import can_spare, held_out_variance

# Parameters for each observed entry: what needs no check, what leaves room for a sharp loss, and the most.
FEW, MANY, _MOST = 0.02, 0.2, 0.4
_GROWTH = 2.5  # The most by which a round may multiply the parameters before the held-out entries check it.
_FIRST_RANKS = 8  # Ranks up to about this need no such caution.
_LEAP = 2**19  # From this many entries, a tensor without gaps may take any ranks in one round.


def core_noise(data: Data, variance: float, sigma: float | None) -> float:
    """The noise in an entry of the core. `sigma` is the user's, if any."""
    return (sigma or math.sqrt(variance)) * math.sqrt(data.size / data.count)


@dataclass(frozen=True, eq=False)
class Growth:
    """From a whitened model and its pulls. `ranks` and `sigma` are the user's, if any."""

    objective: Objective
    point: Point[Tucker]
    ranks: Sequence[int] | None
    sigma: float | None

    def model(self) -> Tucker | None:
        """The model with other ranks, or None if they stay as they are."""
        data, old = self.objective.data, self.point.model
        found = None if is_small(data) and not old.core.any() else new_directions(self.point.downhill[0], self._known)
        new = self._with_directions(*found) if found else self._reconsidered() if old.core.any() else old
        exact = self.objective.variance <= (100 * np.finfo(data.dtype).eps * np.abs(old.core).max()) ** 2
        # A component may be too weak, too small or too concentrated for an unfolding to show.
        look_further = new is old or not (exact or new.parameters > old.parameters or found or self.ranks)
        if look_further and (self.further.strength > 1 or self.ranks):
            new = self._with_component()
        if new.core.shape == old.core.shape and new.core.any() == old.core.any():
            return None
        return self.objective.unwhiten(new if self.ranks else self._affordable(new))

    @cached_property
    def further(self) -> Candidate:
        """The best single component of the residuals."""
        data, whitened, empty = self.objective.data, self.point.model, CP.empty(self.objective.data.shape)
        fitted = dense(self.objective.unwhiten(whitened), data.shape, self.objective.dtype)
        np.subtract(data.read(tuple(map(slice, data.shape))), fitted, out=fitted)
        left = Data(fitted, counts=data.counts, seed=data.seed)
        return Rough.of(empty, pilot(left, empty, None), thorough=not whitened.core.any()).next

    @cached_property
    def _known(self) -> list[Array]:
        return [basis[:, : basis.shape[1] * self.point.model.core.any()] for basis in self.point.model.bases]

    @cached_property
    def _level(self) -> float:
        variance = max(self.objective.variance, held_out_variance(self.objective, self.point.model))
        return core_noise(self.objective.data, variance, self.sigma)

    def _fitted(self) -> Array:
        return dense(self.point.model, self.objective.data.shape, self.objective.dtype)

    def _pseudo_data(self) -> Array:
        data, target = self.objective.data, self._fitted()
        target += self.point.downhill[0] if data.complete else self.point.downhill[0] * (data.size / data.count)
        return target

    def _with_directions(self, mode: int, vectors: Array) -> Tucker:
        old, target = self.point.model, self._pseudo_data()
        bases = [_joined(basis, vectors) if k == mode else None for k, basis in enumerate(self._known)]
        new = adapted(target, bases, self._level, 1, self.ranks)
        if new.parameters <= old.parameters and vectors.shape[1] > old.rank:
            # Many equal components make up most of the level, and hide each other.
            return adapted(target, bases, self._level, vectors.shape[1], self.ranks)
        return new

    def _reconsidered(self) -> Tucker:
        new = adapted(self._pseudo_data(), self.point.model.bases, self._level, 1, self.ranks)
        return new if self.ranks else pruned(new, self._level)

    def _with_component(self) -> Tucker:
        extra = self.objective.whiten(self.further.model)
        if self.further.strength > 1:  # The pulls may have clipped it.
            target = self._fitted()
            target += dense(extra, target.shape, self.objective.dtype)
        else:
            target = self._pseudo_data()
        return adapted(target, list(map(_joined, self._known, extra.factors)), self._level, 1, self.ranks)

    def _affordable(self, new: Tucker) -> Tucker:
        """Gaps and clipping fake directions until the model is close, so it grows by steps."""
        data, had = self.objective.data, self.point.model.parameters
        budget = max(_GROWTH * had, FEW * data.count, min(_FIRST_RANKS * sum(data.shape), MANY * data.count))
        # A tiny tensor needs most of its entries for any model, and has none to check with.
        budget = min(budget, max(_MOST * data.count, had)) if can_spare(data) else 2 * _MOST * data.count
        stepped = [basis.shape[1] * 3 // 2 + 1 for basis in self._known]
        return within(new, budget, data.shape if data.complete and data.size > _LEAP else stepped)


def _joined(basis: Array, vectors: Array) -> Array:
    return np.linalg.qr(np.hstack([basis, vectors]))[0]
