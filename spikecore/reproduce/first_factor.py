"""The first factor of each estimator in Figures 4-7, for many weights from one pass over the noise.

Adding ``extra * u w'`` to an unfolding changes each group's Gram matrix by a matrix of rank two, and each
contraction by a multiple of a factor. Both updates are exact, and tests compare them with the public functions.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from spikecore.kernels import contract, grouped_grams, outer, unfolding_blocks
from spikecore.options import Array
from spikecore.robust import Partition, Tuning, cross_step, robust_factor
from spikecore.simulation import Sample
from spikecore.singular import top_eigenvector
from spikecore.tensor import Tensor


class _GroupedGrams:
    def __init__(self, sample: Sample, mode: int, labels: Array, count: int) -> None:
        self._sample, self._mode, self._labels, self._count = sample, mode, labels, count
        self._base = grouped_grams(Tensor(sample.tensor), mode, labels, count)

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """For each group, the sum of w times the fibre and the sum of w**2."""
        tensor, factors = Tensor(self._sample.tensor), self._sample.spike.factors
        loadings = outer(factors[: self._mode] + factors[self._mode + 1 :])
        images = np.zeros((tensor.shape[self._mode], self._count))
        for box, block in unfolding_blocks(tensor, [self._mode]):
            spread = np.zeros((block.shape[1], self._count), tensor.dtype)
            spread[np.arange(len(spread)), self._labels[box].ravel()] = loadings[box].ravel()
            images += block @ spread
        return images.T, np.bincount(self._labels.ravel(), loadings.ravel() ** 2, self._count)

    def at(self, weight: float) -> Array:
        grams = self._base.copy()
        if extra := weight - self._sample.spike.weight:
            factor = self._sample.spike.factors[self._mode]
            for matrix, image, mass in zip(grams, *self._slopes, strict=True):
                pair = np.stack([factor, extra * (image + extra * mass / 2 * factor)])
                matrix += pair.T @ pair[::-1].copy()
        return grams


class FirstFactor:
    """Estimates from `sample` with its weight changed at will. `split` says which robust method is wanted."""

    def __init__(self, sample: Sample, groups: int, rng: int, *, split: bool) -> None:
        self._sample, self._split = sample, split
        self._partition = Partition.draw(sample.tensor.shape, groups, rng)
        self._grams: dict[int, _GroupedGrams] = {}

    def hosvd(self, weight: float) -> Array:
        return top_eigenvector(self._grams_at(0, weight).sum(axis=0))

    def robust(self, weight: float, tuning: Tuning) -> Array:
        """The first factor of `robust_tensor_svd` if `split`, or else of `robust_hosvd`."""
        tensor, partition = self._sample.tensor, self._partition
        if not self._split:
            return robust_factor(self._grams_at(0, weight), tensor.size, tuning, tensor.dtype)
        modes = range(tensor.ndim - 1)
        starts = [partition.half_factors(self._grams_at(mode, weight), tuning, tensor.dtype) for mode in modes]
        return cross_step(partial(self._contract, weight), starts, partition.side, [0])[0]

    def _grams_at(self, mode: int, weight: float) -> Array:
        if mode not in self._grams:
            partition = self._partition
            labels = partition.split_labels(mode) if self._split else partition.labels(mode)
            self._grams[mode] = _GroupedGrams(self._sample, mode, labels, (1 + self._split) * partition.count(mode))
        return self._grams[mode].at(weight)

    def _contract(self, weight: float, vectors: Sequence[Array], modes: Sequence[int]) -> list[Array]:
        truth = self._sample.spike
        cosines = np.array([vector @ factor for vector, factor in zip(vectors, truth.factors, strict=True)])
        images = contract(Tensor(self._sample.tensor), vectors, modes)
        return [
            image + (weight - truth.weight) * np.delete(cosines, mode).prod() * truth.factors[mode]
            for mode, image in zip(modes, images, strict=True)
        ]
