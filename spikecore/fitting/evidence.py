"""Does a further component stand out of a model's residuals?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spikecore.core.kernels import contract, inner
from spikecore.core.modes import multiply
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor
from spikecore.fitting.cp import CP
from spikecore.fitting.losses import Huber, Learned
from spikecore.fitting.objective import Model, Objective
from spikecore.fitting.observed import Data
from spikecore.fitting.solver import FINE, ROUGH
from spikecore.fitting.start import Scores, across_weak_links, feasible, subspaces
from spikecore.fitting.tuning import Tuner, efficient, monotone, noise_ceiling, pilot, settle, squares

_POWER_STEPS, _SQUARES_STEPS, _TRIAL_STEPS = 8, 12, 40
_SATURATED = 16  # With fewer entries than this many squared ceilings, bounded scores may never reach the ceiling.
_SHARPER = 0.9  # The learned score gets a turn if its variance is below this share of Huber's.
_WINDOW = 64  # Dependence is measured on a matrix of at most this many rows and columns.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model with one more component, last; it stands out if `strength` is above 1. `tune` keeps it in sight."""

    model: CP
    strength: float
    tune: Tuner = monotone
    dependent: bool = False  # Whether it would stand out of independent noise.


def further_component(objective: Objective, model: CP, scores: Scores, *, thorough: bool) -> Candidate:
    """The first candidate that stands out, or else the strongest.

    A `thorough` search also tries the starts that only help at the very threshold.
    """
    tried, exact = [], model.rank > 0 and _is_exact(model, objective.data)
    for candidate in _candidates(objective, model, scores, thorough):
        if exact:  # What is left is rounding.
            return replace(candidate, strength=0.0, dependent=False)
        tried.append(candidate)
        if candidate.strength > 1:
            break
    return replace(max(tried, key=lambda one: one.strength), dependent=any(one.dependent for one in tried))


def _candidates(objective: Objective, model: CP, scores: Scores, thorough: bool) -> Iterator[Candidate]:
    data, whitened = objective.data, objective.whiten(model)
    small = is_small(data)
    for number, candidate in enumerate(_spectral(objective, model, scores)):
        if small and not number:
            yield _tried(objective, model, candidate, scores)
        if candidate.dependent or not small:
            yield candidate
        if not thorough:
            break
    if level := _crowded_level(objective, whitened):
        wide = replace(objective, loss=Huber(level=level, cap=math.inf), gross=math.inf)
        yield _tried(objective, model, next(_spectral(wide, model, Scores.of(wide, whitened))), scores)
    # The noise's own score can show a signal that no clipping can, above all where its density has an edge or an atom.
    sharp = efficient(data, model, objective) if thorough else objective
    if isinstance(sharp.loss, Learned) and sharp.variance < _SHARPER * objective.variance:
        for candidate in _spectral(sharp, model, Scores.of(sharp, whitened)):
            yield replace(candidate, tune=efficient)


class _Squared(Tensor):
    def read(self, box: Any = ...) -> Array:
        return np.square(super().read(box))


def _spectral(objective: Objective, model: CP, scores: Scores) -> Iterator[Candidate]:
    """One candidate from each spectral start."""
    tensor, data = scores.tensor, objective.data
    ceiling = noise_ceiling(data.shape)
    for bases, _ in subspaces(tensor, 1):
        value, vectors = _climbed(scores, [basis[:, 0] for basis in bases])
        strength = abs(value) / math.sqrt(scores.variance) / ceiling
        if dependent := strength > 1:
            # A few large scores under concentrated vectors count as few, not as large.
            shares = [vector**2 for vector in vectors]
            own = float(contract(_Squared(tensor.array, precision=np.float32), shares, [0])[0] @ shares[0])
            raised = noise_ceiling(data.shape, inflation(tensor, [vector[:, None] for vector in vectors])[:, 0])
            strength *= min(math.sqrt(scores.variance / own), ceiling / raised, 1)
        if data.links.weak:
            value = inner(tensor, vectors := across_weak_links(tensor))
        seen = math.prod(float(share @ vector**2) for share, vector in zip(data.coverage, vectors, strict=True))
        component = feasible(model, np.array([value * scores.unit / seen]), [vector[:, None] for vector in vectors])
        yield Candidate(model + objective.unwhiten(component), strength, dependent=dependent)


def _climbed(scores: Scores, vectors: list[Array]) -> tuple[float, list[Array]]:
    """Take power steps, which cost far less than the solver's, until one moves by less than a rough fit's precision."""
    for _ in range(_POWER_STEPS):
        images = contract(scores.tensor, vectors, range(len(vectors)))
        before, lengths = float(images[0] @ vectors[0]), np.array([np.linalg.norm(image) for image in images])
        if not before:
            return 0.0, vectors
        vectors = [image / math.copysign(length, before) for image, length in zip(images, lengths, strict=True)]
        if np.sum(lengths**2 - before**2) <= ROUGH**2 * sum(scores.tensor.shape) * scores.variance:
            break
    return math.copysign(lengths.max(), before), vectors


