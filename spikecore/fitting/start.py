"""A spectral start from the scores of the raw entries, and the test of whether it stands out of the noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikecore.core.kernels import gram, project
from spikecore.core.options import Array
from spikecore.core.singular import left_singular, top_eigenvector
from spikecore.core.tensor import Tensor
from spikecore.fitting.observed import Data
from spikecore.fitting.residuals import Model, Slabs, centre_of, centred_images, sweep
from spikecore.fitting.scores import Reweighting, Score
from spikecore.papers.power import climb
from spikecore.papers.unfolding import hosvd_factors

_LARGEST_GRAM = 800
_POLISHING_SWEEPS = 8


def noise_ceiling(data: Data) -> float:
    """A level that the spectral norm of unit Gaussian noise passes with probability below 5%."""
    return sum(map(math.sqrt, data.tensor.shape)) + math.sqrt(2 * math.log(20))


@dataclass(frozen=True, eq=False)
class Start:
    """A first model, and its weight in units of the scores' standard deviation."""

    model: Model
    strength: float


@dataclass(frozen=True, eq=False, kw_only=True)
class _Scored(Tensor):
    """The tensor of ``psi + shift * slope``, with 0 where an entry is missing."""

    data: Data
    slabs: Slabs
    score: Score
    shift: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.tensor.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.precision

    def read(self, box: Any = ...) -> Array:
        residuals, _, present = self.slabs.residuals(box)
        psi = self.score.apply(residuals, 0.0)[0]
        psi += self.shift * self.score.slope
        return psi if present is None else psi * present


def spectral_start(data: Data, score: Score, scales: list[Array] | None) -> Start:
    """Try one mode after another until a direction stands out, and return the strongest."""
    blank = Model(0.0, [np.full(size, size**-0.5) for size in data.tensor.shape], scales)
    sums, level = sweep(data, blank, score, moments=True), 0.0
    if isinstance(score, Reweighting):
        # Clipping moves the centre of skewed noise, and that would pass for a constant signal.
        centre = centre_of(data, score, sums)
        level = centre.value if centre.value**2 > 9 * centre.variance / data.count else 0.0
    shift = level - sums.psi_mean / score.slope
    scored = _Scored(data.tensor.array, data=data, slabs=Slabs(data, blank, score), score=score, shift=shift)
    best = Start(blank, -math.inf)
    for vectors in _candidates(scored):
        best = max(best, _polish(data, score, blank, vectors, level), key=lambda start: start.strength)
        if best.strength > noise_ceiling(data):
            break
    return best


def _candidates(scored: Tensor) -> Iterator[list[Array]]:
    """One unfolding gives one factor; contracting with it leaves a small tensor with a far stronger signal."""
    shape = scored.shape
    modes = sorted((k for k, size in enumerate(shape) if 1 < size <= _LARGEST_GRAM), key=lambda k: -shape[k])
    for mode in [k for k in modes if shape[k] ** 2 <= scored.size]:
        matrix = gram(scored, [mode])
        np.fill_diagonal(matrix, 0)  # Uneven gaps and scales would otherwise swamp the signal.
        yield _completed(scored, mode, top_eigenvector(matrix))
    longest = int(np.argmax(shape))
    yield _completed(scored, longest, left_singular(scored, [longest])[:, 0])


def _completed(scored: Tensor, mode: int, vector: Array) -> list[Array]:
    rest = project(scored, [mode], vector[:, None])[0]
    rest = rest / norm if (norm := np.linalg.norm(rest)) else np.full(rest.shape, rest.size**-0.5)
    others = hosvd_factors(Tensor(rest))
    if rest.ndim > 2:
        others = climb(Tensor(rest), [others], 20, 1e-3).vectors
    return [*others[:mode], vector, *others[mode:]]


def _polish(data: Data, score: Score, blank: Model, vectors: list[Array], level: float) -> Start:
    """Take power steps on the scores until the direction stands out or stops gaining."""
    best = Start(blank, -math.inf)
    for _ in range(_POLISHING_SWEEPS):
        sums = sweep(data, blank, score, probes=vectors, squares=True)
        images, squares = centred_images(score, sums, level), vectors[0] ** 2
        value, coverage = float(images[0] @ vectors[0]), float(sums.leverage[0] @ squares)
        # A few large scores under concentrated vectors count as few, not as large.
        own = float(sums.psi_squared[0] @ squares) / score.slope**2 - (sums.psi_mean / score.slope) ** 2 * coverage
        variance = max(own, score.variance * max(coverage, data.count / data.tensor.size), (1e-9 * data.typical) ** 2)
        if (strength := abs(value) / math.sqrt(variance)) <= 1.01 * best.strength:
            break
        if all(norms := [np.linalg.norm(image) for image in images]):
            vectors = [np.copysign(1, value) * image / norm for image, norm in zip(images, norms, strict=True)]
        best = Start(Model(value / coverage if coverage else 0.0, vectors, blank.scales), strength)
        if strength > noise_ceiling(data):
            break
    return best
