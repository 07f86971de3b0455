"""Auddy and Yuan's Figures 4-7, and the ablations beside them. The weight is ``amplitude * d**xi``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import spikecore as sc
from spikecore.core.kernels import gram
from spikecore.core.options import Array
from spikecore.core.singular import top_eigenvector
from spikecore.core.tensor import Tensor
from spikecore.papers.robust import Tuning
from spikecore.reproduce.experiment import Measured, Point, experiment
from spikecore.reproduce.first_factor import first_factors


def _pareto(cell: Point) -> sc.noise.Law:
    return sc.noise.Pareto(cell.nu)


def _mixture(cell: Point) -> sc.noise.Law:
    return sc.noise.Mixture(cell.nu, cell.d)


def _weight(cell: Point, variant: Point) -> float:
    return variant.amplitude * cell.d**variant.xi


def _draw(cell: Point, law: sc.noise.Law, weight: float, seed: int) -> sc.Sample:
    return sc.simulate((cell.d,) * 3, weight=weight, noise=law, rng=seed, dtype="float32")


def _tuning(variant: Point) -> Tuning:
    return Tuning(theta=getattr(variant, "theta", None), weight_guess=getattr(variant, "weight_guess", None), sigma=1.0)


def _overlaps(cell: Point, variants: list[Point], seed: int, law: sc.noise.Law, *, split: bool) -> Measured:
    sample = _draw(cell, law, min(_weight(cell, variant) for variant in variants), seed)
    calls = [
        (_weight(cell, v), sc.hosvd if v.estimator == "hosvd" else _robust(v, v.groups, seed + 1, split))
        for v in variants
    ]
    return [(abs(estimate @ sample.spike.factors[0]),) for estimate in first_factors(sample, calls)]


def _robust(variant: Point, groups: int, seed: int, split: bool) -> Any:
    options = {name: getattr(variant, name, None) for name in ("theta", "weight_guess")}
    return partial(sc.robust_tensor_svd if split else sc.robust_hosvd, groups=groups, sigma=1, rng=seed, **options)


def _shown_in(notebook: str, law: Callable[[Point], sc.noise.Law]) -> dict[str, Any]:
    return {"notebook": notebook, "check": law, "measures": ["overlap"], "memory": lambda cell: 4 * cell.d**3}


_PARETO = _shown_in("06_pareto_noise", _pareto)
_MIXTURE = _shown_in("07_mixture_noise", _mixture)
_SPLITTING = {"estimator": ["hosvd", "robust_tensor_svd"], "amplitude": 3.0, "groups": 6, "weight_guess": 3000.0}
_NO_SPLITTING = {"estimator": ["hosvd", "robust_hosvd"], "amplitude": 1.5, "groups": 6, "theta": 0.2}


@experiment(
    **_PARETO,
    cells={"d": 400, "nu": [2.1, 2.5, 3.0, 3.5, 4.0]},
    variants={**_SPLITTING, "xi": 0.75},
    replicates=1000,
    quick={"d": 80, "replicates": 20},
)
def figure4(cell: Point, variants: list[Point], seed: int) -> Measured:
    return _overlaps(cell, variants, seed, _pareto(cell), split=True)


@experiment(
    **_PARETO,
    cells={"d": [250, 300, 350, 400, 450, 500], "nu": 2.1},
    variants={**_SPLITTING, "xi": [0.6, 0.75, 0.9, 1.05, 1.2]},
    replicates=100,
    quick={"d": [50, 70, 90], "replicates": 20},
)
def figure5(cell: Point, variants: list[Point], seed: int) -> Measured:
    return _overlaps(cell, variants, seed, _pareto(cell), split=True)


@experiment(
    **_MIXTURE,
    cells={"d": 400, "nu": [0.1, 0.3, 1.0, 3.0, 10.0]},
    variants={**_NO_SPLITTING, "xi": 0.75},
    replicates=1000,
    quick={"d": 80, "replicates": 20},
)
def figure6(cell: Point, variants: list[Point], seed: int) -> Measured:
    return _overlaps(cell, variants, seed, _mixture(cell), split=False)


@experiment(
    **_MIXTURE,
    cells={"d": [200, 250, 300, 350, 400, 450], "nu": 0.1},
    variants={**_NO_SPLITTING, "xi": [0.65, 0.7, 0.75, 0.8, 0.85, 0.9]},
    replicates=100,
    quick={"d": [50, 70, 90], "replicates": 20},
)
def figure7(cell: Point, variants: list[Point], seed: int) -> Measured:
    return _overlaps(cell, variants, seed, _mixture(cell), split=False)


INGREDIENTS = [
    "hosvd", "deleted_diagonal", "catoni_1", "catoni_6", "catoni_40", "robust_tensor_svd",
    "clip_median", "clip_5", "clip_high",
]  # fmt: skip


def _without_diagonal(tensor: Array) -> Array:
    matrix = gram(Tensor(tensor), [0])
    np.fill_diagonal(matrix, 0)
    return top_eigenvector(matrix)


def _ingredient(sample: sc.Sample, variant: Point, seed: int) -> Array:
    tensor, weight = sample.tensor, sample.spike.weight
    match variant.estimator.split("_"):
        case ["hosvd"]:
            return top_eigenvector(gram(Tensor(tensor), [0]))
        case ["deleted", "diagonal"]:
            return _without_diagonal(tensor)
        case ["catoni", groups]:
            return first_factors(sample, [(weight, _robust(variant, int(groups), seed, False))])[0]
        case ["clip", rule]:
            typical = float(np.median(np.abs(tensor[:, :, :4])))
            level = {"median": 2 * typical, "5": 5.0, "high": len(tensor) ** 0.75}[rule]
            return _without_diagonal(tensor.clip(-level, level))
    return first_factors(sample, [(weight, _robust(variant, 6, seed, True))])[0]


def _ablation(cell: Point, variants: list[Point], seed: int, law: sc.noise.Law) -> Measured:
    sample = None
    for variant in variants:
        if sample is None or sample.spike.weight != _weight(cell, variant):
            sample = _draw(cell, law, _weight(cell, variant), seed)
        yield (abs(_ingredient(sample, variant, seed + 1) @ sample.spike.factors[0]),)


@experiment(
    **_PARETO,
    cells={"d": 200, "nu": 2.1},
    variants={"amplitude": [1.0, 3.0], "xi": 0.75, "estimator": INGREDIENTS, "weight_guess": 3000.0},
    replicates=100,
    quick={"d": 60, "replicates": 20},
)
def ablation_pareto(cell: Point, variants: list[Point], seed: int) -> Measured:
    return _ablation(cell, variants, seed, _pareto(cell))


@experiment(
    **_MIXTURE,
    cells={"d": 200, "nu": 0.1},
    variants={"amplitude": [0.75, 1.5], "xi": 0.75, "estimator": INGREDIENTS, "theta": 0.2},
    replicates=100,
    quick={"d": 60, "replicates": 20},
)
def ablation_mixture(cell: Point, variants: list[Point], seed: int) -> Measured:
    return _ablation(cell, variants, seed, _mixture(cell))
