"""The default `denoise`: a Tucker model that grows while the data support it, and is then shrunk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.cp import CP
from spikecore.fitting.evidence import ROUGH, is_small
from spikecore.fitting.objective import Model, Objective, Point
from spikecore.fitting.observed import Data
from spikecore.fitting.refinement import refine
from spikecore.fitting.search import Rough
from spikecore.fitting.solver import Solution
from spikecore.fitting.subspaces import adapted, new_directions, pruned, shrunk, within
from spikecore.fitting.tucker import Tucker
from spikecore.fitting.tuning import gentle, pilot, settle
from spikecore.fitting.validation import can_spare, held_out_losses, held_out_variance, is_clearly_worse, with_held_out

_ROUNDS = 20
_WORK = 2**19  # Entries times iterations in a round. A large tensor gets two iterations.
_MUCH = 0.1  # Removing more than this share of the fit's energy is worth a warning if it has structure.
_PRECISION = 0.15  # In standard errors. Stopping there adds 1% to the error.
_SETTLED = 0.05  # A round that changes the parameters by less than this share is the last.
_GROWTH = 2.5  # The most by which a round may multiply the parameters before the held-out entries check it.
# Parameters for each observed entry: what needs no check, what leaves room for a sharp loss, and the most.
_FEW, _MANY, _MOST = 0.02, 0.2, 0.4


@dataclass(frozen=True, eq=False)
class Smoothed:
    """The shrunk model, the fit before shrinking, and whether a component was left because it could not be checked."""

    model: Tucker
    solution: Solution[Tucker]
    doubtful: bool


@dataclass(frozen=True, eq=False)
class Smoother:
    """`ranks` and `sigma` are the user's, if any."""

    data: Data
    ranks: Sequence[int] | None
    sigma: float | None

    def run(self, max_iter: int) -> Smoothed | None:
        """None if nothing stands out of the noise."""
        training, shape = with_held_out(self.data), self.data.shape
        objective = _monotone(self.data, CP.empty(shape), None)
        zero = Tucker(np.zeros([1] * len(shape)), [np.eye(size, 1) for size in shape])
        best, model = None, self._grown(objective, objective.evaluate(zero))
        steps = min(max(_WORK // self.data.size, 2), 30)
        for _ in range(_ROUNDS):
            if model is None:
                break
            data = training if model.parameters > _FEW * self.data.count else self.data
            solution = settle(data, model, _monotone, ROUGH, steps, objective)
            objective = solution.objective
            # A model that has seen the held-out entries would have an unfair advantage.
            if best is not None and best.objective.data is data is training and self._predicts_worse(solution, best):
                break
            settled = best is not None and abs(model.parameters / best.model.parameters - 1) < _SETTLED
            best = solution
            if settled and (solution.converged or solution.model.parameters > _FEW * self.data.count):
                break
            model = self._grown(objective, solution.point) or (None if solution.converged else solution.model)
        if best is None:
            return None
        # A sharp loss needs additive noise, and entries to spare: it would fit one exactly for each parameter.
        objective = pilot(self.data, best.model, best.objective)
        approximate = objective.growth > 0 or best.model.parameters > _MANY * self.data.count
        solution = refine(self.data, best.model, objective, approximate, max_iter, _PRECISION)[0]
        removed = self.data.size * best.objective.variance > _MUCH * np.sum(best.whitened.core**2)
        doubtful = model is not None and bool(removed) and _rank_one_search(best.objective, best.whitened).leftover
        return Smoothed(self._shrunk(solution), solution, doubtful)

    def _predicts_worse(self, solution: Solution[Tucker], best: Solution[Tucker]) -> bool:
        """The held-out entries cannot confirm one weak component, but they would confirm many."""
        judge = gentle(solution.objective.data, solution.model, solution.objective)
        old, new = held_out_losses(judge, [self._shrunk(best), self._shrunk(solution)])
        many = solution.model.parameters - best.model.parameters > _FEW * self.data.count
        return is_clearly_worse(new, old) or bool(many and new.sum() > old.sum())

    def _level(self, data: Data, variance: float) -> float:
        """The noise in an entry of the core."""
        return (self.sigma or math.sqrt(variance)) * math.sqrt(data.size / data.count)

    def _shrunk(self, solution: Solution[Tucker]) -> Tucker:
        objective = solution.objective
        return objective.unwhiten(shrunk(solution.whitened, self._level(objective.data, objective.variance)))

    def _grown(self, objective: Objective, point: Point[Tucker]) -> Tucker | None:
        """The model with its ranks chosen again from the pseudo-data, or None if they stay as they are."""
        data, old, (pulls,) = objective.data, point.model, point.downhill
        level = self._level(data, max(objective.variance, held_out_variance(objective, old)))
        known = [basis[:, : basis.shape[1] * old.core.any()] for basis in old.bases]
        target = old.predict((slice(None),) * pulls.ndim, objective.dtype)
        target += pulls * (data.size / data.count)
        new = old
        if found := None if is_small(data) and not old.core.any() else new_directions(pulls, known):
            mode, vectors = found
            bases = [_joined(known[k], vectors) if k == mode else None for k in range(pulls.ndim)]
            new = adapted(target, bases, level, 1, self.ranks)
            if not _is_larger(new, old) and vectors.shape[1] > old.rank:
                # Many equal components make up most of `level`, and hide each other.
                new = adapted(target, bases, level, vectors.shape[1], self.ranks)
        elif old.core.any():
            new = adapted(target, old.bases, level, 1, self.ranks)
            new = new if self.ranks else pruned(new, level)
        exact = objective.variance <= (100 * np.finfo(data.dtype).eps * np.abs(old.core).max()) ** 2
        if new is old or not (exact or _is_larger(new, old) or found or self.ranks):
            # A component may be too weak, too small or too concentrated for an unfolding to show.
            rough = _rank_one_search(objective, old)
            extra = objective.whiten(rough.next.model)
            if rough.leftover:
                target += extra.predict((slice(None),) * pulls.ndim, objective.dtype) - pulls * (data.size / data.count)
            if rough.leftover or self.ranks:
                new = adapted(target, list(map(_joined, known, extra.factors)), level, 1, self.ranks)
        same = new.core.shape == old.core.shape and new.core.any() == old.core.any()
        if same:
            return None
        if not self.ranks:
            # Gaps and clipping fake directions until the model is close, so only a large, whole tensor may leap.
            had = np.array([basis.shape[1] for basis in known])
            budget = max(_GROWTH * old.parameters, _FEW * data.count, min(8 * sum(data.shape), _MANY * data.count))
            # A tiny tensor needs most of its entries for any model, and has none to check with.
            budget = min(budget, max(_MOST * data.count, old.parameters)) if can_spare(data) else 2 * _MOST * data.count
            new = within(
                new, budget, data.shape if data.complete and data.size > _WORK else (had + 1 + had // 2).tolist()
            )
        return objective.unwhiten(new)


def _is_larger(new: Tucker, old: Tucker) -> bool:
    return new.parameters > old.parameters


def _joined(basis: Array, vectors: Array) -> Array:
    return np.linalg.qr(np.hstack([basis, vectors]))[0]


def _monotone(data: Data, model: Model, before: Objective | None) -> Objective:
    """The search's loss with no cap below the signal's size, which could shut out a patch that is yet to be fitted."""
    objective = pilot(data, model, before)
    raw, whitened = (float(np.abs(one.at(data.few)).max()) for one in (model, objective.whiten(model)))
    cap = min(max(objective.loss.gross, whitened), 100 * objective.loss.cap)  # Sums are in single precision.
    loss = replace(objective.loss, cap=max(cap, objective.loss.cap))
    return replace(objective, loss=loss, gross=max(objective.gross, raw))


def _rank_one_search(objective: Objective, whitened: Tucker) -> Rough:
    """Look for one component in the model's residuals."""
    data, everything = objective.data, tuple(map(slice, objective.data.shape))
    fitted, empty = objective.unwhiten(whitened).predict(everything, objective.dtype), CP.empty(data.shape)
    left = Data(np.subtract(data.read(everything), fitted, out=fitted), counts=data.counts, seed=data.seed)
    return Rough.of(empty, pilot(left, empty, None), thorough=not whitened.core.any())
