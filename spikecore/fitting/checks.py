"""Tests that decide which stage's answer `fit` may keep."""

import math

import numpy as np

from spikecore.fitting.observed import Data
from spikecore.fitting.residuals import Model, centre_of, centred_images, sweep
from spikecore.fitting.scores import Gentle
from spikecore.fitting.scoring import State
from spikecore.fitting.start import noise_ceiling
from spikecore.fitting.tail import Tail

# Clipping skewed noise of uneven scale biases the unscaled step a little, so a smaller sine is let pass there.
_MATERIAL = 0.03


def _chance(data: Data) -> float:
    """How many times its expectation a sum of squared errors may be, by chance."""
    return 1.5 + 4 * math.sqrt(2 / data.parameters)


def noise_is_independent(data: Data, model: Model) -> bool:
    """Whether least squares, spared the gross errors, would stay at `model` but for chance.

    Under a rank-one signal and independent noise, every score leads to the same place. Where rank one is only an
    approximation they do not, and a sharp score would fit the most typical entries instead of the tensor.
    """
    # Slice scales can hide a misfit, or smear gross errors into a tail, so the unscaled data have a say too.
    if model.scales and not _stays(data, model.with_scales(None), _MATERIAL):
        return False
    return _stays(data, model, 100 * float(np.finfo(data.tensor.dtype).eps))


def _stays(data: Data, model: Model, negligible: float) -> bool:
    """Compare one gentle step from `model` with its size under chance, plus a `negligible` sine."""
    residuals = model.on_sample(data)[0]
    score = Gentle.tuned(residuals, 0.0, Tail.of(np.sort(residuals), data.typical), relative=False)
    raw = model.with_scales(None)
    scales = model.scales or [np.ones(size) for size in data.tensor.shape]
    probes = [vector * scale for vector, scale in zip(raw.vectors, scales, strict=True)]
    sums = sweep(data, model, score, probes=probes, squares=True, moments=True)
    centre, coverage = centre_of(data, score, sums), data.count / data.tensor.size
    if centre.value**2 > (model.weight**2 * coverage + 9 * centre.variance) / data.count:
        return False
    pull = expected = 0.0
    images = centred_images(score, sums, centre.value)
    for image, squares, ones, scale in zip(images, sums.psi_squared, sums.ones, scales, strict=True):
        pull += float(scale**2 @ image**2)
        expected += float(scale**2 @ (squares / score.slope**2 + ones**2 * centre.variance / data.count))
    return pull <= _chance(data) * expected + (negligible * raw.weight * coverage) ** 2


def agrees(data: Data, sharp: State, safe: State) -> bool:
    """Whether the learned score moved the fit by no more than the error of Huber's could account for."""
    a, b = sharp.model, safe.model
    cosine = math.prod(float(u @ v) for u, v in zip(a.vectors, b.vectors, strict=True))
    distance = (a.weight**2 + b.weight**2 - 2 * a.weight * b.weight * cosine) * data.count / data.tensor.size
    return distance <= 2 * _chance(data) * (safe.score.variance * data.parameters + safe.centre.variance)


def is_too_small_for_scores(data: Data) -> bool:
    """Bounded scores of few entries cannot reach the noise ceiling, however strong the signal."""
    return data.count < 16 * noise_ceiling(data) ** 2


def towers_over_noise(data: Data, state: State) -> bool:
    """Whether the fit, less as many of its largest entries as it has parameters, is far above what noise gives."""
    fitted = np.sort(state.model.on_sample(data)[1] ** 2)
    spare = 1 - data.parameters / data.count
    if spare <= 0:
        return False
    energy = float(fitted[: int(spare * len(fitted))].sum()) * data.count / len(fitted)
    return energy > state.score.variance / spare**2 * noise_ceiling(data) ** 2
