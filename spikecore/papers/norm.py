"""A bracket around the spectral norm of a tensor."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import gram, other_modes
from spikecore.core.options import Array, Seed, generator
from spikecore.core.singular import top_eigenpairs
from spikecore.core.tensor import Tensor, as_tensor
from spikecore.papers.power import attainable, search
from spikecore.spike import spike_along

_LARGEST_GRAM = 1024
# Up to this size, finding every eigenvalue costs less than finding the top one and proving it.
_SMALL_GRAM = 400


@dataclass(frozen=True, eq=False)
class Bracket:
    """``lower <= the spectral norm <= upper``. The tensor's value on the unit vectors `factors` is `lower`."""

    lower: float
    upper: float
    factors: tuple[Array, ...]


def spectral_norm(E: ArrayLike, *, starts: int | None = None, rng: Seed = 0) -> Bracket:
    """Bracket the largest inner product of `E` with an outer product of unit vectors.

    The norm is NP-hard to compute above order 2. At order 2 the two bounds meet, to rounding.

    Parameters
    ----------
    E : array_like
        A tensor of order 2 or more.
    starts, rng
        As in `tensor_svd`, whose search gives the lower bound.

    Returns
    -------
    Bracket
        The bounds `lower` and `upper`, and the unit `factors` that attain the lower one.

    Notes
    -----
    The upper bound is proved: an outer product of unit vectors is a unit vector, so no unfolding has a smaller
    matrix norm than the tensor. We take the least over the unfoldings, and add a bound on the rounding. It is
    tight where one entry dominates, but of order ``d**(p / 4)`` or more on light-tailed noise.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> bracket = spectral_norm([[3, 0], [0, -4]])
    >>> round(bracket.lower, 6), round(bracket.upper, 6)
    (4.0, 4.0)
    """
    tensor = as_tensor(E, "E", allow_zero=True)
    if not tensor.energy:
        return Bracket(0.0, 0.0, tuple(np.eye(1, size)[0] for size in tensor.shape))
    # The value is flat at a maximum, so the vectors need only half its digits.
    best = search(tensor, starts, 1000, attainable(tensor, 1e-6), generator(rng))
    spike = spike_along(tensor.in_double(), best.vectors)
    return Bracket(spike.weight, tensor.to_user_units(unfolding_bound(tensor.in_double())), spike.factors)


def unfolding_bound(tensor: Tensor) -> float:
    """The least matrix norm over the unfoldings whose Gram matrix is affordable, rounded up."""
    sides = {}
    for count in range(1, min(tensor.ndim // 2, 3) + 1):
        for modes in itertools.combinations(range(tensor.ndim), count):
            pair = (modes, tuple(other_modes(tensor.ndim, modes)))
            rows, side = min((math.prod(tensor.shape[mode] for mode in side), side) for side in pair)
            sides[side] = rows
    limit = max(_LARGEST_GRAM, sorted(sides.values())[tensor.ndim > 2])
    least = math.inf
    for side, rows in sorted(sides.items(), key=lambda item: -item[1]):
        # The top eigenvalue is at least the mean one, which rules out most short sides unseen.
        if rows <= limit and tensor.energy / rows < least:
            rounding = (rows + tensor.size // rows + 8) * 2.0**-52 * tensor.energy
            least = _eigenvalue_bound(gram(tensor, side), least - rounding) + rounding
    return math.sqrt(least)


def _eigenvalue_bound(matrix: Array, enough: float) -> float:
    """The lesser of `enough` and an upper bound on the top eigenvalue of a Gram matrix."""
    if (rows := len(matrix)) > _SMALL_GRAM:
        unit = (rows + 2) * 2.0**-53
        # Lanczos iteration approaches from below, so its value proves nothing until value * I - matrix is factorised.
        if (value := float(top_eigenpairs(matrix)[0][0]) * (1 + 4 * unit)) >= enough:
            return enough
        shifted = -matrix
        shifted.flat[:: rows + 1] += value
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(shifted)
            # The factor is exact for a matrix within unit * trace of this one (Demmel), and trace < rows * value.
            return min(enough, value * (1 + (rows + 1) * unit))
    return min(enough, float(np.linalg.eigvalsh(matrix)[-1]))
