"""Our own estimator, `fit`, against the paper's and the tensor libraries'."""

import math

import numpy as np

import spikecore as sc
from spikecore.core.options import Array
from spikecore.reproduce.diagnostics import least_squares
from spikecore.reproduce.draws import Draw, quietly
from spikecore.reproduce.experiment import Measured, Point, experiment
from spikecore.reproduce.peers import pyttb_huber, tensorly_least_squares

_NOTEBOOK = "11_beyond_the_papers"
SMOOTH_LAWS = [
    "Gaussian",
    "Logistic",
    "StudentT(5)",
    "StudentT(2.1)",
    "Cauchy",
    "Gumbel",
    "LogNormal(0.5)",
    "LogNormal(1)",
]
PAPER_LAWS = ["Pareto(2.1)", "Pareto(4)", "Mixture(0.1)", "Mixture(3)"]


def _coverage(spike: sc.FittedSpike, draw: Draw, weight: float) -> tuple[float, float]:
    """The share of factor entries inside their 95% intervals, and whether the weight is inside its own."""
    triples = zip(spike.factors, draw.factors, spike.stderr, strict=True)
    inside = np.concatenate([np.abs(np.sign(a @ b) * a - b) <= 1.96 * error for a, b, error in triples])
    return float(inside.mean()), float(abs(spike.weight - weight) <= 1.96 * spike.weight_stderr)


def _root_mean_square(values: Array) -> float:
    return math.sqrt(np.mean(values**2))


@experiment(
    notebook=_NOTEBOOK,
    cells={"law": SMOOTH_LAWS + PAPER_LAWS, "d": 100},
    variants={
        "amplitude": [0.15, 0.45, 1.5, 3.0, 30.0, 300.0],
        "estimator": ["fit", "robust_tensor_svd", "tensorly", "pyttb_huber"],
    },
    measures=["error", "overlap", "detected", "coverage", "weight_covered"],
    replicates=15,
    quick={"d": 36, "amplitude": [0.45, 3.0, 30.0], "replicates": 3},
)
def fit_accuracy(cell: Point, variants: list[Point], seed: int) -> Measured:
    draw = Draw(cell, seed)
    for variant in variants:
        weight, extras = variant.amplitude * cell.d**0.75, (math.nan,) * 3
        if variant.estimator == "fit":
            spike = quietly(sc.fit, draw.at(weight))
            factors, extras = spike.factors, (spike.detected, *_coverage(spike, draw, weight))
        elif variant.estimator == "robust_tensor_svd":
            factors = sc.robust_tensor_svd(draw.at(weight), rng=seed + 1).factors
        else:
            factors = (tensorly_least_squares if variant.estimator == "tensorly" else pyttb_huber)(draw.at(weight))
        yield _root_mean_square(draw.scaled_errors(factors, weight)), draw.overlap(factors), *extras


def _shape(kind: str, d: int) -> tuple[int, ...]:
    shapes = {"matrix": (5 * d, 8 * d), "order 4": (d // 4, d // 3, d // 3, d // 2), "lopsided": (d // 8, d, 6 * d)}
    return tuple(max(size, 2) for size in shapes.get(kind, (d, d, d)))


@experiment(
    notebook=_NOTEBOOK,
    cells={
        "case": [
            "matrix",
            "order 4",
            "lopsided",
            "30% missing",
            "positive",
            "nearly constant",
            "concentrated",
            "uneven",
        ],
        "law": ["Gaussian", "StudentT(4)", "LogNormal(0.7)"],
        "d": 80,
    },
    variants={"amplitude": 5.0, "estimator": ["fit", "least_squares"]},
    measures=["error", "weight_ratio", "coverage", "weight_covered"],
    replicates=30,
    quick={"d": 32, "replicates": 3},
)
def fit_hard_cases(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The error is in units of that of least squares, with the best weights, in unit noise."""
    rng, shape = np.random.default_rng(seed + 1), _shape(cell.case, cell.d)
    factors = [rng.standard_normal(size) for size in shape]
    if cell.case in ("positive", "nearly constant"):
        factors = [rng.random(size) + (0 if cell.case == "positive" else 10) for size in shape]
    elif cell.case == "concentrated":
        factors[0][3:] = 0
    draw, units = Draw(cell, seed, shape=shape, factors=factors), np.ones(len(shape))
    missing = rng.random(shape) < (0.3 if cell.case == "30% missing" else 0)
    if cell.case == "uneven":
        scales = np.exp(rng.uniform(-1, 1, shape[0]))
        draw.noise *= scales[:, None, None]
        units = np.array([_root_mean_square(scales), *[(draw.factors[0] ** 2 @ scales**-2) ** -0.5] * 2])
    units /= math.sqrt(1 - missing.mean())
    for variant in variants:
        weight = variant.amplitude * math.prod(shape) ** 0.25
        if variant.estimator == "fit":
            spike = quietly(sc.fit, np.where(missing, np.nan, draw.at(weight)))
            extras = _coverage(spike, draw, weight)
        else:
            spike, extras = least_squares(np.where(missing, np.nan, draw.at(weight))), (math.nan, math.nan)
        yield _root_mean_square(draw.scaled_errors(spike.factors, weight) / units), spike.weight / weight, *extras


@experiment(
    notebook=_NOTEBOOK,
    cells={
        "case": ["cube", "matrix", "order 4", "lopsided"],
        "law": ["Gaussian", "StudentT(2.1)", "Cauchy", "LogNormal(1)", "Pareto(2.1)", "Mixture(0.1)"],
        "d": 24,
    },
    variants={"estimator": "fit"},
    measures=["detected"],
    replicates=100,
    quick={"replicates": 4},
)
def fit_false_alarms(cell: Point, variants: list[Point], seed: int) -> Measured:
    yield (quietly(sc.fit, Draw(cell, seed, shape=_shape(cell.case, cell.d)).noise).detected,)
