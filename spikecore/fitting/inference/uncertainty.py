"""Standard errors from the information matrix, and the weights with their second-order bias removed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikecore.core.options import Array
from spikecore.core.tensor import Box, Tensor
from spikecore.fitting.data.products import contract_all, contract_slabs
from spikecore.fitting.models.cp import CP
from spikecore.fitting.models.information import Covariance
from spikecore.fitting.noise.scales import FEW_SLICES
from spikecore.fitting.noise.tuning import noise_ceiling
from spikecore.fitting.selection.evidence import inflation
from spikecore.fitting.solver.descent import Solution
from spikecore.fitting.solver.objective import Objective

_DENSE = 2500  # Up to this many unknowns, the information follows the gaps exactly.
_UNDETERMINED = 1e8  # A variance this many times that in a complete tensor means that the data do not decide.
_POOLING = 30  # A slice's own noise level counts for half when it rests on this many entries.


@dataclass(frozen=True, eq=False)
class Assessment:
    model: CP
    weight_errors: Array
    errors: list[Array]
    faint: tuple[int, ...] = ()  # The components that noise alone could have produced.

    def at_least(self, weight_errors: Array, errors: list[Array]) -> "Assessment":
        errors = list(map(np.maximum, self.errors, errors))
        return replace(self, weight_errors=np.maximum(self.weight_errors, weight_errors), errors=errors)


def assess(solution: Solution, scores: Tensor, drift_variance: float) -> Assessment:
    objective, model = solution.objective, solution.whitened
    data, modes = objective.data, range(len(model.factors))
    scales = objective.scales or [np.ones(size) for size in data.shape]
    ends = np.cumsum(data.shape)[:-1]
    covariance = Covariance(model.factors, data, exact=not data.complete and model.rank * sum(data.shape) <= _DENSE)
    diagonals, (noise, pooled) = np.split(covariance.diagonal(), ends), _noise_levels(objective, model)
    # Dependence along a mode, or its symmetry with others, adds to the errors of all but that mode's own factor.
    dependence, (repeats, twins) = inflation(scores, model.factors), data.repeats
    overall, dependence = repeats * dependence.prod(axis=0), twins[:, None] * dependence
    drifts = np.split(model.response_to_a_constant(data)[0] * np.sqrt(drift_variance), ends)
    # Each unknown's variance were all the others known, which is what inflates the fitted weights.
    seen = np.array([share @ factor**2 for share, factor in zip(data.coverage, model.factors, strict=True)])
    alone = [noise[k] * repeats / twins[k] * seen[k] / seen.prod(axis=0) / data.coverage[k][:, None] for k in modes]
    guessed = [
        _guesses(model.weights * f * s[:, None], v * s[:, None] ** 2)
        for f, v, s in zip(model.factors, alone, scales, strict=True)
    ]
    stretches = [np.where(flags, 0, scale)[:, None] for flags, scale in zip(guessed, scales, strict=True)]
    raw, squares = model.scaled([stretch[:, 0] for stretch in stretches]), np.maximum(model.weights**2, 1e-300)
    stretches = [
        s / np.linalg.norm(s * f, axis=0).clip(min=1e-300) for s, f in zip(stretches, model.factors, strict=True)
    ]
    blurs = [
        np.sum(v * (1 - f**2) * ~g[:, None], axis=0) / squares
        for v, f, g in zip(alone, model.factors, guessed, strict=True)
    ]

    probes = [stretch * factor for stretch, factor in zip(stretches, raw.factors, strict=True)]
    images, errors = _images(covariance, probes), []
    for k, (unit, stretch) in enumerate(zip(raw.factors, stretches, strict=True)):
        image, drift = stretch * np.split(images[k], ends)[k], stretch * drifts[k]
        across = (stretch**2 * diagonals[k] - 2 * unit * image + unit**2 * np.sum(unit * image, axis=0)).clip(min=0)
        variance = across * noise[k] * overall / dependence[k]
        variance += (drift - unit * np.sum(drift * unit, axis=0)) ** 2
        # The other factors' errors blunt the signal that reaches this mode.
        variance /= squares * (1 - 2 * (sum(blurs) - blurs[k])).clip(min=0.25)
        errors.append(np.where(guessed[k][:, None] | (across > _UNDETERMINED * stretch**2), np.inf, np.sqrt(variance)))
    along = np.sum(np.vstack(probes) * images.sum(axis=0), axis=0).clip(min=0)
    variance = along * pooled * overall + np.sum(np.vstack(probes) * np.vstack(drifts), axis=0) ** 2
    excess = sum(np.sum(s**2 * v * (1 - u**2), axis=0) for s, v, u in zip(stretches, alone, raw.factors, strict=True))
    shrinkage = np.sqrt((1 - excess / squares).clip(min=0.25))
    relative = np.where(
        along > _UNDETERMINED * np.sum(np.vstack(probes) ** 2, axis=0), np.inf, np.sqrt(variance / squares)
    )
    weight_errors = np.where(raw.weights == 0, np.inf, relative) * np.abs(raw.weights).clip(min=1e-300) / shrinkage
    # The relative scale of islands enters every unit factor of their modes, and a matrix's factors can be rotated.
    if unknown := [k for k in modes if model.rotates or any(k in island for island in data.links.islands)]:
        weight_errors, errors = (
            weight_errors + np.inf,
            [e + np.inf if k in unknown else e for k, e in enumerate(errors)],
        )
    faint = _faint(model, np.sqrt(objective.variance / seen.prod(axis=0)) * noise_ceiling(data))
    return Assessment(replace(raw, weights=raw.weights * shrinkage), weight_errors, errors, faint)


def _faint(model: CP, ceilings: Array) -> tuple[int, ...]:
    """Components below the noise's ceiling, and pairs of the others that are one component but for such noise."""
    faint = model.own_weights < ceilings
    for pair in map(list, itertools.combinations(np.flatnonzero(~faint), 2)):
        faint[pair] |= model[pair].beyond_rank_one() < ceilings[pair].min()
    return tuple(np.flatnonzero(faint).tolist())


