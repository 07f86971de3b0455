"""From a rough fit to the final one: efficient if the residuals are independent noise, and gentle if not."""

from dataclasses import replace

import numpy as np

from spikecore.fitting.data.observed import Data
from spikecore.fitting.models.cp import CP
from spikecore.fitting.noise.tuning import efficient, gentle, settle
from spikecore.fitting.solver.descent import FINE, Solution, minimise
from spikecore.fitting.solver.objective import Objective


def refine(data: Data, model: CP, before: Objective, approximate: bool, max_iter: int) -> tuple[Solution, float]:
    """Return the fit, and the variance that not knowing the noise's centre adds along a constant."""
    if approximate or not data.additive:
        return settle(data, model, gentle, FINE, max_iter, before), 0.0
    if before.loss.skewed:  # The search left the mean loose, which would blur a learned score.
        rough = recentred(minimise(before, model, FINE, 0), max_iter)[0]
        model, before = rough.model, rough.objective
    return recentred(settle(data, model, efficient, FINE, max_iter, before), max_iter)


def recentred(solution: Solution, max_iter: int) -> tuple[Solution, float]:
    """Let the residuals' mean fix the centre of skewed noise, as far as the loss cannot.

    A model that can imitate a constant follows the centre of its loss. The noise has mean zero, so the loss is
    shifted to where the two sources of evidence, weighted by their precisions, balance.
    """
    objective, whitened = solution.objective, solution.whitened
    data, loss = objective.data, objective.loss
    if not loss.skewed or (share := whitened.response_to_a_constant(data)[1]) * data.count < 0.1 * len(data.few.values):
        return solution, 0.0
    sums, gross = np.zeros(4), loss.gross
    for number, terms in objective.in_boxes(whitened, range(len(data.boxes))):
        clean, psi = objective.ignoring(number, (np.abs(terms.centred) <= gross).astype(terms.centred.dtype), terms.psi)
        residuals = (terms.centred + loss.centre) * clean
        sums += [clean.sum(), psi.sum(), residuals.sum(), np.vdot(residuals, residuals)]
    score, mean, square = sums[1] / loss.slope / data.count, sums[2] / sums[0], sums[3] / sums[0]
    trust = min(loss.variance / square, 1.0) if square else 1.0
    shift = (share * trust * mean - score) / (1 - share + share**2 * trust)
    again = minimise(replace(objective, loss=replace(loss, centre=loss.centre - shift)), solution.model, FINE, max_iter)
    drift = (1 - trust) / (1 - (1 - trust) * share) * objective.variance / data.count
    n_iter, converged = solution.n_iter + again.n_iter, solution.converged and again.converged
    return replace(again, n_iter=n_iter, converged=converged), drift
