"""Auddy and Yuan's estimators for noise that has only a variance (their section 4)."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import contract, grouped_grams
from spikecore.core.options import Array, Seed, generator, integer, real
from spikecore.core.singular import top_eigenpairs
from spikecore.core.tensor import Tensor, as_tensor
from spikecore.papers.catoni import truncated_vector
from spikecore.papers.implicit import products_pay
from spikecore.papers.lepski import Scales, lepski_vector
from spikecore.spike import NoSignalWarning, Spike, spike_along

MAX_MODE_SIZE = 2048
MAX_GROUP_ENTRIES = 2**26

Contraction: TypeAlias = Callable[[Sequence[Array], Sequence[int]], list[Array]]


def robust_hosvd(
    X: ArrayLike,
    *,
    groups: int | None = None,
    theta: float | None = None,
    weight_guess: float | None = None,
    sigma: float | None = None,
    rng: Seed = 0,
) -> Spike:
    """Estimate each factor by the robust spectral method of Auddy and Yuan's section 4.1.

    The fibres of a mode fall at random into groups. Each group's Gram matrix loses its diagonal, Catoni's
    function psi shrinks its large eigenvalues, and the factor is the top eigenvector of the mean.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more, with no mode longer than 2048.
    groups : int, optional
        By default ``ceil(log d)`` for a mode of size d; the paper asks only for a multiple of ``log d``.
        ``groups * d**2`` may not pass ``2**26``.
    theta : float, optional
        The truncation parameter. It multiplies the groups' sums, as in the paper's equation (7).
    weight_guess : float, optional
        Sets ``theta = sqrt(8 log d / (weight_guess**4 / groups + sigma**4 * X.size))``. With neither this nor
        `theta`, Lepski's rule picks the guess, with its threshold corrected (see docs/errata.md).
    sigma : float, optional
        The noise's standard deviation. By default, the root mean square of the unfolding after its leading
        singular pair is removed.
    rng : int or Generator
        Draws the groups.

    Returns
    -------
    Spike
        The unit factors, and as the weight the inner product of `X` with them.

    Notes
    -----
    The paper leaves psi open within two envelopes. We take ``asinh``, which lies between them and is analytic
    and increasing. Deleting the diagonal biases a factor by up to a sine of twice its largest squared entry, so
    short modes and concentrated factors suffer; but where all fibres are parallel, their direction is returned.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((60, 60, 60), weight=65, noise=sc.noise.Pareto(2.1), rng=0)
    >>> sc.sin_angle(robust_hosvd(sample.tensor), sample.spike) < 0.3
    True
    """
    tensor = as_tensor(X)
    tuning = Tuning.checked(tensor, range(tensor.ndim), groups, theta, weight_guess, sigma)
    partition = Partition.draw(tensor.shape, tuning.groups, rng)
    factors = [
        robust_factor(partition.grams(tensor, mode), tensor.size, tuning, tensor.dtype) for mode in range(tensor.ndim)
    ]
    return spike_along(tensor, factors)


def robust_tensor_svd(
    X: ArrayLike,
    *,
    groups: int | None = None,
    theta: float | None = None,
    weight_guess: float | None = None,
    sigma: float | None = None,
    rng: Seed = 0,
) -> Spike:
    """Estimate the factors by sample splitting and one power step, as in Auddy and Yuan's section 4.2.

    The last mode is split at random into two halves. `robust_hosvd` on one half starts a power step on the
    other, both ways round.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more. The split mode may have any length, and the others at most 2048. Trailing modes
        of size 1 are passed over.
    groups, theta, weight_guess, sigma
        As in `robust_hosvd`. They act on each half.
    rng : int or Generator
        Draws the halves and the groups.

    Returns
    -------
    Spike
        The unit factors, and as the weight the inner product of `X` with them.

    Warns
    -----
    NoSignalWarning
        If the last factor is so concentrated that one half holds no signal. Theorem 4.3 excludes that case.

    Notes
    -----
    The paper does not say how the halves are joined. For each mode but the last we align the signs of the two
    updates and add them, unnormalised, so the half with more signal counts for more. The two pieces of the last
    factor carry different unknown scales, and an error in their ratio would not shrink with the weight. We
    therefore take that factor, and the weight, from one contraction of the whole tensor with the joined factors.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((60, 60, 60), weight=65, noise=sc.noise.Pareto(2.1), rng=0)
    >>> sc.sin_angle(robust_tensor_svd(sample.tensor), sample.spike) < 0.2
    True
    """
    whole = as_tensor(X)
    last = max((mode for mode, size in enumerate(whole.shape) if size > 1), default=0)
    tuning = Tuning.checked(whole, range(last), groups, theta, weight_guess, sigma)
    tensor = Tensor(whole.array.squeeze(tuple(range(last + 1, whole.ndim))), whole.exponent)
    if last == 0:
        factors, image = [], tensor.read().astype(np.float64)
    else:
        partition = Partition.draw(tensor.shape, tuning.groups, rng)
        starts = [
            partition.half_factors(partition.split_grams(tensor, mode), tuning, tensor.dtype) for mode in range(last)
        ]
        factors = cross_step(partial(contract, tensor), starts, partition.side, range(last))
        (image,) = contract(tensor, [*factors, np.zeros(tensor.shape[last])], [last])
        _warn_of_an_empty_half(whole, image, partition.side)
    return spike_along(whole, [*factors, _normalised(image), *[np.ones(1)] * (whole.ndim - 1 - last)])


def _warn_of_an_empty_half(tensor: Tensor, image: Array, side: Array) -> None:
    """A half that is below the unfolding threshold starts from noise, and its step spoils the other's."""
    lighter, heavier = np.sort(np.bincount(side, image**2))
    noise = max(tensor.energy - lighter - heavier, 0) / tensor.size
    if 9 * lighter < heavier and lighter < noise * math.sqrt(tensor.size / 2) < heavier / 9:
        message = (
            "one random half of the last mode of X holds no signal, so the split can spoil the factors; "
            "put a mode with a more even factor last, or use spikecore.fit"
        )
        warnings.warn(message, NoSignalWarning, 3)


