"""The poster's denoising experiments, and the checks of its statements about the subspace norm."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

import spikecore as sc
from spikecore.core.kernels import outer
from spikecore.core.options import Array
from spikecore.core.singular import left_singular
from spikecore.core.tensor import Tensor
from spikecore.papers.denoising.tuning import suggested_penalty
from spikecore.reproduce.datasets import amino_acids
from spikecore.reproduce.draws import Draw, quietly
from spikecore.reproduce.experiment import Measured, Point, experiment
from spikecore.reproduce.peers import tensorly_cp

_NOTEBOOK = "09_subspace_norm"
POSTER_SHAPE, POSTER_WEIGHTS = (20, 30, 40), (10.0, 20.0)
POSTER_SIGMAS = [round(float(step) * 10 / 24000**0.25, 4) for step in np.linspace(0.1, 2.4, 20)]
_POSTER_PENALTIES = np.logspace(0, 2, 20)

# Not among the signals to which the defaults of `denoise` were tuned.
OTHER_SIGNALS = {
    "15x45x35 rank 3": ((15, 45, 35), (10.0, 16.0, 30.0)),
    "40x40x40 rank 4": ((40, 40, 40), (10.0, 11.0, 12.0, 13.0)),
    "6x80x50 rank 2": ((6, 80, 50), (14.0, 25.0)),
    "10x16x12x14 rank 3": ((10, 16, 12, 14), (10.0, 15.0, 22.0)),
}


def _orthonormal(rng: np.random.Generator, rows: int, columns: int) -> Array:
    return np.linalg.qr(rng.standard_normal((rows, columns)))[0]


def _cp_tensor(weights: Sequence[float] | Array, matrices: Sequence[Array]) -> Array:
    return np.sum([weight * outer([matrix[:, r] for matrix in matrices]) for r, weight in enumerate(weights)], axis=0)


def low_rank_signal(shape: Sequence[int], weights: Sequence[float], rng: np.random.Generator) -> Array:
    """A CP tensor with random orthonormal factors."""
    return _cp_tensor(weights, [_orthonormal(rng, size, len(weights)) for size in shape])


def _lowest(error_at: Callable[[float], float], grid: Array, guess: float) -> float:
    """Walk downhill on the grid from `guess`: the error has one valley, so this finds the grid's best."""
    error = cache(lambda index: error_at(float(grid[index])) if 0 <= index < len(grid) else math.inf)
    index = int(np.argmin(np.abs(np.log(grid / guess))))
    while index and abs(error(index) - 1) < 1e-6:  # Any penalty that is too large gives zero.
        index -= 1
    for step in (-1, 1):
        while error(index + step) < error(index):
            index += step
    return error(index)


def _error(truth: Array, noisy: Array, method: str, sigma: float, rank: int, grid: Array, seed: int) -> float:
    """The relative error of one method. Whatever a method leaves to tuning is tuned against the truth."""

    def distance(estimate: Array) -> float:
        return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))

    def denoised(penalty: float, norm: str = "subspace") -> float:
        options = {"rank": rank} if norm == "subspace" else {"norm": norm}
        return distance(quietly(sc.denoise, noisy, penalty=penalty, tol=1e-4, **options).tensor)

    suggested = suggested_penalty(truth.shape, [rank] * truth.ndim, sigma)
    widest = suggested_penalty(truth.shape, truth.shape, sigma)
    match method.split("_"):
        case ["default"]:
            return distance(quietly(sc.denoise, noisy).tensor)
        case ["suggested"]:
            return denoised(suggested)
        case ["penalty", value]:
            return denoised(float(value))
        case ["subspace"]:
            return _lowest(denoised, grid, 0.6 * suggested)
        case ["latent" | "overlapped" as norm]:
            return _lowest(lambda penalty: denoised(penalty, norm), grid, widest * (0.8 if norm == "latent" else 0.25))
        case ["cp", "ridge"]:
            ridges = np.logspace(-2, 2, 13)
            return _lowest(
                lambda ridge: distance(_cp_tensor(*tensorly_cp(noisy, rank, ridge=ridge))), ridges, 3 * sigma
            )
    # The count matters only for the synthetic signal at its true rank, where weak components are hard to find.
    starts = [None, *range(seed, seed + (19 if rank == 2 else 2))]
    return min(distance(_cp_tensor(*tensorly_cp(noisy, rank, seed=start))) for start in starts)


def _errors(truth: Array, variants: list[Point], rng: np.random.Generator, grid: Array) -> Measured:
    noise, seed = rng.standard_normal(truth.shape), int(rng.integers(2**31))
    for variant in variants:
        yield (
            _error(truth, truth + variant.sigma * noise, variant.estimator, variant.sigma, variant.rank, grid, seed),
        )


@experiment(
    notebook=_NOTEBOOK,
    cells={},
    variants={
        "sigma": POSTER_SIGMAS,
        "rank": [2, 8],
        "estimator": [
            "subspace", "cp", "cp_ridge", "suggested", "default", "latent", "overlapped",
            "penalty_1.62", "penalty_5.46", "penalty_14.38",
        ],
    },
    keep=lambda point: point.rank == 2 or point.estimator in ("subspace", "cp", "cp_ridge"),
    measures=["error"],
    replicates=20,
    quick={"sigma": POSTER_SIGMAS[::4], "replicates": 2},
)  # fmt: skip
def poster_curves(cell: Point, variants: list[Point], seed: int) -> Measured:
    rng = np.random.default_rng(seed)
    return _errors(low_rank_signal(POSTER_SHAPE, POSTER_WEIGHTS, rng), variants, rng, _POSTER_PENALTIES)