def _images(covariance: Covariance, probes: list[Array]) -> Array:
    """The covariance times the derivatives of the weights, with one array for each mode's part of them."""
    rank = probes[0].shape[1]
    images = np.zeros((len(probes), sum(map(len, probes)), rank))
    for k, a in np.ndindex(len(probes), rank):
        right = [np.outer(probe[:, a], np.arange(rank) == a) * (m == k) for m, probe in enumerate(probes)]
        images[k, :, a] = covariance.times(np.vstack(right))[:, a]
    return images


def _noise_levels(objective: Objective, model: CP) -> tuple[list[Array], Array]:
    """The variance of the scores as each row of each factor feels it, and as each weight does."""
    data, squares = objective.data, [factor**2 for factor in model.factors]
    if objective.loss.name != "gentle" and not objective.growth and min(data.shape) >= FEW_SLICES:
        # The scales have accounted for any unevenness, so this pass could only add noise.
        return [np.full(square.shape, objective.variance) for square in squares], np.full(
            model.rank, objective.variance
        )

    def squared_scores(numbers: Sequence[int]) -> Iterator[tuple[Box, Array]]:
        return ((box, np.square(block, out=block)) for box, block in objective.scores(model, numbers, []))

    felt = [total / objective.loss.slope**2 for total in contract_all(data, squared_scores, squares)]
    seen = (
        [np.ones_like(s) for s in felt] if data.complete else contract_slabs(data.presence(), squares, range(len(felt)))
    )
    spreads, levels = np.array([1 / np.sum(square**2, axis=0) for square in squares]), []
    for k, (own, share, factor) in enumerate(zip(felt, seen, model.factors, strict=True)):
        # Each slice loses the part of its noise that its own loadings, and its share of the others', absorb.
        leverage = np.sum(np.linalg.qr(factor)[0] ** 2, axis=1)
        absorbed = model.rank + leverage / leverage.sum() * (model.parameters - factor.size)
        spare = (1 - absorbed / (data.counts[k] if data.counts else data.size / len(factor))).clip(min=1e-3)
        share = (share * spare[:, None]).clip(min=1e-300)
        mean = (own.sum(axis=0) / share.sum(axis=0)).clip(min=1e-300)
        entries = share * spreads.prod(axis=0) / spreads[k]
        ratios = (entries * own / share / mean + _POOLING) / (entries + _POOLING)
        levels.append(ratios * np.maximum(mean, objective.variance))
    return levels, np.max(
        [np.sum(level * square, axis=0) for level, square in zip(levels, squares, strict=True)], axis=0
    )


def _guesses(loadings: Array, variances: Array) -> Array:
    """The slices so much noisier than the rest that their loadings, all error, would swamp the others'."""
    vague = (variances > 100 * np.median(variances, axis=0)).all(axis=1)
    swamping = (variances > 4 * np.mean(loadings[~vague] ** 2, axis=0)) & (loadings**2 < 16 * variances)
    return vague & swamping.any(axis=1) & loadings[~vague].any()
