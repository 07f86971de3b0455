"""Estimators that take singular vectors of unfoldings."""

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import coordinates
from spikecore.core.options import Array
from spikecore.core.singular import left_singular
from spikecore.core.tensor import Tensor, as_tensor
from spikecore.spike import Spike, spike_along


def hosvd(X: ArrayLike) -> Spike:
    """Estimate each factor by the leading left singular vector of that mode's unfolding.

    This is the spectral start of Auddy and Yuan's section 3 and the ordinary unfolding of Zheng and Tomioka.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more, with no missing entries.

    Returns
    -------
    Spike
        The unit factors, and as the weight the inner product of `X` with them.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Q. Zheng and R. Tomioka (2015). Interpolating convex and non-convex tensor decompositions via the subspace norm.

    Examples
    --------
    >>> round(hosvd(np.ones((2, 2, 4))).weight, 6)
    4.0
    """
    tensor = as_tensor(X)
    return spike_along(tensor, hosvd_factors(tensor))


def square_unfolding(X: ArrayLike) -> Spike:
    """Estimate the factors from the unfolding with the first ``ceil(p / 2)`` modes as rows.

    Its leading left and right singular vectors estimate the outer products of the row and column factors.
    Each is folded back into a tensor, which `hosvd` splits. At odd orders the unfolding is as square as it can be.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more, with no missing entries.

    Returns
    -------
    Spike
        The unit factors, and as the weight the inner product of `X` with them.

    References
    ----------
    Q. Zheng and R. Tomioka (2015). Interpolating convex and non-convex tensor decompositions via the subspace norm.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((12, 12, 12, 12), weight=60, rng=0)
    >>> sc.sin_angle(square_unfolding(sample.tensor), sample.spike) < 0.2
    True
    """
    tensor = as_tensor(X)
    return spike_along(tensor, [factor for part in _bisect(tensor) for factor in hosvd_factors(part)])


def recursive_unfolding(X: ArrayLike) -> Spike:
    """Estimate the factors by unfolding as squarely as possible, again and again.

    The first step is that of `square_unfolding`; each folded singular vector is then split in the same way,
    until only vectors are left. The two methods agree up to order 4.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more, with no missing entries.

    Returns
    -------
    Spike
        The unit factors, and as the weight the inner product of `X` with them.

    References
    ----------
    Q. Zheng and R. Tomioka (2015). Interpolating convex and non-convex tensor decompositions via the subspace norm.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((6, 6, 6, 6, 6), weight=60, rng=0)
    >>> sc.sin_angle(recursive_unfolding(sample.tensor), sample.spike) < 0.2
    True
    """
    tensor = as_tensor(X)
    return spike_along(tensor, _recursive_factors(tensor))


def hosvd_factor(tensor: Tensor, mode: int) -> Array:
    return left_singular(tensor, [mode])[:, 0]


def hosvd_factors(tensor: Tensor) -> list[Array]:
    if tensor.ndim <= 2:  # One decomposition, so that tied singular values still give a matching pair.
        return _recursive_factors(tensor)
    return [hosvd_factor(tensor, mode) for mode in range(tensor.ndim)]


def _recursive_factors(tensor: Tensor) -> list[Array]:
    if tensor.ndim == 1:
        return [tensor.array]
    return [factor for part in _bisect(tensor) for factor in _recursive_factors(part)]


def _bisect(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Return the leading singular pair of the square unfolding, each folded to its modes' shape."""
    rows = range((tensor.ndim + 1) // 2)
    left = left_singular(tensor, rows)
    right = coordinates(tensor, rows, left)[0]
    return Tensor(left.reshape(tensor.shape[: len(rows)], order=tensor.layout)), Tensor(right / np.linalg.norm(right))
