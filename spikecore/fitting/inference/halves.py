"""Fit random halves of the slices apart. What both halves find is really there, and their spread is its error."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from spikecore.core.kernels import other_modes
from spikecore.core.modes import slice_sums
from spikecore.core.options import Array
from spikecore.fitting.inference.uncertainty import Assessment
from spikecore.fitting.models.cp import CP
from spikecore.fitting.selection.start import least_squares
from spikecore.fitting.solver.descent import ROUGH, minimise
from spikecore.fitting.solver.objective import Objective

LEAST_SLICES = 6
_STEPS = 40
_SPLITS, _MOST_SPLITS, _FEW_SPLITS, _LARGE = 8, 16, 3, 2**19  # A tensor with more entries than the last gets few.
_ALIKE, _CLEAR = 0.85, 0.95  # The congruences from which two factors are usually called similar, and equal.
_SCATTER = 2  # A congruence c varies by about c (1 - c) / 3 from split to split, and this allows 2.5 deviations.
_PRECISION = 1e-6  # Of the model's energy. A congruence needs no closer fit, however small the noise.
_RUNS = 24  # Of neighbouring samples, which stay together in a half.
_POOLED = 3  # An entry's own spread is mixed with its column's, as if that were this many further splits.


def _half(objective: Objective, model: CP, mode: int, rows: Array) -> CP:
    """The fit to some slices, under the same loss, with its weights scaled up to the whole tensor."""

    part = replace(
        objective,
        data=objective.data.part(mode, rows),
        scales=objective.scales and [s[rows] if k == mode else s for k, s in enumerate(objective.scales)],
        reference=objective.reference and objective.reference.part(mode, rows),
        penalty=objective.penalty / np.sqrt(2),
    )
    # The precision that counts is that of the other modes' factors, which may be few of the parameters.
    precision = ROUGH / 2 * math.sqrt(1 - len(rows) / sum(part.data.shape))
    found = minimise(part, start := model.part(mode, rows), precision, _STEPS).model
    return replace(found, weights=np.abs(found.weights * model.weights) / np.abs(start.weights).clip(min=1e-300))


def _pairs(objective: Objective, model: CP, mode: int, blocks: int) -> Iterator[tuple[CP, ...]]:
    rng, data = np.random.default_rng(objective.data.seed), objective.data
    runs = np.array_split(np.arange(data.shape[mode]), min(blocks, data.shape[mode]))
    for _ in range(_SPLITS if data.size <= _LARGE else _FEW_SPLITS):
        sides = np.array_split(rng.permutation(len(runs)), 2)
        yield tuple(_half(objective, model, mode, np.concatenate([runs[k] for k in sorted(side)])) for side in sides)


def least_stability(shape: Sequence[int]) -> float:
    """That of a component whose factors just agree, in each mode but the one that is halved."""
    return _ALIKE ** (sum(size > 1 for size in shape) - 1)


def _cleaned(objective: Objective, whitened: CP) -> tuple[Array, float]:
    """The whitened data, with the model in the gaps and for the outliers; and the variance to fit them to."""
    cleaned = whitened.dense(np.float32)
    for box, scores in objective.scores(whitened, range(len(objective.data.boxes)), []):
        cleaned[box] += scores
    return cleaned, max(objective.variance, _PRECISION * whitened.energy)


def afresh(objective: Objective, model: CP) -> CP:
    """The whole, fitted as its halves are. Components that were added one by one can miss a better optimum."""
    cleaned, variance = _cleaned(objective, whitened := objective.whiten(model))
    return objective.unwhiten(least_squares(cleaned, model.rank, variance, objective.penalty, whitened))


def stability(objective: Objective, model: CP, mode: int | None = None) -> Array:
    """Each component's congruence between halves of `mode`, or of the longest: its other factors' cosines multiplied.

    Each half gets the best least-squares fit from several starts, since one from `model` alone would stay near it.
    """
    data, rng = objective.data, np.random.default_rng(0)
    mode = int(np.argmax(data.shape)) if mode is None else mode
    if data.shape[mode] < LEAST_SLICES or not model.rank:
        return np.full(model.rank, np.nan)
    (cleaned, variance), found = _cleaned(objective, whitened := objective.whiten(model)), []
    # Modes and slices are sorted by their sizes, so that halves and starts are the same in any order of the data.
    sizes = np.nan_to_num(abs(data.read((slice(None),) * cleaned.ndim)), copy=False) ** 1.5
    orders, modes = [np.argsort(slice_sums(sizes, k)) for k in range(sizes.ndim)], np.argsort(data.shape, kind="stable")
    cleaned, mode = cleaned[np.ix_(*orders)].transpose(modes), modes.tolist().index(mode)
    whitened = replace(whitened, factors=[whitened.factors[k][orders[k]] for k in modes])
    del sizes

    def fitted(rows: Array) -> CP:
        guess = whitened.part(mode, rows)
        return least_squares(cleaned.take(rows, mode), model.rank, variance, objective.penalty, guess)

    def congruences(a: CP, b: CP) -> Array:
        return np.abs(math.prod(a.factors[k].T @ b.factors[k] for k in other_modes(cleaned.ndim, [mode])))

    def matched(half: CP, to: CP) -> CP:
        return half[scipy.optimize.linear_sum_assignment(-congruences(to, half))[1]]

    for count in range(1, 1 + (_MOST_SPLITS if data.size <= _LARGE else _FEW_SPLITS)):
        a, b = (matched(fitted(rows), whitened) for rows in np.array_split(rng.permutation(cleaned.shape[mode]), 2))
        found.append(congruences(a, matched(b, a)).diagonal())
        # The splits end once chance could not carry the least mean across the threshold.
        least = float(np.clip(np.mean(found, axis=0).min(), 0, 1))
        if count > 1 and (least - least_stability(data.shape)) ** 2 > _SCATTER * least * (1 - least) / count:
            break
    return np.mean(found, axis=0)


def expected_stability(objective: Objective, model: CP) -> Array:
    """The same in independent noise, where no half need be fitted: its factors have twice the whole fit's variance."""
    data, weights = objective.data, objective.whiten(model).own_weights.clip(min=1e-100)
    errors = 2 * objective.variance * data.size / data.count / weights**2
    return 1 / np.prod(1 + np.outer(np.sort(data.shape)[:-1] - 1, errors), axis=0)


