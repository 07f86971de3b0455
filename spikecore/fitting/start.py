"""Starts for further components, from the top eigenvectors of the scores' Gram matrices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikecore.core.kernels import contract, gram, project
from spikecore.core.modes import multiply, unfold
from spikecore.core.options import Array
from spikecore.core.shares import gram_until_clear
from spikecore.core.singular import left_singular, top_eigenpairs, top_eigenvector
from spikecore.core.tensor import Tensor
from spikecore.fitting.cp import CP
from spikecore.fitting.losses import Huber
from spikecore.fitting.objective import Model, Objective
from spikecore.fitting.observed import Data
from spikecore.fitting.solver import ROUGH, minimise

_LARGEST_GRAM = 800
_RANDOM_STARTS, _CORE_STEPS = 4, 60


@dataclass(frozen=True, eq=False)
class Scores:
    """``psi / slope`` of the whitened residuals, 0 in the gaps. It is bounded, so a byte an entry holds it."""

    tensor: Tensor
    unit: float
    variance: float  # In the tensor's own units, over all entries.

    @classmethod
    def of(cls, objective: Objective, whitened: Model) -> "Scores":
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


def subspaces(scores: Tensor, count: int) -> Iterator[tuple[list[Array], Array]]:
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
        core, bases = np.moveaxis(project(scores, [mode], basis), 0, mode), {mode: basis}
        for other in sorted(set(range(len(shape))) - {mode}, key=lambda k: shape[k]):
            bases[other] = left_singular(Tensor(unfold(core, other)), [0], min(count, shape[other]), rough=True)
            core = multiply(core, bases[other].T, other)
        yield [bases[k] for k in range(len(shape))], core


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


def components(scores: Scores, rank: int, like: CP, rng: np.random.Generator, penalty: float = 0.0) -> CP:
    """All components at once: the best least-squares CP model of the core from a few random starts."""
    bases, core = next(subspaces(scores.tensor, rank + 1))
    objective = Objective(Data(core), Huber(level=math.inf, cap=math.inf), variance=scores.variance, penalty=penalty)
    weights, found = np.full(rank, np.linalg.norm(core) / rank), []
    for _ in range(_RANDOM_STARTS):
        start = CP.empty(core.shape).with_factors(weights, [rng.standard_normal((size, rank)) for size in core.shape])
        found.append(minimise(objective, replace(start, weights=weights), ROUGH, _CORE_STEPS))
        best, *others = sorted(found, key=lambda solution: solution.values[-1])
        # It is enough if only the core's noise is left, or if a second start ends in the same place.
        if best.values[-1] < scores.variance * sum(scores.tensor.shape) or (
            others and others[0].values[-1] < 1.05 * best.values[-1]
        ):
            break
    factors = [basis @ factor for basis, factor in zip(bases, best.model.factors, strict=True)]
    return feasible(like, best.model.weights * scores.unit, factors)


def feasible(like: CP, weights: Array, factors: list[Array]) -> CP:
    """A start of the same kind as `like`. No step can leave a row of exact zeros, so those get random values."""
    rng = np.random.default_rng(0)
    factors = [np.where(np.abs(f) < 1e-7, rng.standard_normal(f.shape) / (4 * math.sqrt(len(f))), f) for f in factors]
    if like.nonnegative:
        weights, factors = np.abs(weights), [np.abs(factor) for factor in factors]
    return like.with_factors(weights, factors)
