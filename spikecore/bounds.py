"""The thresholds and right-hand sides of the two papers, with unknown constants set to 1. All broadcast.

`d` is the mode size, `p` the order, and `alpha` the number of finite moments, which may be ``inf``.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.options import Array


def lambda_crit(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """Return the weight above which tensor SVD is consistent, as Auddy and Yuan's equation (5) prints it.

    It is sufficient but not critical: see `lambda_sharp`.

    Examples
    --------
    >>> print(lambda_crit(100, [3, 5, 9], 3).round(1))
    [2129.1  197.2   21.5]
    """
    d, alpha, p = _at_least("d", d, 1), _at_least("alpha", alpha, 2), _at_least("p", p, 2)
    return d ** printed_exponent(alpha, p) * np.log(d) ** np.where(alpha > 4 * (p - 1), 0.5, 1.5)


def lambda_sharp(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """Return ``max(d**0.5, d**(p / alpha))``, the order of the noise's spectral norm at tail index `alpha`.

    Examples
    --------
    >>> print(lambda_sharp(100, [3, 5, 9], 3).round(1))
    [100.   15.8  10. ]
    """
    return _at_least("d", d, 1) ** sharp_exponent(alpha, p)


def printed_exponent(alpha: ArrayLike, p: ArrayLike) -> Any:
    """The power of d in equation (5)."""
    alpha, p = _at_least("alpha", alpha, 2), _at_least("p", p, 2)
    return np.maximum((p - 1) / alpha + np.where(alpha < 4, 0.5, 0.25), 0.5)


def sharp_exponent(alpha: ArrayLike, p: ArrayLike) -> Any:
    """The power of d in `lambda_sharp`."""
    return np.maximum(_at_least("p", p, 2) / _at_least("alpha", alpha, 2), 0.5)


def norm_upper(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """The upper bound on the spectral norm in Theorem 2.1 (``alpha >= 4``) or Theorem 2.2."""
    d, alpha, p = _at_least("d", d, 1), _at_least("alpha", alpha, 2), _at_least("p", p, 2)
    tail = d ** ((p - 1) / alpha + np.where(alpha < 4, 0.5, 0.25)) * np.log(d) ** 1.5
    return tail + (alpha >= 4) * np.sqrt(d * np.log(d))


def norm_lower(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """The lower bound on the spectral norm in Theorem 2.1 (as printed; see docs/errata.md) or Theorem 2.2."""
    exponent = np.where(np.asarray(alpha) < 4, sharp_exponent(alpha, p), printed_exponent(alpha, p))
    return _at_least("d", d, 1) ** exponent


def perturbation(noise_norm: ArrayLike, weight: ArrayLike) -> Any:
    """Equation (4), with its constant: the sine of tensor SVD is at most ``2 * noise_norm / weight``."""
    return 2 * _at_least("noise_norm", noise_norm, 0) / _positive("weight", weight)


def optimal_rate(d: ArrayLike, weight: ArrayLike) -> Any:
    """``sqrt(d) / weight``, the sine in Theorems 2.3, 3.3 and 4.3."""
    return np.sqrt(_at_least("d", d, 1)) / _positive("weight", weight)


def hosvd_rate(d: ArrayLike, weight: ArrayLike, p: ArrayLike) -> Any:
    """The sine of HOSVD in Proposition 3.1."""
    return optimal_rate(d, weight) + np.asarray(d) ** (_at_least("p", p, 2) / 2) / _positive("weight", weight) ** 2


def power_step(rho: ArrayLike, noise_norm: ArrayLike, d: ArrayLike, weight: ArrayLike) -> Any:
    """The sine after one power step from a start of sine `rho`, in Proposition 3.2."""
    return _at_least("rho", rho, 0) ** 2 * perturbation(noise_norm, weight) / 2 + optimal_rate(d, weight)


def robust_hosvd_rate(d: ArrayLike, weight: ArrayLike, p: ArrayLike, groups: ArrayLike, coherence: ArrayLike) -> Any:
    """The sine in Theorem 4.1; `coherence` is the largest magnitude in any factor."""
    log = np.log(_at_least("d", d, 1))
    sampling = np.sqrt(32 * log / _at_least("groups", groups, 1))
    return 2 * _at_least("coherence", coherence, 0) ** 2 + sampling + np.sqrt(8 * log) * hosvd_rate(d, weight, p)


def independent_step(
    d: ArrayLike, weight: ArrayLike, p: ArrayLike, alpha: ArrayLike, eta: ArrayLike, delta: ArrayLike
) -> Any:
    """The sine in Proposition 4.2 from a start of sine `eta`, failing with probability `delta`; min for its max."""
    if np.any(np.asarray(eta) >= 1):
        raise ValueError("eta must be below 1")
    cosines = (1 - _at_least("eta", eta, 0) ** 2) ** ((_at_least("p", p, 2) - 1) / 2)
    tail = _positive("delta", delta) ** (1 / _at_least("alpha", alpha, 2))
    return np.minimum(optimal_rate(d, weight) / tail / cosines, 1)


def unfolding_sine(rows: ArrayLike, columns: ArrayLike, weight: ArrayLike) -> Any:
    """The limiting sine of a spiked Gaussian matrix's leading left singular vector: the poster's two phases in one."""
    n, m, square = _at_least("rows", rows, 1), _at_least("columns", columns, 1), _positive("weight", weight) ** 2
    return np.sqrt(np.minimum(n * (m + square) / (square * (square + n)), 1))


def _at_least(name: str, values: ArrayLike, floor: float) -> Array:
    array = np.asarray(values, dtype=np.float64)
    if not np.all(array >= floor):
        raise ValueError(f"{name} must be at least {floor}, not {array.min():g}")
    return array


def _positive(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values, dtype=np.float64)
    if not np.all(array > 0):
        raise ValueError(f"{name} must be positive, not {array.min():g}")
    return array
