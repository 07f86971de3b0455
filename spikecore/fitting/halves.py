"""Fit random halves of the slices apart. What both halves find is really there, and their spread is its error."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from spikecore.core.kernels import other_modes
from spikecore.core.modes import slice_sums
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor
from spikecore.fitting.cp import CP
from spikecore.fitting.objective import Objective, dense
from spikecore.fitting.solver import ROUGH, minimise
from spikecore.fitting.start import Scores, components

LEAST_SLICES = 6
_STEPS = 40
_SPLITS, _FEW_SPLITS, _LARGE = 8, 3, 2**19  # A tensor with more entries than the last gets few.
_HOPELESS, _CLEAR = 0.4, 0.95  # Two splits are enough if the least congruence is outside these.
_POOLED = 3  # An entry's own spread is mixed with its column's, as if that were this many further splits.


def _half(objective: Objective, model: CP, mode: int, rows: Array) -> CP:
    """The fit to some slices, under the same loss, with its weights scaled up to the whole tensor."""

    def cut(whole: CP) -> CP:
        return whole.with_factors(whole.weights, [f[rows] if k == mode else f for k, f in enumerate(whole.factors)])

    part = replace(
        objective,
        data=objective.data.part(mode, rows),
        scales=objective.scales and [s[rows] if k == mode else s for k, s in enumerate(objective.scales)],
        reference=cut(objective.reference) if isinstance(objective.reference, CP) else None,
        penalty=objective.penalty / np.sqrt(2),
    )
    found = minimise(part, start := cut(model), ROUGH, _STEPS).model
    return replace(found, weights=np.abs(found.weights * model.weights) / np.abs(start.weights).clip(min=1e-300))


def _pairs(objective: Objective, model: CP, mode: int) -> Iterator[tuple[CP, CP]]:
    rng, data = np.random.default_rng(objective.data.seed), objective.data
    for _ in range(_SPLITS if data.size <= _LARGE else _FEW_SPLITS):
        first, second = np.array_split(rng.permutation(data.shape[mode]), 2)
        yield _half(objective, model, mode, np.sort(first)), _half(objective, model, mode, np.sort(second))


def stability(objective: Objective, model: CP, mode: int | None = None) -> Array:
    """Each component's congruence between halves of `mode`, or of the longest: its other factors' cosines multiplied.

    A half that started from `model` would stay near it, so each is fitted afresh, by least squares. The model only
    serves to fill the gaps and to stand in for the outliers.
    """
    data, whitened, rng = objective.data, objective.whiten(model), np.random.default_rng(0)
    mode = int(np.argmax(data.shape)) if mode is None else mode
    if data.shape[mode] < LEAST_SLICES or not model.rank:
        return np.full(model.rank, np.nan)
    cleaned, found = dense(whitened, data.shape, np.dtype(np.float32)), []
    for box, scores in objective.pulls(whitened, range(len(data.boxes)), []):
        cleaned[box] += scores

    # The halves follow from the slices' sizes, so they are the same under any seed and in any order.
    order = np.argsort(
        slice_sums(np.square(np.nan_to_num(data.read(tuple(map(slice, data.shape))))), mode), kind="stable"
    )
    splits = [np.array_split(rng.permutation(order), 2) for _ in range(_SPLITS if data.size <= _LARGE else _FEW_SPLITS)]

    def congruences(a: CP, b: CP) -> Array:
        return np.abs(math.prod(a.factors[k].T @ b.factors[k] for k in other_modes(cleaned.ndim, [mode])))

    def matched(half: CP, to: CP) -> CP:
        return half[scipy.optimize.linear_sum_assignment(-congruences(to, half))[1]]

    for split in splits:
        halves = (Tensor(cleaned.take(rows, mode)) for rows in split)
        a, b = (
            components(Scores(half, 1.0, objective.variance), model.rank, CP.empty(half.shape), rng, objective.penalty)
            for half in halves
        )
        a = matched(a, whitened)
        found.append(congruences(a, matched(b, a)).diagonal())
        if len(found) > 1 and not _HOPELESS < np.mean(found, axis=0).min() < _CLEAR:
            break
    return np.mean(found, axis=0)


def expected_stability(objective: Objective, model: CP) -> Array:
    """The same in independent noise, where no half need be fitted: its factors have twice the whole fit's variance."""
    data, weights = objective.data, objective.whiten(model).own_weights.clip(min=1e-100)
    errors = 2 * objective.variance * data.size / data.count / weights**2
    return 1 / np.prod(1 + np.outer(np.sort(data.shape)[:-1] - 1, errors), axis=0)


def errors(objective: Objective, model: CP) -> tuple[Array, list[Array]]:
    """Standard errors of the weights and the factors: half the difference between two halves, in root mean square.

    The samples are taken to be the first mode that is long enough. Its own errors come from splitting another.
    """
    shape = objective.data.shape
    long = [k for k, size in enumerate(shape) if size >= LEAST_SLICES]
    weight_errors, found = np.zeros(model.rank), [np.zeros(factor.shape) for factor in model.factors]
    for mode in [*sorted(long[1:], key=lambda k: -shape[k])[:1], *long[:1]]:
        pairs = list(_pairs(objective, model, mode))
        weight_errors = np.sqrt(np.mean([(a.weights - b.weights) ** 2 for a, b in pairs], axis=0)) / 2
        for k in other_modes(len(shape), [mode]):
            ours, theirs = (np.array([half.factors[k] for half in halves]) for halves in zip(*pairs, strict=True))
            squares = np.mean((ours - theirs * np.sign(np.sum(ours * theirs, axis=1, keepdims=True))) ** 2, axis=0) / 4
            found[k] = np.sqrt((len(pairs) * squares + _POOLED * squares.mean(axis=0)) / (len(pairs) + _POOLED))
    if not long or model.rank < 2:
        return weight_errors, found
    # Halves that start from the model cannot reach another optimum. Where fresh ones do, the errors grow to match.
    spread = 2 * sum(np.sum(found[k] ** 2, axis=0) for k in other_modes(len(shape), long[:1]))
    fresh = stability(objective, model, long[0])
    growth = np.sqrt(((1 - fresh) * (fresh < _CLEAR) / np.clip(spread, 1e-12, None)).clip(min=1))
    return weight_errors * growth, [error * growth for error in found]
