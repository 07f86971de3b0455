"""Fisher scoring for a rank-one model, with the noise's centre held near zero."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.observed import Data
from spikecore.fitting.residuals import Centre, Model, Sums, centre_of, centred_images, sweep
from spikecore.fitting.scales import slice_scales
from spikecore.fitting.scores import Gentle, Huber, Learned, Reweighting, Score
from spikecore.fitting.tail import Tail

_LEAST_TRUST = 1e-3
_RETUNING_STEPS = 20


@dataclass(frozen=True, eq=False)
class State:
    """A model, with the score and the sums of the step that led to it.

    `drift` is how the model responds to a constant added to the data; `drift_variance` is the extra variance
    along it that comes of not knowing the noise's centre.
    """

    model: Model
    score: Score
    sums: Sums
    centre: Centre
    drift: list[Array]
    drift_variance: float
    n_iter: int
    converged: bool


def huber_stage(data: Data, model: Model, tol: float, max_iter: int) -> State:
    """Huber's reweighted least squares, with the clipping level and the slices' scales renewed at each step."""
    stepper, model = _Stepper(data, tol), _rescaled(data, model)
    for _ in range(max_iter):
        state = stepper.reweight(model, huber_score(data, model))
        if state.converged and model.scales is None:
            break
        # A poor model can fake uneven scales, so they must outlast the last step.
        model = _rescaled(data, state.model)
        if state.converged and model.scales is not None:
            break
    return state


def _rescaled(data: Data, model: Model) -> Model:
    return model.with_scales(slice_scales(data, model.with_scales(None).on_sample(data)[0]))


def gentle_stage(data: Data, model: Model, tol: float, max_iter: int) -> State:
    """Least squares without the gross errors."""
    stepper, model = _Stepper(data, tol), model.with_scales(None)
    for step in range(max_iter):
        residuals, fitted = model.on_sample(data)
        if step < _RETUNING_STEPS:  # The gross level moves in jumps, which could keep the steps from settling.
            tail = Tail.of(np.sort(residuals), data.typical)
        state = stepper.reweight(model, Gentle.tuned(residuals, fitted, tail))
        if state.converged:
            break
        model = state.model
    return state


def learned_stage(data: Data, model: Model, variance: float, centre: Centre, tol: float, max_iter: int) -> State:
    """Scoring with the learned score, learned again for as long as better residuals make it much sharper."""
    stepper, sharpening = _Stepper(data, tol), True
    for _ in range(max_iter):
        if sharpening:
            blur = math.sqrt(variance * _typical_leverage(model) * data.tensor.size / data.count)
            score = Learned.tuned(model.on_sample(data)[0], data, blur, blind_to_scale=_scales_could_mislead(model))
            sharpening, variance = score.variance < variance / 3, score.variance
            stepper.forget()
        state = stepper.step(model, score, sweep(data, model, score), centre)
        if state.converged:
            break
        model, centre = state.model, state.centre
    return state


def _typical_leverage(model: Model) -> float:
    """The variance of a fitted entry, in units of the noise's, at the entries that decide the fit."""
    sizes, fourths = np.array([len(v) for v in model.vectors]), np.array([np.sum(v**4) for v in model.vectors])
    pairs = fourths.prod() / np.outer(fourths, fourths)
    np.fill_diagonal(pairs, sizes * fourths.prod() / fourths)
    return float(pairs.sum() / sizes.sum())


def huber_score(data: Data, model: Model) -> Huber:
    rounding = 4 * float(np.finfo(data.tensor.dtype).eps) * data.typical
    return Huber.tuned(model.on_sample(data)[0], rounding, data.typical, blind_to_scale=_scales_could_mislead(model))