def errors(objective: Objective, model: CP, formula: Assessment, stability_in: Callable[[int], Array]) -> Assessment:
    """Standard errors from half the difference between two halves, in root mean square.

    The samples are the first mode that is long enough. They are dealt out in runs, since neighbours may be alike.
    Their own errors come from halves of another mode, and like the weights' are at least those of the `formula`.
    """
    shape = objective.data.shape
    if not (long := [k for k, size in enumerate(shape) if size >= LEAST_SLICES]):
        return formula
    samples, found = long[0], [np.zeros(factor.shape) for factor in model.factors]
    for mode in [*sorted(long[1:], key=lambda k: -shape[k])[:1], samples]:
        pairs = list(_pairs(objective, model, mode, _RUNS if mode == samples else shape[mode]))
        weight_errors = np.sqrt(np.mean([(a.weights - b.weights) ** 2 for a, b in pairs], axis=0)) / 2
        for k in other_modes(len(shape), [mode]):
            ours, theirs = (np.array([half.factors[k] for half in halves]) for halves in zip(*pairs, strict=True))
            squares = np.mean((ours - theirs * np.sign(np.sum(ours * theirs, axis=1, keepdims=True))) ** 2, axis=0) / 4
            found[k] = np.sqrt((len(pairs) * squares + _POOLED * squares.mean(axis=0)) / (len(pairs) + _POOLED))
    # So few splits call for Student's quantile in place of 1.96.
    stretch = np.full(model.rank, scipy.special.stdtrit(len(pairs), 0.975) / 1.96)
    if model.rank > 1:  # Halves that start from the model cannot reach another optimum. Fresh ones can.
        spread = 2 * sum(np.sum(found[k] ** 2, axis=0) for k in other_modes(len(shape), [samples]))
        fresh = stability_in(samples)
        stretch *= np.sqrt(((1 - fresh) * (fresh < _CLEAR) / np.clip(spread, 1e-12, None)).clip(min=1))
    floors = [e if k == samples else np.where(np.isinf(e), e, 0) for k, e in enumerate(formula.errors)]
    return replace(formula, errors=floors).at_least(weight_errors * stretch, [error * stretch for error in found])
