"""The first factor of several estimators at many weights, from one pass over the noise.

Adding ``extra * u w'`` to an unfolding changes each group's Gram matrix by a matrix of rank two, and each
contraction by a multiple of the factors. Both updates are exact; notebook 06 asserts that they equal the plain calls.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from spikecore.core.kernels import grouped_grams, outer
from spikecore.core.options import Array
from spikecore.core.singular import top_eigenvector
from spikecore.core.tensor import Tensor
from spikecore.papers.robust import Partition, Tuning, cross_step, robust_factor, robust_hosvd, robust_tensor_svd
from spikecore.papers.unfolding import hosvd
from spikecore.simulation import Sample
from spikecore.spike import unit_vector


def first_factors(sample: Sample, calls: Sequence[tuple[float, Callable[[Array], Any]]]) -> list[Array]:
    """For each ``(weight, estimator)``, the first factor that it finds in `sample` with its weight changed to that.

    `hosvd` and the two robust estimators, also with options set by `functools.partial`, share their Gram
    matrices. Any other function gets the tensor, and returns a `Spike` or one vector for each mode.
    """
    shared, found, steps = _SharedGrams(sample), {}, {}
    unwrapped = [(f.func, f.keywords) if isinstance(f, partial) else (f, {}) for _, f in calls]
    # HOSVD comes last, since it can add up the groups of a robust estimator.
    for index in sorted(range(len(calls)), key=lambda index: unwrapped[index][0] is hosvd):
        (weight, estimator), (function, options) = calls[index], unwrapped[index]
        if function is hosvd:
            found[index] = top_eigenvector(shared.whole(weight))
        elif function is robust_hosvd:
            found[index] = shared.robust(weight, **options)
        elif function is robust_tensor_svd:
            steps[index] = shared.split_starts(weight, **options)
        else:
            with warnings.catch_warnings(action="ignore"):  # Experiments go where estimators fail, on purpose.
                result = estimator(_reweighted(sample, weight))
            found[index] = unit_vector(np.ravel(next(iter(getattr(result, "factors", result)))), "the first factor")
    found |= dict(zip(steps, _cross_steps(sample, list(steps.values())), strict=True))
    return [found[index] for index in range(len(calls))]


def _reweighted(sample: Sample, weight: float) -> Array:
    """A new array each time, so that a reader's function may write to it."""
    first, *others = sample.spike.factors
    tensor = outer([v.astype(sample.tensor.dtype) for v in ((weight - sample.spike.weight) * first, *others)])
    tensor += sample.tensor
    return tensor


class _Groups:
    """The Gram matrices of one mode's groups of fibres, at any weight."""

    def __init__(self, sample: Sample, mode: int, labels: Array, count: int) -> None:
        factors, self._weight = sample.spike.factors, sample.spike.weight
        # With w as a border, the last row holds each group's sum of w times the fibre, and its sum of w**2.
        grams = grouped_grams(Tensor(sample.tensor), mode, labels, count, outer(factors[:mode] + factors[mode + 1 :]))
        self._factor, self._base = factors[mode], grams[:, :-1, :-1]
        self._images, self._masses = grams[:, -1, :-1], grams[:, -1, -1:]

    def at(self, weight: float) -> Array:
        extra = weight - self._weight
        partners = extra * (self._images + extra * self._masses / 2 * self._factor)
        pairs = np.stack(np.broadcast_arrays(self._factor, partners), axis=1)
        grams = pairs.swapaxes(1, 2) @ pairs[:, ::-1].copy()
        grams += self._base
        return grams


class _SharedGrams:
    def __init__(self, sample: Sample) -> None:
        self._sample, self._tensor = sample, sample.tensor
        self._groups: dict[tuple[Any, ...], _Groups] = {}

    def whole(self, weight: float) -> Array:
        known = (groups for (mode, *_), groups in self._groups.items() if mode == 0)
        groups = next(known, None) or self._grouped(Partition.draw(self._tensor.shape, 1, 0), 0, split=False)
        return groups.at(weight).sum(axis=0)

    def robust(self, weight: float, **options: Any) -> Array:
        partition, tuning = self._settings(**options)
        grams = self._grouped(partition, 0, split=False).at(weight)
        return robust_factor(grams, self._tensor.size, tuning, self._tensor.dtype)

    def split_starts(self, weight: float, **options: Any) -> tuple[float, list[list[Array]], Array]:
        partition, tuning = self._settings(**options)
        grams = (self._grouped(partition, mode, split=True).at(weight) for mode in range(self._tensor.ndim - 1))
        return weight, [partition.half_factors(each, tuning, self._tensor.dtype) for each in grams], partition.side

    def _settings(
        self, groups: Any = None, theta: Any = None, weight_guess: Any = None, sigma: Any = None, rng: Any = 0
    ) -> tuple[Partition, Tuning]:
        tuning = Tuning.checked(Tensor(self._tensor), [0], groups, theta, weight_guess, sigma)
        return Partition.draw(self._tensor.shape, tuning.groups, rng), tuning

    def _grouped(self, partition: Partition, mode: int, *, split: bool) -> _Groups:
        count = (1 + split) * partition.count(mode)
        if (key := (mode, split, count, partition.seeds[mode])) not in self._groups:
            labels = partition.split_labels(mode) if split else partition.labels(mode)
            self._groups[key] = _Groups(self._sample, mode, labels, count)
        return self._groups[key]


def _cross_steps(sample: Sample, steps: Sequence[tuple[float, list[list[Array]], Array]]) -> list[Array]:
    """A step needs the tensor only through its contraction with the middle modes' starts: one read serves all."""
    if not steps:
        return []
    tensor, (first, *middle, last) = sample.tensor, sample.spike.factors
    probes = np.array(
        [outer([np.ones(1), *(pair[side] for pair in starts[1:])]).ravel() for _, starts, _ in steps for side in (0, 1)]
    )
    matrices = probes.astype(tensor.dtype) @ tensor.reshape(len(first), -1, len(last))
    cosines, factors = probes @ outer([np.ones(1), *middle]).ravel(), []

    def contraction(row: int, extra: float, starts: list[Array], vectors: Sequence[Array], modes: Any) -> list[Array]:
        own = row + (vectors[0] is starts[1])
        matrix = matrices[:, own] + extra * cosines[own] * np.outer(first, last)
        return [vectors[0] @ matrix if mode else matrix @ vectors[1] for mode in modes]

    for number, (weight, starts, side) in enumerate(steps):
        on_matrices = partial(contraction, 2 * number, weight - sample.spike.weight, starts[0])
        factors.append(cross_step(on_matrices, starts[:1], side, [0])[0])
    return factors
