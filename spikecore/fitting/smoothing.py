"""The default `denoise`: a Tucker model that grows while the data support it, and is then shrunk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikecore.fitting.cp import CP
from spikecore.fitting.growth import FEW, MANY, Growth, core_noise
from spikecore.fitting.observed import Data
from spikecore.fitting.refinement import refine
from spikecore.fitting.solver import ROUGH, Solution
from spikecore.fitting.subspaces import shrunk
from spikecore.fitting.tucker import Tucker
from spikecore.fitting.tuning import gentle, monotone, pilot, settle
from spikecore.fitting.validation import held_out_losses, is_clearly_worse, with_held_out

_ROUNDS = 20
_WORK = 2**19  # Entries times iterations in a round. A large tensor gets two iterations.
_MUCH = 0.1  # Removing more than this share of the fit's energy is worth a warning if it has structure.
_PRECISION = 0.15  # In standard errors. Stopping there adds 1% to the error.
_SETTLED = 0.05  # A round that changes the parameters by less than this share is the last.


@dataclass(frozen=True, eq=False)
class Smoothed:
    """The shrunk model, the fit before shrinking, and whether much was removed that is not independent noise."""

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
        objective = monotone(self.data, CP.empty(shape), None)
        zero = Tucker(np.zeros([1] * len(shape)), [np.eye(size, 1) for size in shape])
        growth = Growth(objective, objective.evaluate(zero), self.ranks, self.sigma)
        best, model = None, growth.model()
        steps = min(max(_WORK // self.data.size, 2), 30)
        for _ in range(_ROUNDS):
            if model is None:
                break
            data = training if model.parameters > FEW * self.data.count else self.data
            solution = settle(data, model, monotone, ROUGH, steps, objective)
            objective = solution.objective
            # A model that has seen the held-out entries would have an unfair advantage.
            if best is not None and best.objective.data is data is training and self._predicts_worse(solution, best):
                break
            settled = best is not None and abs(model.parameters / best.model.parameters - 1) < _SETTLED
            best, growth = solution, Growth(objective, solution.point, self.ranks, self.sigma)
            if settled and (solution.converged or solution.model.parameters > FEW * self.data.count):
                break
            model = growth.model() or (None if solution.converged else solution.model)
        if best is None:
            return None
        # A sharp loss needs additive noise, and entries to spare: it would fit one exactly for each parameter.
        objective = pilot(self.data, best.model, best.objective)
        approximate = objective.growth > 0 or best.model.parameters > MANY * self.data.count
        solution = refine(self.data, best.model, objective, approximate, max_iter, _PRECISION)[0]
        removed = self.data.size * best.objective.variance > _MUCH * np.sum(best.whitened.core**2)
        doubtful = bool(removed) and (growth.further.strength > 1 or growth.further.dependent)
        return Smoothed(self._shrunk(solution), solution, doubtful)

    def _predicts_worse(self, solution: Solution[Tucker], best: Solution[Tucker]) -> bool:
        """The held-out entries cannot confirm one weak component, but they would confirm many."""
        judge = gentle(solution.objective.data, solution.model, solution.objective)
        old, new = held_out_losses(judge, [self._shrunk(best), self._shrunk(solution)])
        many = solution.model.parameters - best.model.parameters > FEW * self.data.count
        return is_clearly_worse(new, old) or bool(many and new.sum() > old.sum())

    def _shrunk(self, solution: Solution[Tucker]) -> Tucker:
        objective = solution.objective
        return objective.unwhiten(shrunk(solution.whitened, core_noise(objective.data, objective.variance, self.sigma)))