class _Stepper:
    """Takes simultaneous steps in all modes, with a secant rule that damps a swing and stretches a crawl."""

    def __init__(self, data: Data, tol: float) -> None:
        self._data, self._tol, self._count = data, tol, 0
        self.forget()

    def forget(self) -> None:
        self._length = 1.0
        self._last: Array | None = None

    def reweight(self, model: Model, score: Reweighting) -> State:
        gentle = isinstance(score, Gentle)
        sums = sweep(self._data, model, score, squares=gentle, moments=gentle or _feels_a_constant(model))
        return self.step(model, score, sums, centre_of(self._data, score, sums))

    def step(self, model: Model, score: Score, sums: Sums, centre: Centre) -> State:
        data, vectors = self._data, model.vectors
        # A score says nothing about a constant. The centre does, and counts in proportion to its precision.
        trust = max(score.variance / centre.variance, _LEAST_TRUST) if centre.variance > score.variance else 1.0
        curvatures = sums.leverage
        if isinstance(score, Reweighting):
            curvatures = [weights / score.mean_weight for weights in sums.weights]
        moves = _solve(centred_images(score, sums, trust * centre.value), curvatures, vectors)
        drift = _solve(sums.ones, curvatures, vectors)
        share = min(_dot(sums.ones, drift) / data.count, 1.0)
        boost = (1 - trust) / (1 - (1 - trust) * share) / data.count
        extra = boost * _dot(sums.ones, moves)
        moves = [move + extra * direction for move, direction in zip(moves, drift, strict=True)]

        size = math.sqrt(_dot(moves, [move * leverage for move, leverage in zip(moves, sums.leverage, strict=True)]))
        size = max(size / math.sqrt(data.parameters), abs(_dot(moves, vectors)) / 5)
        converged = size <= max(
            self._tol * math.sqrt(score.variance), 4 * float(np.finfo(data.tensor.dtype).eps) * abs(model.weight)
        )
        length = self._secant(np.concatenate(moves))
        moves = [length * move for move in moves]
        centre = replace(centre, value=centre.value - _dot(sums.ones, moves) / data.count)
        self._count += 1
        return State(_moved(model, moves), score, sums, centre, drift, boost * score.variance, self._count, converged)

    def _secant(self, move: Array) -> float:
        if self._last is not None and (square := float(self._last @ self._last)):
            remaining = float(move @ self._last) / square
            self._length = min(max(self._length / max(1 - remaining, 0.5), 0.05), 1.5)
        self._last = move
        return self._length


def _feels_a_constant(model: Model) -> bool:
    """Whether a constant lies near the model's tangent space: only if all factors but one are far from centred."""
    cosines = sorted(vector.sum() ** 2 / len(vector) for vector in model.vectors)
    return math.prod(cosines[1:]) * math.prod(map(len, model.vectors)) ** 0.5 > 2


def _scales_could_mislead(model: Model) -> bool:
    """An error in a slice's scale shifts the score of skewed noise there, and positive factors take that for signal."""
    return model.scales is not None and _feels_a_constant(model)


def _dot(first: Sequence[Array], second: Sequence[Array]) -> float:
    return sum(float(a @ b) for a, b in zip(first, second, strict=True))


def _solve(images: Sequence[Array], curvatures: Sequence[Array], vectors: Sequence[Array]) -> list[Array]:
    """Each mode's own Newton step. All modes would correct the weight, so each keeps its share of that part."""
    moves = []
    for image, curvature, vector in zip(images, curvatures, vectors, strict=True):
        move = np.divide(image, curvature, out=np.zeros_like(image), where=curvature > 1e-12 * curvature.max())
        moves.append(move - (1 - 1 / len(vectors)) * (move @ vector) * vector)
    return moves


def _moved(model: Model, moves: Sequence[Array]) -> Model:
    weight = model.weight + _dot(moves, model.vectors)
    if not weight:
        return replace(model, weight=0.0)
    turned = [v + (move - (move @ v) * v) / weight for v, move in zip(model.vectors, moves, strict=True)]
    return Model(weight, [vector / np.linalg.norm(vector) for vector in turned], model.scales)