@experiment(
    notebook=_NOTEBOOK,
    cells={},
    variants={"sigma": [0.2, 0.5, 0.8], "rank": [1, 2, 3, 4, 6, 8, 12, 20], "estimator": "subspace"},
    measures=["error"],
    replicates=12,
    quick={"rank": [1, 2, 4, 8], "replicates": 3},
)
def rank_tradeoff(cell: Point, variants: list[Point], seed: int) -> Measured:
    return poster_curves(cell, variants, seed)


@experiment(
    notebook=_NOTEBOOK,
    cells={"signal": ["poster", *OTHER_SIGNALS]},
    variants={"level": [0.08, 0.26, 0.44, 0.62, 0.8], "estimator": ["default", "subspace"]},
    measures=["error"],
    replicates=20,
    quick={"replicates": 2},
)
def default_denoising(cell: Point, variants: list[Point], seed: int) -> Measured:
    """`level` is sigma on the poster's tensor, and on others the sigma that is as near the unfolding threshold."""
    shape, weights = OTHER_SIGNALS.get(cell.signal, (POSTER_SHAPE, POSTER_WEIGHTS))
    rng, unit = np.random.default_rng(seed), (math.prod(POSTER_SHAPE) / math.prod(shape)) ** 0.25
    scaled = [Point(estimator=v.estimator, sigma=v.level * unit, rank=len(weights)) for v in variants]
    return _errors(low_rank_signal(shape, weights, rng), scaled, rng, np.logspace(-2, 2, 49))


@experiment(
    notebook=_NOTEBOOK,
    cells={"d": [10, 20, 40]},
    variants={"rank": [1, 2, 4, 8], "estimator": ["independent", "same_data", "fitted"]},
    measures=["dual_norm"],
    replicates=20,
    quick={"replicates": 4},
)
def dual_norm_scaling(cell: Point, variants: list[Point], seed: int) -> Measured:
    from tensorly.decomposition import tucker

    noise = Draw(cell, seed).noise
    for variant in variants:
        rng = np.random.default_rng(seed + 1)
        bases = [_orthonormal(rng, cell.d, variant.rank) for _ in range(3)]
        if variant.estimator != "independent":
            bases = [left_singular(Tensor(noise), [mode], variant.rank) for mode in range(3)]
        if variant.estimator == "fitted":
            start = (np.zeros((variant.rank,) * 3), bases)
            bases = tucker(noise, [variant.rank] * 3, init=start, n_iter_max=10, tol=0).factors
        yield (sc.dual_norm(noise, subspaces=bases),)


@experiment(
    notebook=_NOTEBOOK,
    cells={"d": [16, 24, 36, 54]},
    variants={"rank": [2, 4], "estimator": ["containing", "missing", "latent"]},
    keep=lambda point: point.estimator == "containing" or point.rank == 2,
    measures=["error"],
    replicates=12,
    quick={"d": [16, 24, 36], "replicates": 4},
)
def recovery_bound(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The absolute error for a strong rank-two signal, with subspaces that are independent of the noise."""
    rng, d = np.random.default_rng(seed), cell.d
    frames = [_orthonormal(rng, d, d) for _ in range(3)]
    truth = _cp_tensor([5.0 * d, 10.0 * d], frames)
    noisy = truth + rng.standard_normal(truth.shape)
    for variant in variants:
        chosen = slice(variant.rank) if variant.estimator == "containing" else slice(-variant.rank, None)
        options = {"norm": "latent"} if variant.estimator == "latent" else {"subspaces": [f[:, chosen] for f in frames]}
        out = quietly(sc.denoise, noisy, penalty="suggested", sigma=1, tol=1e-4, **options)
        yield (np.linalg.norm(out.tensor - truth),)


@experiment(
    notebook="10_amino_acids",
    cells={},
    variants={
        "sigma": [round(134.68 * step, 2) for step in range(1, 16)],
        "rank": 3,
        "estimator": ["cp", "subspace", "suggested", "default", "latent", "overlapped"],
    },
    measures=["error"],
    replicates=10,
    quick={"sigma": [134.68, 673.4, 1346.8], "replicates": 2},
    needs_download=True,
)
def amino_errors(cell: Point, variants: list[Point], seed: int) -> Measured:
    return _errors(amino_acids(), variants, np.random.default_rng(seed), np.logspace(2, 6, 61))


@experiment(
    notebook="10_amino_acids",
    cells={},
    variants={"sigma": 269.36, "estimator": ["clean", "denoised"], "channel": list(range(201))},
    measures=[f"{mode}_{acid}" for mode in ("emission", "excitation") for acid in (1, 2, 3)],
    replicates=1,
    quick={},
    needs_download=True,
)
def amino_spectra(cell: Point, variants: list[Point], seed: int) -> Measured:
    """The unit spectra of a rank-three CP, ordered by their emission peaks, at each wavelength channel."""
    clean = amino_acids()
    noise = np.random.default_rng(seed).standard_normal(clean.shape)

    @cache
    def spectra(estimator: str, sigma: float) -> Array:
        tensor = clean if estimator == "clean" else sc.denoise(clean + sigma * noise).tensor
        emission, excitation = (
            m / np.linalg.norm(m, axis=0) * np.sign(m.sum(axis=0)) for m in tensorly_cp(tensor, 3)[1][1:]
        )
        order = np.argsort(np.arange(201) @ emission**2)
        return np.hstack([emission[:, order], np.pad(excitation[:, order], ((0, 140), (0, 0)), constant_values=np.nan)])

    for variant in variants:
        yield spectra(variant.estimator, variant.sigma)[variant.channel]
