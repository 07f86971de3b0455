"""From a rough fit to the final one: efficient if the residuals are independent noise, and gentle if not."""

import math
from dataclasses import replace

import numpy as np

from spikecore.fitting.losses import Huber
from spikecore.fitting.objective import M, Objective
from spikecore.fitting.observed import Data
from spikecore.fitting.solver import FINE, Solution, minimise
from spikecore.fitting.tuning import efficient, gentle, settle

_ALL_SQUARES = 0.9995  # If Huber's loss squares this share of the residuals, it is least squares already.


def refine(data: Data, model: M, before: Objective, approximate: bool, max_iter: int) -> tuple[Solution[M], float]:
    """Return the fit, and the variance that not knowing the noise's centre adds along a constant."""
    if not approximate and data.additive:
        start, tuned = model, before
        if before.loss.skewed:  # The search left the mean loose, which would blur a learned score.
            rough = recentred(minimise(replace(before, data=data), model, FINE, 0), max_iter)[0]
            start, tuned = rough.model, rough.objective
        solution, drift = recentred(settle(data, start, efficient, FINE, max_iter, tuned), max_iter)
        if least_squares_agrees(solution):
            return solution, drift
    return settle(data, model, gentle, FINE, max_iter, before), 0.0


def recentred(solution: Solution[M], max_iter: int) -> tuple[Solution[M], float]:
    """Let the residuals' mean fix the centre of skewed noise, as far as the loss cannot.

    A model that can imitate a constant follows the centre of its loss. The noise has mean zero, so the loss is
    shifted to where the two sources of evidence, weighted by their precisions, balance.
    """
    objective, whitened = solution.objective, solution.whitened
    data, loss = objective.data, objective.loss
    if not loss.skewed or (share := whitened.share_of_a_constant(data)) * data.count < 0.1 * len(data.few.values):
        return solution, 0.0
    sums, gross = np.zeros(4), loss.gross
    for number, terms in objective.in_boxes(whitened, range(len(data.boxes))):
        clean, psi = objective.ignoring(number, (np.abs(terms.centred) <= gross).astype(terms.centred.dtype), terms.psi)
        residuals = (terms.centred + loss.centre) * clean
        sums += [clean.sum(), psi.sum(), residuals.sum(), np.vdot(residuals, residuals)]
    pull, mean, square = sums[1] / loss.slope / data.count, sums[2] / sums[0], sums[3] / sums[0]
    trust = min(loss.variance / square, 1.0) if square else 1.0
    shift = (share * trust * mean - pull) / (1 - share + share**2 * trust)
    again = minimise(replace(objective, loss=replace(loss, centre=loss.centre - shift)), solution.model, FINE, max_iter)
    drift = (1 - trust) / (1 - (1 - trust) * share) * objective.variance / data.count
    n_iter, converged = solution.n_iter + again.n_iter, solution.converged and again.converged
    return replace(again, n_iter=n_iter, converged=converged), drift


def least_squares_agrees(solution: Solution[M]) -> bool:
    """Whether one gentle step would move the fit by no more than chance.

    If the model is right and the noise independent, every loss leads to the same place. If not, a sharp loss
    would fit the most typical entries instead of the tensor.
    """
    ours, data = solution.objective, solution.objective.data
    if isinstance(ours.loss, Huber) and not ours.scales and ours.loss.slope > _ALL_SQUARES:
        return True
    objective = gentle(data, solution.model, ours)
    model = objective.whiten(solution.model)
    pulls, leverage = objective.at(model, data.few).pulls, model.leverage(data.few)
    expected = max(float(pulls**2 @ leverage / leverage.sum()), objective.variance) * model.parameters
    distance = 2 * model.steps(data)[-1](objective.evaluate(model))(0.0)[1]
    return distance <= (1.5 + 4 * math.sqrt(2 / model.parameters)) * expected