@dataclass(frozen=True)
class Tuning:
    """The options of `robust_hosvd`, in working units."""

    groups: int | None = None
    theta: float | None = None
    weight_guess: float | None = None
    sigma: float | None = None

    @classmethod
    def checked(
        cls,
        tensor: Tensor,
        modes: Sequence[int],
        groups: int | None,
        theta: float | None,
        weight_guess: float | None,
        sigma: float | None,
    ) -> "Tuning":
        def convert(name: str, value: float | None, power: int) -> float | None:
            return None if value is None else tensor.to_working_units(real(name, value, above=0), power)

        if theta is not None and weight_guess is not None:
            raise ValueError("give theta or weight_guess, not both: the guess serves only to choose theta")
        groups = None if groups is None else integer("groups", groups)
        for mode in modes:
            if (size := tensor.shape[mode]) > MAX_MODE_SIZE:
                raise ValueError(
                    f"mode {mode} of X has size {size}, and this method needs square matrices of that size; "
                    f"its limit is {MAX_MODE_SIZE}. spikecore.fit has no such limit"
                )
            if groups is not None and groups > (most := min(MAX_GROUP_ENTRIES // size**2, 2**14)):
                raise ValueError(f"groups may be at most {most} for mode {mode}, of size {size}; it is {groups}")
        return cls(
            groups, convert("theta", theta, -2), convert("weight_guess", weight_guess, 1), convert("sigma", sigma, 1)
        )


@dataclass(frozen=True, eq=False)
class Partition:
    """The random choices: the side (0 or 1) of each index of the last mode, and the group of each fibre."""

    shape: tuple[int, ...]
    groups: int | None
    side: Array
    seeds: Array

    @classmethod
    def draw(cls, shape: tuple[int, ...], groups: int | None, rng: Seed) -> "Partition":
        rng = generator(rng)
        seeds = rng.integers(2**63, size=len(shape))
        return cls(shape, groups, (rng.permutation(shape[-1]) % 2).astype(np.uint16), seeds)

    def count(self, mode: int) -> int:
        return self.groups or max(math.ceil(math.log(self.shape[mode])), 1)

    def labels(self, mode: int) -> Array:
        others = self.shape[:mode] + self.shape[mode + 1 :]
        return np.random.default_rng(self.seeds[mode]).integers(self.count(mode), size=others, dtype=np.uint16)

    def split_labels(self, mode: int) -> Array:
        """Labels that keep the sides apart: those of side 1 follow those of side 0."""
        return self.labels(mode) + self.count(mode) * self.side

    def grams(self, tensor: Tensor, mode: int) -> Array:
        return grouped_grams(tensor, mode, self.labels(mode), self.count(mode))

    def split_grams(self, tensor: Tensor, mode: int) -> Array:
        return grouped_grams(tensor, mode, self.split_labels(mode), 2 * self.count(mode))

    def half_factors(self, split_grams: Array, tuning: Tuning, dtype: Any) -> list[Array]:
        """Return the robust factor of each side."""
        slice_entries = math.prod(self.shape[:-1])
        return [
            robust_factor(grams, slice_entries * int(np.sum(self.side == side)), tuning, dtype)
            for side, grams in enumerate(np.split(split_grams, 2))
        ]


def robust_factor(grams: Array, entries: int, tuning: Tuning, dtype: Any = np.float64) -> Array:
    """Return one factor from the groups' Gram matrices, whose diagonals are zeroed in place."""
    total, size = grams.sum(axis=0), grams.shape[1]
    lengths = np.sqrt(total.diagonal().clip(min=0))
    if not lengths.any():
        raise ValueError("one random half of the last mode of X is all zeros, so it starts nothing; use spikecore.fit")
    if np.all(np.abs(total) >= (1 - 64 * np.finfo(dtype).eps) * np.outer(lengths, lengths)):
        return _normalised(total[lengths.argmax()])
    grams[:, np.arange(size), np.arange(size)] = 0
    if not grams.any():
        raise ValueError("no fibre of X has two non-zero entries, so deleting the diagonal leaves nothing; use hosvd")
    implicit = products_pay(total, entries // size)
    if tuning.theta is not None:
        return truncated_vector(grams, tuning.theta, dtype, implicit)
    scales = Scales(size, len(grams), entries, tuning.sigma or _noise_level(total, entries))
    if tuning.weight_guess is not None:
        return truncated_vector(grams, scales.theta(tuning.weight_guess), dtype, implicit)
    return lepski_vector(grams, scales, float(np.linalg.norm(lengths)), dtype, implicit)


def _noise_level(total: Array, entries: int) -> float:
    size, energy = len(total), float(np.trace(total))
    rest = max(energy - float(top_eigenpairs(total)[0][0]), 1e-16 * energy)
    return math.sqrt(rest / max((size - 1) * (entries // size - 1), 1))


def last_pieces(contraction: Contraction, starts: Sequence[Sequence[Array]], side: Array) -> list[list[Array]]:
    """For each side's starts, return them followed by their image in the last mode, kept on the other side only."""
    chains = []
    for own, vectors in enumerate(zip(*starts, strict=True)):
        (image,) = contraction([*vectors, np.zeros(len(side))], [len(vectors)])
        chains.append([*vectors, image * (side != own)])
    return chains


def cross_step(
    contraction: Contraction, starts: Sequence[Sequence[Array]], side: Array, modes: Sequence[int]
) -> list[Array]:
    """Step from each side's starts (``starts[mode][side]``) on the other side's data, and join the results."""
    updates = [contraction(chain, modes) for chain in last_pieces(contraction, starts, side)]
    return [_normalised(a + np.copysign(1.0, a @ b) * b) for a, b in zip(*updates, strict=True)]


def _normalised(vector: Array) -> Array:
    if not (norm := np.linalg.norm(vector)):
        raise ValueError("the two halves of the last mode of X are orthogonal, so no signal joins them; use tensor_svd")
    return vector / norm
