"""The steps of the robust estimator: Theorem 4.1, Lepski's rule, Proposition 4.2 and Theorem 4.3."""

import math
from functools import partial

import numpy as np

import spikecore as sc
from spikecore.core.kernels import contract, outer
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor
from spikecore.papers.catoni import Scales, lepski, truncated_mean
from spikecore.papers.power import peak_start
from spikecore.papers.robust import Partition, Tuning, last_pieces
from spikecore.reproduce.draws import Draw, tilted
from spikecore.reproduce.experiment import Measured, Point, experiment

_NOTEBOOK = "05_robust_estimator"


def _group_sums(tensor: Array, partition: Partition) -> Array:
    return partition.grams(Tensor(tensor), 0) * (1 - np.eye(len(tensor)))


@experiment(
    notebook=_NOTEBOOK,
    cells={"law": "StudentT(3)", "d": 60},
    variants={
        "amplitude": 3.0,
        "groups": 20,
        "outlier": [0.0, 100.0, 1000.0, 10000.0],
        "estimator": ["catoni", "mean"],
    },
    measures=["ratio"],
    replicates=60,
    quick={"d": 40, "replicates": 10},
)
def catoni_bound(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The distance of n times the estimate from V, over its bound at confidence 1 - 1/d."""
    draw, d = Draw(cell, seed), cell.d
    for variant in variants:
        weight, partition = variant.amplitude * d**0.75, Partition.draw((d, d, d), variant.groups, seed + 1)
        tensor = draw.at(weight).copy()
        tensor[0, 0, 0] += variant.outlier
        sums, theta = _group_sums(tensor, partition), Scales(d, variant.groups, d**3, 1.0).theta(weight)
        mean = truncated_mean(sums, theta) if variant.estimator == "catoni" else sums.mean(axis=0)
        target = weight**2 * outer([draw.factors[0]] * 2) * (1 - np.eye(d))
        masses = np.bincount(partition.labels(0).ravel(), outer(draw.factors[1:]).ravel() ** 2)
        variance = weight**4 * np.sum(masses**2) + weight**2 * d + d**3
        bound = math.log(2 * d * d) / theta + theta * variance / 2
        yield (np.linalg.norm(variant.groups * mean - target, 2) / bound,)


@experiment(
    notebook=_NOTEBOOK,
    cells={"law": "StudentT(3)", "d": 50},
    variants={
        "groups": 20,
        "amplitude": [3.0, 30.0, 300.0],
        "unit": [1.0, 0.001],
        "estimator": ["lepski_corrected", "lepski_printed"],
    },
    measures=["level"],
    replicates=20,
    quick={"d": 30, "replicates": 4},
)
def lepski_level(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The level chosen, in units of the noise, when the data are multiplied by `unit`."""
    draw, d = Draw(cell, seed), cell.d
    for variant in variants:
        tensor, scales = (
            variant.unit * draw.at(variant.amplitude * d**0.75),
            Scales(d, variant.groups, d**3, variant.unit),
        )
        sums = _group_sums(tensor, Partition.draw(tensor.shape, variant.groups, seed + 1))
        allowance = scales.deviation if variant.estimator == "lepski_corrected" else partial(_printed_allowance, scales)
        yield (lepski(sums, scales, float(np.linalg.norm(tensor)), allowance)[0] / variant.unit,)


def _printed_allowance(scales: Scales, weight: float) -> float:
    return scales.variance(weight) / (12 * scales.groups)


@experiment(
    notebook=_NOTEBOOK,
    cells={"law": ["Gaussian", "Pareto(2.1)"], "d": 40},
    variants={"estimator": "power_iteration", "amplitude": 10.0, "eta": 0.7, "start": ["independent", "toward_peak"]},
    measures=["square"],
    replicates=400,
    quick={"replicates": 100},
)
def independent_step(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The squared length of the part of one unnormalised update that is orthogonal to the truth."""
    draw = Draw(cell, seed)
    directions = {
        "independent": list(np.random.default_rng(seed + 1).standard_normal((3, cell.d))),
        "toward_peak": peak_start(Tensor(draw.noise)),
    }
    for variant in variants:
        start = [tilted(*pair, variant.eta) for pair in zip(draw.factors, directions[variant.start], strict=True)]
        (image,) = contract(Tensor(draw.at(variant.amplitude * cell.d**0.75)), start, [0])
        yield (image @ image - (image @ draw.factors[0]) ** 2,)


def _concatenated(tensor: Tensor, tuning: Tuning, seed: int, *, unit: bool) -> Array:
    """The last factor from the two halves' pieces, with their signs aligned: as they come, or each normalised."""
    partition = Partition.draw(tensor.shape, None, seed)
    starts = [partition.half_factors(partition.split_grams(tensor, mode), tuning, tensor.dtype) for mode in (0, 1)]
    first, second = last_pieces(partial(contract, tensor), starts, partition.side)
    a, b = (chain[2] / (np.linalg.norm(chain[2]) if unit else 1) for chain in (first, second))
    return a + np.sign((first[0] @ second[0]) * (first[1] @ second[1])) * b


@experiment(
    notebook=_NOTEBOOK,
    cells={"law": "StudentT(3)", "d": 100},
    variants={
        "amplitude": [3.0, 10.0, 30.0, 100.0, 300.0],
        "estimator": ["robust_tensor_svd", "concatenated", "unit_halves"],
    },
    measures=["error"],
    replicates=20,
    quick={"d": 50, "replicates": 8},
)
def joining(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The scaled error in the worst mode."""
    draw = Draw(cell, seed)
    for variant in variants:
        weight = variant.amplitude * cell.d**0.75
        if variant.estimator != "robust_tensor_svd":
            unit = variant.estimator == "unit_halves"
            factors = (
                *draw.factors[:2],
                _concatenated(Tensor(draw.at(weight)), Tuning(sigma=1.0), seed + 1, unit=unit),
            )
        else:
            factors = sc.robust_tensor_svd(draw.at(weight), sigma=1, rng=seed + 1).factors
        yield (draw.scaled_errors(factors, weight).max(),)
