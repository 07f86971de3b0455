"""Starts for further components, from the top eigenvectors of the scores' Gram matrices."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikecore.core.kernels import contract, coordinates, gram, other_modes
from spikecore.core.modes import multiply, unfold
from spikecore.core.options import Array
from spikecore.core.shares import gram_until_clear
from spikecore.core.singular import left_singular, top_eigenpairs, top_eigenvector
from spikecore.core.tensor import Tensor
from spikecore.fitting.data.observed import Data
from spikecore.fitting.models.cp import CP
from spikecore.fitting.noise.losses import Huber
from spikecore.fitting.solver.descent import ROUGH, minimise
from spikecore.fitting.solver.objective import Objective

_LARGEST_GRAM = 800
_STARTS, _CORE_STEPS, _SAME = 4, 60, 1.05
_SPARE = 3  # Directions beyond the rank that a core keeps, since in noise the leading ones are not quite the factors.


@dataclass(frozen=True, eq=False)
class Scores:
    """``psi / slope`` of the whitened residuals, 0 in the gaps. It is bounded, so a byte an entry holds it."""

    tensor: Tensor
    unit: float
    variance: float  # In the tensor's own units, over all entries.

    @classmethod
    def of(cls, objective: Objective, whitened: CP) -> "Scores":
        data, loss = objective.data, objective.loss
        levels, step = np.empty(data.shape, np.int8), loss.largest_psi / 127

        def fill(numbers: Sequence[int]) -> float:
            total = 0.0
            for number, terms in objective.in_boxes(whitened, numbers):
                (psi,) = objective.ignoring(number, terms.psi)
                psi *= 1 / step
                levels[data.boxes[number]] = np.rint(psi, out=psi)
                total += float(np.vdot(psi, psi))
            return total

        # Scores smaller than their rounding, or than the blur that the loss allows for, are no evidence.
        least = max(loss.variance * (loss.slope / step) ** 2 / 2, 1) * data.count / data.size
        variance = max(sum(data.on_all_cores(fill)) / data.size, least)
        return cls(Tensor(levels, precision=np.float32), step / loss.slope, variance)


def spectral_bases(scores: Tensor, count: int) -> Iterator[tuple[list[Array], Array]]:
    """For one mode after another, yield a basis of up to `count` vectors for every mode, and the core in them.

    One unfolding gives one basis. Projecting on it leaves a small tensor in which the signal is far stronger.
    """
    shape = scores.shape
    wide = [k for k, size in enumerate(shape) if 1 < size <= _LARGEST_GRAM and size**2 <= scores.size]
    longest = int(np.argmax(shape))
    for mode in [*sorted(wide, key=lambda k: (-shape[k], -k)), *[longest] * (longest not in wide)]:
        if mode in wide:
            matrix = gram_until_clear(scores, mode, max(count - 1, 1))
            basis = _without_the_diagonal(matrix, min(count, shape[mode]))
        else:
            basis = left_singular(scores, [mode], min(count, shape[mode], scores.size // shape[mode]), rough=True)
        yield _compressed(scores, mode, basis, count)


def _compressed(tensor: Tensor, mode: int, basis: Array, count: int) -> tuple[list[Array], Array]:
    core, bases = np.moveaxis(coordinates(tensor, [mode], basis), 0, mode), {mode: basis}
    for other in sorted(other_modes(tensor.ndim, [mode]), key=lambda k: tensor.shape[k]):
        bases[other] = left_singular(Tensor(unfold(core, other)), [0], min(count, tensor.shape[other]), rough=True)
        core = multiply(core, bases[other].T, other)
    return [bases[k] for k in range(tensor.ndim)], core


def _without_the_diagonal(matrix: Array, count: int) -> Array:
    """Uneven gaps and scales would swamp the signal on the diagonal, so it is imputed from the rest."""
    np.fill_diagonal(matrix, 0)
    values, vectors = top_eigenpairs(matrix, count, rough=True)
    if count > 1:  # A strong component's missing diagonal would hide a weak one.
        np.fill_diagonal(matrix, vectors**2 @ values.clip(min=0))
        vectors = top_eigenpairs(matrix, count, rough=True)[1]
    return vectors


def across_weak_links(scores: Tensor) -> list[Array]:
    """Unit vectors with signs that agree from end to end of a band of observed entries.

    A Gram matrix's top eigenvector sits on one stretch of the band. With its rows normalised, it covers them all.
    """
    vectors, longest = [np.ones(size) for size in scores.shape], int(np.argmax(scores.shape))
    for mode in (mode for mode, size in enumerate(scores.shape) if mode != longest and size > 1):
        matrix = gram(scores, [mode])
        np.fill_diagonal(matrix, 0)
        sizes = np.abs(matrix).sum(axis=1).clip(min=1)
        vectors[mode] = np.copysign(sizes, top_eigenvector(matrix / np.sqrt(sizes * sizes[:, None])))
    vectors[longest] = contract(scores, vectors, [longest])[0]
    return [vector / (np.linalg.norm(vector) or 1) for vector in vectors]


def components(scores: Scores, rank: int, like: CP, rng: np.random.Generator) -> CP:
    """All components at once, from the scores' core."""
    bases, core = next(spectral_bases(scores.tensor, rank + 1))
    found = _best_fit(bases, core, _random_starts(core, rank, rng), scores.variance, 0.0)
    return feasible(like, found.weights * scores.unit, found.factors)


