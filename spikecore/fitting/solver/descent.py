"""One solver for every loss. It takes a step only if that lowers the objective."""

from dataclasses import dataclass

from spikecore.fitting.models.cp import CP, Point
from spikecore.fitting.solver.objective import Objective

# Precisions in standard errors: of a fit during the search, and of the final one.
ROUGH, FINE = 0.3, 0.05
# Levenberg and Marquardt's damping, relative to the curvature. At its top a step is 1% of the undamped one.
_LEAST_DAMPING, _MOST_DAMPING = 1e-3, 100.0


@dataclass(frozen=True, eq=False)
class Solution:
    """A model of the data, and the objective at the start and after each iteration."""

    model: CP
    objective: Objective
    point: Point
    values: list[float]
    converged: bool
    n_iter: int

    @property
    def whitened(self) -> CP:
        return self.point.model


def minimise(objective: Objective, start: CP, precision: float, max_iter: int) -> Solution:
    """Stop when an iteration can move the parameters by no more than `precision` standard errors."""
    point = objective.evaluate(objective.whiten(start))
    steps = point.model.steps(objective.data)
    negligible = precision**2 * start.parameters * objective.variance / 2
    values, dampings, converged = [point.value], [0.0] * len(steps), False
    while not converged and len(values) <= max_iter:
        for number, step in enumerate(steps):
            propose, damping = step(point), dampings[number]
            while damping <= _MOST_DAMPING:
                model, promise = propose(damping)
                if promise <= negligible / len(steps):
                    break
                trial = objective.evaluate(model)
                kept = (point.value - trial.value) / promise if promise > 0 else 0.0
                point = min(point, trial, key=lambda point: point.value)
                if kept > 0.5:
                    damping = damping / 10 if damping >= _LEAST_DAMPING else 0.0
                elif not kept >= 0.25:
                    damping = max(8 * damping, _LEAST_DAMPING)
                if kept > 0:
                    break
            dampings[number] = min(damping, 1.0)
        converged = values[-1] - point.value <= negligible
        values.append(point.value)
    return Solution(objective.unwhiten(point.model), objective, point, values, converged, len(values) - 1)
