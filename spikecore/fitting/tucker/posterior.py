"""Variational Bayes for a Tucker model of a complete tensor in white Gaussian noise."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from spikecore.core.kernels import other_modes, outer
from spikecore.core.modes import multiply, slice_sums, unfold
from spikecore.core.options import Array

_ALIVE = 0.01  # A direction whose mean holds less of its second moment than this is dropped.
# Variational Bayes overstates what a clear direction costs. With this off, one pays from the noise's spectral norm.
_DISCOUNT = 0.23
_SURPRISE = 3  # A spectrum departs from flat once its likelihood ratio is this many times what chance gives.


def times(tensor: Array, matrices: Sequence[Array], modes: Sequence[int] | None = None) -> Array:
    """Multiply each of `modes` by its matrix, the one that shrinks most first."""
    for k in sorted(range(tensor.ndim) if modes is None else modes, key=lambda k: len(matrices[k]) / tensor.shape[k]):
        tensor = multiply(tensor, matrices[k].astype(tensor.dtype), k)
    return tensor


def energy(tensor: Array) -> float:
    return float(np.vdot(tensor, tensor))


class Posterior:
    """The means of the `bases` and the `core`. Each basis U is kept so that ``E[U'U] = I``.

    The core's entries are then independent. Their prior variances are the outer product of `priors`, and `kept` is
    the share of each projected entry that Wiener's filter keeps.
    """

    def __init__(self, data: Array, bases: Sequence[Array], noise: float) -> None:
        """Start from orthonormal bases, as if they were certain."""
        core = times(data, [basis.T for basis in bases])
        turns = [np.linalg.eigh(_gram(unfold(core, k)))[1][:, ::-1] for k in range(core.ndim)]
        self.bases = [basis @ turn for basis, turn in zip(bases, turns, strict=True)]
        core = times(core, [turn.T for turn in turns])
        mean = energy(core) / core.size or 1.0
        shares = [slice_sums(core * core, k) * rank / core.size / mean for k, rank in enumerate(core.shape)]
        self.priors = [share.clip(min=1e-30) * mean ** (1 / core.ndim) for share in shares]
        self.costs = [np.zeros(rank) for rank in core.shape]
        self._update_core(core, noise, [*range(core.ndim)] * 2)

    def sweep(self, data: Array, noise: float, ranks: Sequence[int] | None = None) -> None:
        """Update each basis in turn, and the core after it. No mode keeps more than `ranks`."""
        last = max(range(data.ndim), key=lambda k: data.shape[k] / self.core.shape[k])
        shared = times(data, [basis.T for basis in self.bases], [last])
        for k in [*other_modes(data.ndim, [last]), last]:
            others = other_modes(data.ndim, [k, last])
            projected = times(data if k == last else shared, [basis.T for basis in self.bases], others)
            self._update_basis(k, unfold(projected, k), ranks[k] if ranks else data.shape[k])
            self._update_core(multiply(projected, self.bases[k].T.astype(data.dtype), k), noise, [k])

    def _update_basis(self, mode: int, projected: Array, most: int) -> None:
        core = unfold(self.core, mode).astype(float)
        moments, turn = np.linalg.eigh(core @ core.T + np.diag(slice_sums(self.kept, mode) * self.noise))
        moments = moments.clip(min=1e-15 * moments[-1] + 1e-200)
        mean, variances, costs = _shrunk(projected @ core.T @ (turn / moments), self.noise / moments)
        # Back to E[U'U] = I, with the directions in order of the core's energy.
        values, vectors = np.linalg.eigh(mean.T @ mean + np.diag(variances))
        root, inverse = ((vectors * values**power) @ vectors.T for power in (0.5, -0.5))
        basis = mean @ (inverse @ np.linalg.eigh(root * moments @ root)[1][:, ::-1])
        alive = np.flatnonzero(np.sum(basis**2, axis=0) > _ALIVE)[: min(most, core.shape[1])]
        self.bases[mode] = basis[:, alive if alive.size else [0]]
        count = max(alive.size, 1)
        self.priors[mode], self.costs[mode] = self.priors[mode][:count], costs[::-1][:count]

    def _update_core(self, projected: Array, noise: float, modes: Sequence[int]) -> None:
        """MacKay's step on the priors of `modes`, and then Wiener's filter."""
        unit, squares = noise ** (1 / projected.ndim), projected * projected / noise

        def shares() -> tuple[Array, Array]:
            ratio = outer([(prior / unit).astype(projected.dtype) for prior in self.priors])
            lost = 1 / (1 + ratio)
            return ratio * lost, lost

        for k in modes:
            kept, lost = shares()
            gain = slice_sums(kept * lost * squares, k) / slice_sums(kept, k).clip(min=1e-30)
            self.priors[k] = (self.priors[k] * gain).clip(min=1e-6 * unit)
        self.kept, self.noise = shares()[0], noise
        self.core = self.kept * projected

    def prune(self) -> None:
        """Keep the leading directions of each mode that give the greatest evidence, or none if that is below zero."""
        fits = np.square(self.core, dtype=float) / self.kept.clip(min=1e-30) / self.noise
        occam = np.log1p(outer(self.priors) / self.noise)
        for k in range(fits.ndim):
            fits, occam = fits.cumsum(axis=k), occam.cumsum(axis=k)
        # What a smaller model leaves would raise the noise level, and so count for less.
        size, most = math.prod(map(len, self.bases)), fits.max()
        evidence = (size * np.log((size + most) / (size + most - fits).clip(min=size)) - occam) / 2

        def net(discount: float) -> Array:
            shares = (1 - discount * np.sum(basis**2, axis=0) ** 2 for basis in self.bases)
            return evidence - sum(
                np.ix_(*(np.cumsum(c * share + 1) for c, share in zip(self.costs, shares, strict=True)))
            )

        box = tuple(slice(last + 1) for last in np.unravel_index(net(_DISCOUNT).argmax(), evidence.shape))
        found = net(0).max() > 0
        self.bases = [basis[:, cut] * found for basis, cut in zip(self.bases, box, strict=True)]
        self.core, self.kept = self.core[box] * found, self.kept[box] * found

    @property
    def empty(self) -> bool:
        return any(energy(basis) <= _ALIVE for basis in self.bases)

    def mean(self) -> Array:
        return times(self.core * (not self.empty), self.bases)

    def parameters(self) -> float:
        """The effective number: the sum over all entries of the posterior variance, divided by the noise's."""
        logs = [np.log(np.sum(basis**2, axis=0).clip(1e-30, 1)) for basis in self.bases]
        uncertain = -np.expm1(sum(np.ix_(*logs)))
        return float(np.vdot(np.square(self.core, dtype=float), uncertain) / self.noise + self.kept.sum())


def _gram(matrix: Array) -> Array:
    return (matrix @ matrix.T).astype(float)


def _shrunk(columns: Array, errors: Array) -> tuple[Array, Array, Array]:
    """For loadings whose entries have these error variances: the posterior mean, and each column's variance and cost.

    A column's prior is Gaussian with a mean length of 1. Its variance is shared out over octaves of frequency as
    the column itself suggests, so a smooth or a nearly constant one is smoothed, and any other only shrunk.
    """
    size = len(columns)
    waves = scipy.fft.dct(columns, axis=0, norm="ortho")
    starts = np.append(0, 2 ** np.arange(math.ceil(math.log2(size))))
    widths = np.diff(starts, append=size)
    powers = np.add.reduceat(waves**2, starts) / widths[:, None] + 1e-200
    ratio = -widths @ np.log(powers / (widths @ powers / size))
    trust = (1 - _SURPRISE * len(widths) / ratio.clip(min=1e-9)).clip(min=0)
    spectrum = np.maximum(powers - errors, errors / np.sqrt(8 * widths[:, None])) ** trust
    ratios = spectrum / (widths @ spectrum) / errors
    kept, costs = ratios / (1 + ratios), widths @ np.log1p(ratios) / 2 + trust * len(widths)
    return scipy.fft.idct(waves * np.repeat(kept, widths, axis=0), axis=0, norm="ortho"), widths @ kept * errors, costs
