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
from spikecore.fitting.data.observed import Data
from spikecore.fitting.models.cp import CP
from spikecore.fitting.noise.losses import Learned
from spikecore.fitting.noise.tuning import Tuner, efficient, is_exact, monotone, noise_ceiling, settle, squares
from spikecore.fitting.selection.larger import LargerModel
from spikecore.fitting.selection.start import Scores, across_weak_links, feasible, spectral_bases
from spikecore.fitting.solver.descent import FINE, ROUGH
from spikecore.fitting.solver.objective import Objective

_POWER_STEPS, _SQUARES_STEPS = 8, 12
_CROWDED = 5  # Standard deviations, in the number of pairs of large residuals that share a slice.
_SATURATED = 16  # With fewer entries than this many squared ceilings, bounded scores may never reach the ceiling.
_AMPLE = 2**15  # With this many, a mode that is long enough to raise the ceiling also spreads the signal.
_SHARPER = 0.9  # The learned score gets a turn if its variance is below this share of Huber's.
_WINDOW = 64  # Dependence is measured on a matrix of at most this many rows and columns.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model with one more component, last; it stands out if `strength` is above 1. `tune` keeps it in sight."""

    model: CP
    strength: float
    tune: Tuner = monotone
    dependent: bool = False  # Whether it would stand out of independent noise.


def further_component(
    objective: Objective, model: CP, scores: Scores, larger: LargerModel, *, thorough: bool
) -> Candidate:
    """The first candidate that stands out, or else the strongest.

    A `thorough` search also tries the starts that only help at the very threshold.
    """
    tried, exact = [], model.rank > 0 and is_exact(model, objective.data)
    for candidate in _candidates(objective, model, scores, larger, thorough):
        if exact:  # What is left is rounding.
            return replace(candidate, strength=0.0, dependent=False)
        tried.append(candidate)
        if candidate.strength > 1:
            break
    return replace(max(tried, key=lambda one: one.strength), dependent=any(one.dependent for one in tried))


def _candidates(
    objective: Objective, model: CP, scores: Scores, larger: LargerModel, thorough: bool
) -> Iterator[Candidate]:
    data, whitened, spectral = objective.data, objective.whiten(model), _spectral(objective, model, scores)
    yield (first := next(spectral))
    yield from spectral if thorough else ()
    # Too few entries for any test can still show that there is no noise.
    if (
        is_small(data)
        and first.model.parameters < data.count
        and is_exact(plain := by_squares(data, first.model), data)
    ):
        yield Candidate(plain, math.inf)
    doubtful = is_small(data) or (
        not data.lopsided and (first.dependent or not data.additive or _crowded(objective, model))
    )
    if doubtful and len(larger.nearest) > model.rank + 1:
        same, more = larger.nearest[model.rank : model.rank + 2]
        known = np.abs(math.prod(a.T @ b for a, b in zip(model.factors, more.factors, strict=True)))
        more = more[np.argsort(-known.max(axis=0, initial=0))]
        ceiling = noise_ceiling(data, inflation(larger.scores, more[-1:].factors)[:, 0])
        # Components on a few fibres each can be convincing together, and not alone.
        together = larger.gain(same, larger.nearest[-1]) / math.sqrt(larger.nearest[-1].rank - model.rank)
        yield Candidate(more, max(larger.gain(same, more), together) / ceiling)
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
    ceiling = noise_ceiling(data)
    for bases, _ in spectral_bases(tensor, 1):
        value, vectors = _climbed(scores, [basis[:, 0] for basis in bases])
        strength = abs(value) / math.sqrt(scores.variance) / ceiling
        if dependent := strength > 1:
            # A few large scores under concentrated vectors count as few, not as large.
            shares = [vector**2 for vector in vectors]
            own = float(contract(_Squared(tensor.array, precision=np.float32), shares, [0])[0] @ shares[0])
            raised = noise_ceiling(data, inflation(tensor, [vector[:, None] for vector in vectors])[:, 0])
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


def by_squares(data: Data, start: CP) -> CP:
    return settle(data, start, squares, FINE, _SQUARES_STEPS).model


def is_small(data: Data) -> bool:
    """Too small for bounded scores to be sure to show a signal, or for limit laws to rule one out."""
    return data.count < min(_SATURATED * noise_ceiling(data) ** 2, _AMPLE)


def _crowded(objective: Objective, model: CP) -> bool:
    """Whether the largest residuals crowd into a few slices, as lone outliers would not."""
    data, entries = objective.data, objective.data.few
    entries = entries[np.random.default_rng(0).permutation(len(entries.values))]  # Ties must not follow the index.
    order = np.argsort(-np.abs(entries.values - model.at(entries)))[: len(entries.values) // 8]
    for count in (count for count in (8, 32, 128, 512) if count <= len(order)):
        pairs = expected = 0.0
        for index, size in zip(entries.indices, data.shape, strict=True):
            counts = np.bincount(index[order[:count]])
            pairs += float(counts @ (counts - 1)) / 2 * (size > 1)
            expected += count * (count - 1) / 2 * float(np.sum((np.bincount(index) / len(index)) ** 2)) * (size > 1)
        sizes = np.abs(objective.at(objective.whiten(model), entries[order[:count]]).centred)
        if pairs - expected > _CROWDED * math.sqrt(expected + 1) and np.median(sizes) > objective.loss.largest_psi:
            return True
    return False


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
