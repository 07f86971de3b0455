"""The spectral norm of pure noise: Theorems 2.1, 2.2 and 7.1."""

import math

import numpy as np

import spikecore as sc
from spikecore.core.options import Array
from spikecore.reproduce.certificate import dense_bound
from spikecore.reproduce.draws import Draw
from spikecore.reproduce.experiment import Measured, Point, experiment

_NORM = {"estimator": "spectral_norm"}
_MOST_ENTRIES = {2: 400**2, 3: 100**3, 4: 25**4}


def _fibre_sums(squares: Array) -> list[Array]:
    return [squares.sum(axis=mode) for mode in range(squares.ndim)]


@experiment(
    notebook="02_spectral_norm",
    cells={
        "order": [2, 3, 4],
        "law": ["Gaussian", *(f"Pareto({alpha})" for alpha in (2.2, 2.6, 3, 3.5, 5, 7, 10))],
        "d": [6, 12, 18, 25, 50, 100, 200, 400],
    },
    variants=_NORM,
    keep=lambda point: (
        150 < point.d**point.order <= _MOST_ENTRIES.get(point.order, 10**6) and point.d ** (point.order + 1) > 7000
    ),
    measures=["lower", "upper", "largest", "fibre", "concentration"],
    replicates=40,
    quick={"d": [6, 12, 25, 50], "replicates": 5},
)
def norm_growth(cell: Point, variants: list[Point], seed: int) -> Measured:
    noise = Draw(cell, seed).noise
    bracket, squares = sc.spectral_norm(noise, starts=8), noise**2
    fibre = math.sqrt(max(sums.max() for sums in _fibre_sums(squares)))
    concentration = np.mean([np.max(factor**2) for factor in bracket.factors])
    yield bracket.lower, bracket.upper, math.sqrt(squares.max()), fibre, float(concentration)


@experiment(
    notebook="02_spectral_norm",
    cells={"law": ["Pareto(2.2)", "Pareto(2.5)"], "d": [25, 50, 100]},
    variants=_NORM,
    measures=["lower", "upper"],
    replicates=200,
    quick={"d": [25, 50], "replicates": 60},
)
def frechet_limit(cell: Point, variants: list[Point], seed: int) -> Measured:
    bracket = sc.spectral_norm(Draw(cell, seed).noise, starts=0)
    yield bracket.lower, bracket.upper


@experiment(
    notebook="02_spectral_norm",
    cells={"law": "Pareto(5)", "d": [25, 50, 100, 200]},
    variants={"estimator": "largest_fibre"},
    measures=["excess", "largest"],
    replicates=60,
    quick={"d": [25, 50, 100], "replicates": 30},
)
def fibre_excess(cell: Point, variants: list[Point], seed: int) -> Measured:
    squares = Draw(cell, seed).noise ** 2
    yield _fibre_sums(squares)[0].max() - cell.d, math.sqrt(squares.max())


@experiment(
    notebook="02_spectral_norm",
    cells={"law": ["Gaussian", "Pareto(3)", "Pareto(5)"], "d": 40},
    variants={**_NORM, "signs": ["random", "positive"]},
    measures=["lower", "bound"],
    replicates=20,
    quick={"replicates": 5},
)
def sign_inequality(cell: Point, variants: list[Point], seed: int) -> Measured:
    noise = Draw(cell, seed).noise
    for variant in variants:
        yield sc.spectral_norm(noise if variant.signs == "random" else abs(noise), starts=4).lower, dense_bound(noise)


@experiment(
    notebook="03_tensor_svd",
    cells={"order": 2, "law": ["Gaussian", "Pareto(5)", "Pareto(2.2)"], "d": [25, 100, 400]},
    variants={**_NORM, "variances": ["equal", "graded"]},
    measures=["norm", "bulk_term", "fibre_term"],
    replicates=60,
    quick={"d": [25, 100], "replicates": 20},
)
def moment_bound(cell: Point, variants: list[Point], seed: int) -> Measured:
    noise, log = Draw(cell, seed).noise, math.log(cell.d)
    for variant in variants:
        deviations = np.ones(cell.d) if variant.variances == "equal" else np.linspace(0.1, 1, cell.d)
        excess = sum(np.abs(sums).max() for sums in _fibre_sums((noise**2 - 1) * deviations**2))
        yield sc.spectral_norm(noise * deviations).lower, 2 * math.sqrt(cell.d * log), log**1.5 * math.sqrt(excess)
