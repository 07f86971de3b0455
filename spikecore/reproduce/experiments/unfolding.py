"""The poster's results on unfolding: the two phases, and the thresholds in its table."""

import numpy as np

import spikecore as sc
from spikecore.core.singular import top_eigenvector
from spikecore.reproduce.draws import Draw, quietly
from spikecore.reproduce.experiment import Measured, Point, experiment

_NOTEBOOK = "08_unfolding"
_SIZES = {3: (10, 80), 4: (7, 20), 5: (5, 14)}


def _log_spaced(low: float, high: float, count: int) -> list[float]:
    return [float(f"{value:.4g}") for value in np.geomspace(low, high, count)]


@experiment(
    notebook=_NOTEBOOK,
    cells={"rows": 100, "columns": 10000},
    variants={"estimator": "hosvd", "weight": _log_spaced(6.32, 500, 30)},
    memory=lambda cell: 24 * cell.rows * cell.columns,
    measures=["sine"],
    replicates=30,
    quick={"replicates": 3},
)
def two_phases(cell: Point, variants: list[Point], seed: int) -> Measured:
    draw = Draw(cell, seed, shape=(cell.rows, cell.columns))
    for variant in variants:
        yield (draw.sines(sc.hosvd(draw.at(variant.weight)).factors)[0],)


def _wide_enough(cell: Point) -> None:
    if cell.columns <= cell.rows:
        raise ValueError(f"columns must be more than rows, which is {cell.rows}")


@experiment(
    notebook=_NOTEBOOK,
    cells={"rows": 100, "columns": 10**8},
    variants={"estimator": "wishart", "weight": _log_spaced(500, 1e5, 12)},
    check=_wide_enough,
    memory=lambda cell: 32 * cell.rows**2,
    measures=["sine"],
    replicates=100,
    quick={"replicates": 30},
)
def two_phases_wide(cell: Point, variants: list[Point], seed: int) -> Measured:
    """YY' is ``(weight u + g)(weight u + g)'`` plus a Wishart matrix, drawn through its Cholesky factor."""
    rng, n = np.random.default_rng(seed), cell.rows
    root = np.tril(rng.standard_normal((n, n)), -1) + np.diag(np.sqrt(rng.chisquare(cell.columns - 1 - np.arange(n))))
    wishart, column, truth = root @ root.T, rng.standard_normal(n), np.eye(n)[0]
    for variant in variants:
        spiked = column + variant.weight * truth
        yield (sc.sin_angle(top_eigenvector(wishart + np.outer(spiked, spiked)), truth),)


def _fits_its_order(point: Point) -> bool:
    low, high = _SIZES.get(point.order, (2, 10**6))
    return bool(low <= point.d <= high)


@experiment(
    notebook=_NOTEBOOK,
    cells={"order": [3, 4, 5], "d": [5, 7, 10, 14, 20, 40, 80]},
    variants={"amplitude": _log_spaced(0.5, 1.7, 8), "estimator": ["hosvd", "square_unfolding", "recursive_unfolding"]},
    keep=_fits_its_order,
    measures=["overlap"],
    replicates=60,
    quick={"d": [5, 7, 10, 20], "replicates": 8},
)
def unfolding_threshold(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The weight is ``amplitude * d**(order / 4)``."""
    draw = Draw(cell, seed)
    for variant in variants:
        spike = getattr(sc, variant.estimator)(draw.at(variant.amplitude * cell.d ** (cell.order / 4)))
        yield (draw.overlap(spike.factors),)


@experiment(
    notebook=_NOTEBOOK,
    cells={"d": [10, 16, 25, 40]},
    variants={"amplitude": _log_spaced(0.5, 2.5, 7), "estimator": ["latent", "overlapped"]},
    measures=["error"],
    replicates=15,
    quick={"d": [10, 16], "replicates": 4},
)
def nuclear_threshold(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The weight is ``amplitude * d``, and the penalty is the default for the true noise level."""
    draw = Draw(cell, seed)
    for variant in variants:
        weight = variant.amplitude * cell.d
        out = quietly(sc.denoise, draw.at(weight), norm=variant.estimator, sigma=1, tol=1e-4)
        yield (np.linalg.norm(out.tensor - draw.signal(weight)) / weight,)
