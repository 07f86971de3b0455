"""Tensor SVD, HOSVD and power iteration: equation (4), Theorems 2.3, 2.4 and 3.3, Propositions 3.1 and 3.2."""

import numpy as np

import spikecore as sc
from spikecore.core.kernels import gram, outer
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor
from spikecore.papers.power import climb, peak_start, power_sweep
from spikecore.reproduce.draws import Draw, quietly, tilted
from spikecore.reproduce.experiment import Measured, Point, experiment

GAUSSIAN_NORM = 2.87


def _informed_maximiser(draw: Draw, weight: float) -> list[Array]:
    """The better of the local maxima at the truth and at the largest entry: a stand-in for the global one."""
    tensor = Tensor(draw.at(weight))
    return climb(tensor, [draw.factors, peak_start(tensor)], 20, 1e-3).vectors


@experiment(
    notebook="03_tensor_svd",
    cells={"order": [2, 3], "d": [2, 3, 8]},
    variants={"estimator": "tensor_svd", "noise": ["random", "adversarial"], "strength": [1.0, 2.0, 4.0, 16.0]},
    measures=["sine"],
    replicates=30,
    quick={"replicates": 4},
)
def perturbation(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The noise is divided by a lower bound on its norm, which can only make the bound harder to meet."""
    draw = Draw(cell, seed)
    across = tilted(draw.factors[0], np.random.default_rng(seed + 1).standard_normal(cell.d), 1.0)
    noises = {
        "random": draw.noise / sc.spectral_norm(draw.noise).lower,
        "adversarial": outer([across, *draw.factors[1:]]),
    }
    for variant in variants:
        spike = quietly(sc.tensor_svd, draw.signal(variant.strength) + noises[variant.noise], tol=1e-6)
        yield (draw.sines(spike.factors).max(),)


@experiment(
    notebook="04_power_iteration",
    cells={"law": ["Gaussian", "Pareto(8)", "Pareto(5)", "Pareto(2.1)"], "d": [50, 100]},
    variants={"amplitude": [1.5, 2.0, 4.0, 10.0], "estimator": ["hosvd", "power_iteration", "tensor_svd"]},
    keep=lambda point: point.estimator != "tensor_svd" or point.amplitude >= 4,
    measures=["error"],
    replicates=30,
    quick={"d": [25, 50], "replicates": 10},
)
def rates(cell: Point, variants: list[Point], seed: int) -> Measured:
    draw = Draw(cell, seed)
    options = {"hosvd": {}, "power_iteration": {"max_iter": 30, "tol": 1e-5}, "tensor_svd": {"starts": 2, "tol": 1e-5}}
    for variant in variants:
        weight = variant.amplitude * cell.d**0.75
        spike = quietly(getattr(sc, variant.estimator), draw.at(weight), **options[variant.estimator])
        yield (draw.scaled_errors(spike.factors, weight).mean(),)


@experiment(
    notebook="03_tensor_svd",
    cells={"d": 64, "nu": 2.5},
    variants={"estimator": "informed_svd", "multiple": [0.25, 0.7, 1.0, 1.5, 2.5]},
    check=lambda cell: sc.noise.Pareto(cell.nu),
    measures=["overlap"],
    replicates=400,
    quick={"d": 40, "replicates": 100},
)
def svd_threshold(cell: Point, variants: list[Point], seed: int) -> Measured:
    draw = Draw(Point(d=cell.d, law=f"Pareto({cell.nu})"), seed)
    scale = sc.noise.Pareto(cell.nu).floor * cell.d ** (3 / cell.nu)
    for variant in variants:
        yield (draw.overlap(_informed_maximiser(draw, variant.multiple * scale)),)


@experiment(
    notebook="05_robust_estimator",
    cells={"d": 64, "nu": [2.1, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0, 8.0, 10.0]},
    variants={
        "amplitude": 1.5,
        "xi": [0.45, 0.55, 0.65, 0.75, 0.85, 0.95, 1.05, 1.15, 1.25, 1.35],
        "estimator": ["informed_svd", "power_iteration", "robust_tensor_svd"],
    },
    check=lambda cell: sc.noise.Pareto(cell.nu),
    measures=["overlap"],
    replicates=30,
    quick={"d": 24, "replicates": 4},
)
def success_map(cell: Point, variants: list[Point], seed: int) -> Measured:
    draw = Draw(Point(d=cell.d, law=f"Pareto({cell.nu})"), seed)
    for variant in variants:
        weight = variant.amplitude * cell.d**variant.xi
        if variant.estimator == "informed_svd":
            factors = _informed_maximiser(draw, weight)
        elif variant.estimator == "power_iteration":
            factors = quietly(sc.power_iteration, draw.at(weight), max_iter=20, tol=1e-3).factors
        else:
            factors = list(sc.robust_tensor_svd(draw.at(weight), weight_guess=weight, sigma=1, rng=seed + 1).factors)
        yield (draw.overlap(factors),)


@experiment(
    notebook="04_power_iteration",
    cells={"law": ["Gaussian", "Pareto(8)", "Pareto(4.5)", "Pareto(2.5)"], "d": [40, 80, 150]},
    variants={"estimator": "gram_matrix"},
    measures=["ratio"],
    replicates=20,
    quick={"d": [40, 80], "replicates": 10},
)
def gram_noise(cell: Point, variants: list[Point], seed: int) -> Measured:
    centred = gram(Tensor(Draw(cell, seed).noise), [0]) - cell.d**2 * np.eye(cell.d)
    yield (np.abs(np.linalg.eigvalsh(centred)).max() / (2 * cell.d**1.5),)


@experiment(
    notebook="04_power_iteration",
    cells={"d": 60},
    variants={"estimator": "power_iteration", "weight": 3000.0, "outlier": 300.0, "rho": [0.1, 0.15, 0.22, 0.33, 0.5]},
    measures=["error"],
    replicates=30,
    quick={"d": 30, "replicates": 10},
)
def quadratic_step(cell: Point, variants: list[Point], seed: int) -> Measured:
    """One step from a start that leans toward a planted outlier, less the step from the truth itself."""
    factors = np.random.default_rng(seed + 1).standard_normal((3, cell.d))
    factors[:, 0] = 0
    draw, corner = Draw(cell, seed, factors=list(factors)), np.eye(cell.d)[0]
    for variant in variants:
        tensor = Tensor(draw.at(variant.weight) + variant.outlier * outer([corner] * 3))
        leaning = [tilted(factor, corner, variant.rho) for factor in draw.factors]
        yield (sc.sin_angle(power_sweep(tensor, leaning)[0], power_sweep(tensor, draw.factors)[0]),)


@experiment(
    notebook="04_power_iteration",
    cells={"d": [12, 25, 50, 100]},
    variants={"estimator": "power_iteration", "xi": 1.5},
    measures=["sine", "bound"],
    replicates=40,
    quick={"d": [12, 25, 50], "replicates": 20},
)
def random_start(cell: Point, variants: list[Point], seed: int) -> Measured:
    draw = Draw(cell, seed)
    start = list(np.random.default_rng(seed + 1).standard_normal((3, cell.d)))
    for variant in variants:
        weight = cell.d**variant.xi
        bound = sc.bounds.power_step(draw.sines(start).max(), GAUSSIAN_NORM * cell.d**0.5, cell.d, weight)
        yield draw.sines(power_sweep(Tensor(draw.at(weight)), start)).max(), bound
