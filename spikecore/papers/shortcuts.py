"""Cheap starts for the least-squares estimators, given only where one component dominates all others.

Both functions take the tensor twice: as it is, and in the precision that suffices for a start.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from spikecore.core.kernels import contract, coordinates, gram, inner
from spikecore.core.modes import multiply
from spikecore.core.options import Array
from spikecore.core.shares import Share, growing_shares, worthwhile_fractions
from spikecore.core.singular import Decomposition, top_eigenpairs
from spikecore.core.tensor import Tensor
from spikecore.papers.unfolding import hosvd_factor, hosvd_factors

# No rival may reach this part of the leading squared weight. The rest allows for chance in what a share holds.
_DOMINANCE = 0.75
# With fewer, the median eigenvalue might belong to a component.
_FEWEST_EIGENVALUES = 16
# With fewer fibres for each row, the noise's eigenvalues crowd towards zero.
_WIDE = 4


def dominant_start(tensor: Tensor, coarse: Tensor) -> list[Array] | None:
    """Return a start at the best rank-one approximation, or None if another component might be better.

    A rival's factor in one mode has a part across the leading one, which that mode's Gram matrix shows, and a part
    along it, which shows in the tensor contracted with the leading one. Their squares add.
    """
    modes = [mode for mode in range(tensor.ndim) if _has_a_bulk(tensor, mode)]
    if not modes:
        return None
    mode = modes[0 if tensor.layout == "F" else -1]
    shares = _once_clear(coarse, mode)
    if (first := next(shares, None)) is None:
        return None
    factor = _leading(first)
    core = Tensor(coordinates(tensor, [mode], factor[:, None])[0])
    others = [vector / np.linalg.norm(vector) for vector in hosvd_factors(core)]
    rival = max(_runner_up(core, k, others[k]) for k in range(core.ndim if core.ndim > 2 else 1))
    room = _DOMINANCE * inner(core, others) ** 2 - rival
    if room > 0 and any(share.runner_up < room for share in itertools.chain([first], shares)):
        # The share gave only a rough factor, and the others are now far better.
        (factor,) = contract(tensor, [*others[:mode], factor, *others[mode:]], [mode])
        return [*others[:mode], factor, *others[mode:]]
    return None


def near_hosvd(tensor: Tensor, coarse: Tensor) -> list[Array] | None:
    """Return vectors at the same component as those of `hosvd`, or None if some mode leaves a doubt."""
    factors, evidence = {}, []
    for mode in (mode for mode in range(tensor.ndim) if worthwhile_fractions(tensor, mode)):
        shares = _once_clear(coarse, mode)
        if (first := next(shares, None)) is None:
            return None
        factors[mode] = _leading(first)
        evidence.append(itertools.chain([first], shares))
    if not evidence:
        return None
    start = [factors[mode] if mode in factors else hosvd_factor(coarse, mode) for mode in range(tensor.ndim)]
    start = [image / np.linalg.norm(image) for image in contract(tensor, start, range(tensor.ndim))]
    room = _DOMINANCE * inner(tensor, start) ** 2
    return start if all(any(share.runner_up < room for share in shares) for shares in evidence) else None


def _has_a_bulk(tensor: Tensor, mode: int) -> bool:
    """Whether the noise's eigenvalues in this mode lie evenly enough about their median to measure others by."""
    return _FEWEST_EIGENVALUES <= tensor.shape[mode] <= tensor.size // tensor.shape[mode] / _WIDE


def _runner_up(tensor: Tensor, mode: int, leading: Array) -> float:
    """As `Share.runner_up`, from all fibres. Without a bulk to show the noise's part, that counts too."""
    if _has_a_bulk(tensor, mode):
        return Share(gram(tensor, [mode]), 1.0).runner_up
    rest = tensor.array - multiply(multiply(tensor.array, leading[None], mode), leading[:, None], mode)
    return float(Decomposition(Tensor(rest), [mode], 1, rough=True).values[0]) ** 2


def _leading(share: Share) -> Array:
    return top_eigenpairs(share.gram, rough=True)[1][:, 0]


def _once_clear(tensor: Tensor, mode: int) -> Iterator[Share]:
    return itertools.dropwhile(lambda share: not share.stands_out(), growing_shares(tensor, mode))