def _tried(objective: Objective, model: CP, candidate: Candidate, scores: Scores) -> Candidate:
    """Fit the candidate, and judge it by the fall in a bounded loss, to which outliers add little."""
    data = objective.data
    if (spare := data.count - candidate.model.parameters) <= 0 and model.rank:
        return Candidate(candidate.model, 0.0)
    # A bounded loss can lose sight of a short slice that starts far off, so least squares offers a start as well.
    starts = [candidate.model]
    if is_small(data):
        starts.append(settle(data, candidate.model, squares, FINE, _SQUARES_STEPS).model)
    start = min(starts, key=lambda start: float(np.abs(data.few.values - start.at(data.few)).sum()))
    trial = settle(data, start, pilot, ROUGH, _TRIAL_STEPS, objective)
    if spare <= 0:  # Nothing can judge it, but `fit` returns a first component regardless.
        return Candidate(trial.model, 0.0)
    judge = pilot(data, trial.model, trial.objective, grows=False)
    before, after = (judge.value(judge.whiten(one)) for one in (model, trial.model))
    old, new = (judge.at(judge.whiten(one), data.few).losses for one in (model, trial.model))
    before -= float(np.sort(old - new)[-1]) / judge.loss.slope  # Any one entry can be fitted, and proves nothing.
    ceiling = noise_ceiling(data.shape, inflation(scores.tensor, judge.whiten(trial.model[-1:]).factors)[:, 0])
    # Fitted to noise, a component takes this much of it, and so makes the rest look smaller.
    taken = sum(math.sqrt(size - 1) for size in data.shape) ** 2
    left = max((data.count - model.parameters - taken) / spare, 1 / _SATURATED) / (1 + _SATURATED / spare)
    if _is_exact(trial.model, data) and not _is_exact(model, data):
        return Candidate(trial.model, math.inf)
    # In heavy tails each entry that a component can fit exactly is worth more than the variance.
    worth = max(judge.variance, 2 * after / spare)
    return Candidate(trial.model, math.sqrt(max(2 * (before - after) * min(left, 1) / worth, 0)) / ceiling)


def is_small(data: Data) -> bool:
    """Too small for bounded scores to be sure to show a signal, or for limit laws to rule one out."""
    return data.count < _SATURATED * noise_ceiling(data.shape) ** 2


def _is_exact(model: CP, data: Data) -> bool:
    """To two thirds of the digits of the data's type."""
    errors, sizes = np.abs(data.few.values - (fitted := model.at(data.few))), np.abs(fitted)
    return bool(errors.mean() <= np.finfo(data.dtype).eps ** (2 / 3) * sizes.mean())


def _crowded_level(objective: Objective, whitened: Model) -> float:
    """The size of the largest residuals if they crowd into a few slices, as lone outliers would not; or else 0."""
    data, entries = objective.data, objective.data.few
    entries = entries[np.random.default_rng(0).permutation(len(entries.values))]  # Ties must not follow the index.
    sizes = np.abs(objective.at(whitened, entries).centred)
    raw = np.abs(entries.values - objective.unwhiten(whitened).at(entries))
    order, best = np.argsort(-raw)[: len(sizes) // 8], (5.0, 0.0)  # It takes five standard deviations.
    for count in (count for count in (8, 32, 128, 512) if count <= len(order)):
        pairs = expected = 0.0
        for index, size in zip(entries.indices, data.shape, strict=True):
            counts = np.bincount(index[order[:count]])
            pairs += float(counts @ (counts - 1)) / 2 * (size > 1)
            expected += count * (count - 1) / 2 * float(np.sum((np.bincount(index) / len(index)) ** 2)) * (size > 1)
        best = max(best, ((pairs - expected) / math.sqrt(expected + 1), float(np.median(sizes[order[:count]]))))
    return best[1] if best[1] > objective.loss.largest_psi else 0.0


def inflation(scores: Tensor, factors: Sequence[Array]) -> Array:
    """For each mode and column, how many times larger the noise's variance is along it than along other directions.

    Contracting with the column leaves a matrix. Its median singular value follows the noise and not a few
    components, and is compared with that under random signs. A matrix has nothing left to compare, and gets 1.
    """
    ratios, rng = np.ones((len(factors), factors[0].shape[1])), np.random.default_rng(0)
    for mode, factor in enumerate(factors):
        others = sorted((k for k in range(scores.ndim) if k != mode), key=lambda k: -scores.shape[k])
        window = [slice(None) if k == mode else slice(_WINDOW if k == others[0] else 8) for k in range(scores.ndim)]
        if len(others) == 2:
            window[others[1]] = slice(_WINDOW)
        probes = np.hstack([factor, rng.choice([-1, 1], (len(factor), 3)) / math.sqrt(len(factor))])
        block = multiply(scores.read(tuple(window)), probes.T.astype(scores.dtype), mode).transpose(mode, *others)
        matrices = block.reshape(*block.shape[:2], -1)
        if min(matrices.shape[1:]) < 3:
            continue
        wide = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.mT
        bulk = np.median(np.linalg.eigvalsh(wide @ wide.mT), axis=1)
        chance = 1 + 6 / math.sqrt(matrices[0].size)  # About two and a half standard deviations of the ratio.
        ratio = bulk[:-3] / max(bulk[-3:].mean(), max(matrices.shape[1:]))
        ratios[mode] = np.where(ratio > chance, ratio, 1)
    return ratios