def least_squares(array: Array, rank: int, variance: float, penalty: float = 0.0, guess: CP | None = None) -> CP:
    """The same for a complete tensor in even noise. A `guess` counts only if all fresh starts end worse."""
    mode, count = int(np.argmax(array.shape)), rank + _SPARE
    basis = left_singular(Tensor(array), [mode], min(count, size := array.shape[mode], array.size // size), rough=True)
    bases, core = _compressed(Tensor(array), mode, basis, count)
    # Random starts lose a light component beside heavy ones, so one start takes them in turn.
    starts = [CP.empty(core.shape)]
    for _ in range(rank):
        rest = Tensor(core - starts[0].dense())
        vectors, value = _compressed(rest, 0, left_singular(rest, [0]), 1)
        starts[0] += starts[0].with_factors(value.ravel(), vectors)
    more = _random_starts(core, rank, np.random.default_rng(0))
    return _best_fit(bases, core, itertools.chain(starts, more), variance, penalty, guess)


def _random_starts(core: Array, rank: int, rng: np.random.Generator) -> Iterator[CP]:
    weights = np.full(rank, np.linalg.norm(core) / rank)
    while True:
        start = CP.empty(core.shape).with_factors(weights, [rng.standard_normal((size, rank)) for size in core.shape])
        yield replace(start, weights=weights)


def _best_fit(
    bases: list[Array], core: Array, starts: Iterator[CP], variance: float, penalty: float, guess: CP | None = None
) -> CP:
    objective = Objective(Data(core), Huber(level=math.inf, cap=math.inf), variance=variance, penalty=penalty)
    found = []
    for start in itertools.islice(starts, _STARTS):
        found.append(minimise(objective, start, ROUGH, _CORE_STEPS))
        best, *others = sorted(found, key=lambda solution: solution.values[-1])
        # It is enough if only the core's noise is left, or if a second start ends in the same place.
        least = best.values[-1]
        if least < variance * sum(map(len, bases)) or (others and others[0].values[-1] < _SAME * least):
            break
    if guess:
        inside = [basis.T @ factor for basis, factor in zip(bases, guess.factors, strict=True)]
        if _SAME * objective.evaluate(start := start.with_factors(guess.weights, inside)).value < least:
            best = minimise(objective, start, ROUGH, _CORE_STEPS)
    return replace(best.model, factors=[basis @ f for basis, f in zip(bases, best.model.factors, strict=True)])


def feasible(like: CP, weights: Array, factors: list[Array]) -> CP:
    """A start of the same kind as `like`. No step can leave a row of exact zeros, so those get random values."""
    rng = np.random.default_rng(0)
    factors = [np.where(np.abs(f) < 1e-7, rng.standard_normal(f.shape) / (4 * math.sqrt(len(f))), f) for f in factors]
    if like.nonnegative:
        weights, factors = np.abs(weights), [np.abs(factor) for factor in factors]
    return like.with_factors(weights, factors)
