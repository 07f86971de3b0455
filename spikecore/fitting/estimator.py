"""`fit`: the order of the stages."""

import math
import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.options import Seed, generator, integer
from spikecore.fitting import checks
from spikecore.fitting.observed import Data, observe
from spikecore.fitting.residuals import Centre, Model
from spikecore.fitting.result import FittedSpike, result
from spikecore.fitting.scales import slice_scales
from spikecore.fitting.scores import Gentle, Huber, Learned
from spikecore.fitting.scoring import State, gentle_stage, huber_stage, learned_stage
from spikecore.fitting.start import Start, noise_ceiling, spectral_start
from spikecore.fitting.tail import Tail
from spikecore.spike import warn_unconverged

# Each stage stops when a step is this fraction of the statistical error.
_ROUGH, _SCORING, _FINE = 1.0, 0.2, 0.02
# Observed entries for each parameter. With fewer, these losses would fit the noise.
_FOR_HUBER, _FOR_LEARNING = 5, 30
_TRIAL_STEPS = 25


class NoSignalWarning(UserWarning):
    """No rank-one signal stands out of the noise."""


def fit(X: ArrayLike, *, max_iter: int = 300, rng: Seed = 0) -> FittedSpike:
    """Estimate a rank-one signal in noise of unknown law, with standard errors and no tuning.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more. NaN and masked entries are missing.
    max_iter : int
        The most steps in a stage. Stopping there warns with `ConvergenceWarning`.
    rng : int or Generator
        Draws the sample of entries from which the noise's law is learned.

    Warns
    -----
    NoSignalWarning
        If no signal stands out of the noise.

    Notes
    -----
    This is not from either paper. A spectral start on clipped entries is refined by Huber's loss, then by the
    noise's own score function, learned from the residuals. If the residuals show that rank one is only an
    approximation, the answer is least squares without the gross errors. The noise is taken to have mean zero.
    docs/fit.md has the details and the limits.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((50, 60, 70), weight=100, noise=sc.noise.Cauchy(), rng=0)
    >>> spike = fit(sample.tensor)
    >>> spike.detected, sc.sin_angle(spike, sample.spike) < 0.15
    (True, True)
    """
    max_iter = integer("max_iter", max_iter)
    data = observe(X, generator(rng))
    outcome = _search(data, max_iter)
    if isinstance(outcome, Model):
        warnings.warn("no rank-one signal stands out of the noise in X; the factors mean nothing", NoSignalWarning, 2)
    elif not outcome.converged:
        warn_unconverged("fit", outcome.n_iter, "raise max_iter")
    return result(data, outcome)


def _search(data: Data, max_iter: int) -> State | Model:
    """Return the fit, or else the best direction found in what looks like noise."""
    ceiling, small = noise_ceiling(data), checks.is_too_small_for_scores(data)

    def stands_out(start: Start, state: State) -> bool:
        return bool(state.model.weight) and (start.strength > ceiling or checks.towers_over_noise(data, state))

    scales = slice_scales(data, data.entries.values)
    values = data.entries.values / data.entries.product(scales) if scales else data.entries.values
    additive = np.mean(data.entries.values == 0) < 0.25  # Noise added to a signal leaves few exact zeros.
    if additive and data.count >= _FOR_HUBER * data.parameters:
        start = spectral_start(data, Huber.tuned(values, 1e-6 * data.typical, data.typical), scales)
        if start.strength > ceiling or small:
            state = _efficient_fit(data, start.model, max_iter)
            if state and stands_out(start, state):
                return state

    tail = Tail.of(np.sort(data.entries.values), data.typical)
    start = spectral_start(data, Gentle.tuned(data.entries.values, 0.0, tail), None)
    guess = start.model
    if start.strength > ceiling or small:
        state = gentle_stage(data, start.model, _FINE, max_iter)
        if stands_out(start, state):
            return state
        guess = state.model

    # Where the noise's density has an edge or an atom, its own score can show a signal that no clipping can.
    if additive and _can_learn(data):
        score = Learned.tuned(values, data, 1e-3 * data.typical)
        start = spectral_start(data, score, scales)
        if start.strength > ceiling:
            centre = Centre(0.0, math.inf)
            state = learned_stage(data, start.model, 10 * score.variance, centre, _SCORING, max_iter)
            if state.model.weight**2 * data.count / data.tensor.size > ceiling**2 * state.score.variance:
                return state
    return guess


def _can_learn(data: Data) -> bool:
    return len(data.entries.values) >= 2000 and data.count >= _FOR_LEARNING * data.parameters


def _efficient_fit(data: Data, model: Model, max_iter: int) -> State | None:
    """Huber's loss and then the learned one; None if the noise does not look independent."""
    safe = huber_stage(data, model, _ROUGH, min(max_iter, _TRIAL_STEPS))
    if not checks.noise_is_independent(data, safe.model):
        return None
    steps = safe.n_iter
    if safe.converged and _can_learn(data) and safe.score.variance > (1e-5 * data.typical) ** 2:
        sharp = learned_stage(data, safe.model, safe.score.variance, safe.centre, _SCORING, min(max_iter, _TRIAL_STEPS))
        steps += sharp.n_iter
        if sharp.converged and checks.agrees(data, sharp, safe):
            return replace(sharp, n_iter=steps)
    final = huber_stage(data, safe.model, _FINE, min(max_iter, 4 * _TRIAL_STEPS))
    if final.converged and checks.noise_is_independent(data, final.model):
        return replace(final, n_iter=steps + final.n_iter)
    return None
