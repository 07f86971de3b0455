"""The papers' thresholds and bounds, with unknown constants set to 1, and two known constants. Sizes broadcast."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from spikecore.core.options import Array, integer
from spikecore.noise import Pareto
from spikecore.predictions.landscape import bulk_norm


def lambda_crit(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """Return the weight above which tensor SVD is consistent, as Auddy and Yuan's equation (5) prints it.

    It is sufficient but not critical: see `lambda_sharp`.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    alpha : array_like
        The noise's number of finite moments, at least 2. It may be ``inf``.
    p : array_like
        The order of the tensor, at least 2.

    Returns
    -------
    float or ndarray
        The weight, in standard deviations of the noise.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(lambda_crit(100, [3, 5, 9], 3).round(1))
    [2129.1  197.2   21.5]
    """
    d, alpha, p = _at_least("d", d, 1), _at_least("alpha", alpha, 2), _at_least("p", p, 2)
    return d ** printed_exponent(alpha, p) * np.log(d) ** np.where(alpha > 4 * (p - 1), 0.5, 1.5)


def lambda_sharp(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """Return ``max(d**0.5, d**(p / alpha))``, the order of the noise's spectral norm at tail index `alpha`.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    alpha : array_like
        The noise's number of finite moments, at least 2. It may be ``inf``.
    p : array_like
        The order of the tensor, at least 2.

    Returns
    -------
    float or ndarray
        The weight, in standard deviations of the noise.

    Notes
    -----
    This is our correction to the paper's threshold; see docs/errata.md.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(lambda_sharp(100, [3, 5, 9], 3).round(1))
    [100.   15.8  10. ]
    """
    return _at_least("d", d, 1) ** sharp_exponent(alpha, p)


def printed_exponent(alpha: ArrayLike, p: ArrayLike) -> Any:
    """The power of d in equation (5).

    Parameters
    ----------
    alpha : array_like
        The noise's number of finite moments, at least 2. It may be ``inf``.
    p : array_like
        The order of the tensor, at least 2.

    Returns
    -------
    float or ndarray
        The exponent, at least 1/2.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(printed_exponent([2, 4, 8], 3).round(2))
    [1.5  0.75 0.5 ]
    """
    alpha, p = _at_least("alpha", alpha, 2), _at_least("p", p, 2)
    return np.maximum((p - 1) / alpha + np.where(alpha < 4, 0.5, 0.25), 0.5)


def sharp_exponent(alpha: ArrayLike, p: ArrayLike) -> Any:
    """The power of d in `lambda_sharp`.

    Parameters
    ----------
    alpha : array_like
        The noise's number of finite moments, at least 2. It may be ``inf``.
    p : array_like
        The order of the tensor, at least 2.

    Returns
    -------
    float or ndarray
        The exponent, at least 1/2.

    Notes
    -----
    This is our correction to the paper's threshold; see docs/errata.md.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(sharp_exponent([2, 4, 8], 3).round(2))
    [1.5  0.75 0.5 ]
    """
    return np.maximum(_at_least("p", p, 2) / _at_least("alpha", alpha, 2), 0.5)


def norm_upper(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """The upper bound on the spectral norm in Theorem 2.1 (``alpha >= 4``) or Theorem 2.2.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    alpha : array_like
        The noise's number of finite moments, at least 2. It may be ``inf``.
    p : array_like
        The order of the tensor, at least 2.

    Returns
    -------
    float or ndarray
        The bound, for noise of variance 1.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(norm_upper(100, [3, 5, 9], 3).round(1))
    [2129.1  218.6  108.4]
    """
    d, alpha, p = _at_least("d", d, 1), _at_least("alpha", alpha, 2), _at_least("p", p, 2)
    tail = d ** ((p - 1) / alpha + np.where(alpha < 4, 0.5, 0.25)) * np.log(d) ** 1.5
    return tail + (alpha >= 4) * np.sqrt(d * np.log(d))


def norm_lower(d: ArrayLike, alpha: ArrayLike, p: ArrayLike) -> Any:
    """The lower bound on the spectral norm in Theorem 2.1 (as printed; see docs/errata.md) or Theorem 2.2.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    alpha : array_like
        The noise's number of finite moments, at least 2. It may be ``inf``.
    p : array_like
        The order of the tensor, at least 2.

    Returns
    -------
    float or ndarray
        The bound, for noise of variance 1.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(norm_lower(100, [3, 5, 9], 3).round(1))
    [100.  20.  10.]
    """
    exponent = np.where(np.asarray(alpha) < 4, sharp_exponent(alpha, p), printed_exponent(alpha, p))
    return _at_least("d", d, 1) ** exponent


def perturbation(noise_norm: ArrayLike, weight: ArrayLike) -> Any:
    """Equation (4), with its constant: the sine of tensor SVD is at most ``2 * noise_norm / weight``.

    Parameters
    ----------
    noise_norm : array_like
        The spectral norm of the noise.
    weight : array_like
        The signal's strength lambda, in standard deviations of the noise.

    Returns
    -------
    float or ndarray
        The bound on the sine. It says nothing above 1.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(perturbation(10, [40, 100]).round(2))
    [0.5 0.2]
    """
    return 2 * _at_least("noise_norm", noise_norm, 0) / _positive("weight", weight)


def optimal_rate(d: ArrayLike, weight: ArrayLike) -> Any:
    """``sqrt(d) / weight``, the sine in Theorems 2.3, 3.3 and 4.3.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    weight : array_like
        The signal's strength lambda, in standard deviations of the noise.

    Returns
    -------
    float or ndarray
        The order of the sine.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(optimal_rate(100, [40, 100]).round(2))
    [0.25 0.1 ]
    """
    return np.sqrt(_at_least("d", d, 1)) / _positive("weight", weight)


def hosvd_rate(d: ArrayLike, weight: ArrayLike, p: ArrayLike) -> Any:
    """The sine of HOSVD in Proposition 3.1.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    weight : array_like
        The signal's strength lambda, in standard deviations of the noise.
    p : array_like
        The order of the tensor, at least 2.

    Returns
    -------
    float or ndarray
        The order of the sine.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(hosvd_rate(100, [100, 1000], 3).round(2))
    [0.2  0.01]
    """
    return optimal_rate(d, weight) + np.asarray(d) ** (_at_least("p", p, 2) / 2) / _positive("weight", weight) ** 2


def power_step(rho: ArrayLike, noise_norm: ArrayLike, d: ArrayLike, weight: ArrayLike) -> Any:
    """The sine after one power step from a start of sine `rho`, in Proposition 3.2.

    Parameters
    ----------
    rho : array_like
        The sine of the start's angle to the truth.
    noise_norm : array_like
        The spectral norm of the noise.
    d : array_like
        The size of each mode, at least 1.
    weight : array_like
        The signal's strength lambda, in standard deviations of the noise.

    Returns
    -------
    float or ndarray
        The order of the sine after the step.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(power_step([0.1, 0.5], 30, 100, 100).round(2))
    [0.1  0.18]
    """
    return _at_least("rho", rho, 0) ** 2 * perturbation(noise_norm, weight) / 2 + optimal_rate(d, weight)


def robust_hosvd_rate(d: ArrayLike, weight: ArrayLike, p: ArrayLike, groups: ArrayLike, coherence: ArrayLike) -> Any:
    """The sine of `robust_hosvd` in Theorem 4.1.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    weight : array_like
        The signal's strength lambda, in standard deviations of the noise.
    p : array_like
        The order of the tensor, at least 2.
    groups : array_like
        The number of groups of fibres. It may be ``inf``.
    coherence : array_like
        The largest magnitude in any factor.

    Returns
    -------
    float or ndarray
        The order of the sine. It says nothing above 1.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(robust_hosvd_rate(400, 3000, 3, [1000, np.inf], 0.1).round(2))
    [0.51 0.07]
    """
    log = np.log(_at_least("d", d, 1))
    sampling = np.sqrt(32 * log / _at_least("groups", groups, 1))
    return 2 * _at_least("coherence", coherence, 0) ** 2 + sampling + np.sqrt(8 * log) * hosvd_rate(d, weight, p)


def independent_step(
    d: ArrayLike, weight: ArrayLike, p: ArrayLike, alpha: ArrayLike, eta: ArrayLike, delta: ArrayLike
) -> Any:
    """The sine in Proposition 4.2 from a start of sine `eta`, failing with probability `delta`; min for its max.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    weight : array_like
        The signal's strength lambda, in standard deviations of the noise.
    p : array_like
        The order of the tensor, at least 2.
    alpha : array_like
        The noise's number of finite moments, at least 2. It may be ``inf``.
    eta : array_like
        The sine of the start's angle to the truth, below 1.
    delta : array_like
        The probability that the bound fails.

    Returns
    -------
    float or ndarray
        The order of the sine after the step, at most 1.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> print(independent_step(100, [100, 1000], 3, 2, 0.6, 0.25).round(2))
    [0.31 0.03]
    """
    if np.any(np.asarray(eta) >= 1):
        raise ValueError("eta must be below 1")
    cosines = (1 - _at_least("eta", eta, 0) ** 2) ** ((_at_least("p", p, 2) - 1) / 2)
    tail = _positive("delta", delta) ** (1 / _at_least("alpha", alpha, 2))
    return np.minimum(optimal_rate(d, weight) / tail / cosines, 1)


def unfolding_sine(rows: ArrayLike, columns: ArrayLike, weight: ArrayLike) -> Any:
    """The limiting sine of a spiked Gaussian matrix's leading left singular vector: the poster's two phases in one.

    Parameters
    ----------
    rows : array_like
        The number of rows of the unfolding.
    columns : array_like
        Its number of columns.
    weight : array_like
        The signal's strength lambda, in standard deviations of the noise.

    Returns
    -------
    float or ndarray
        The sine; 1 below the threshold ``(rows * columns)**0.25``.

    References
    ----------
    Q. Zheng and R. Tomioka (2015). Interpolating convex and non-convex tensor decompositions via the subspace norm.

    Examples
    --------
    >>> print(unfolding_sine(100, 10000, [30, 100, 1000]).round(2))
    [1.   0.14 0.01]
    """
    n, m, square = _at_least("rows", rows, 1), _at_least("columns", columns, 1), _positive("weight", weight) ** 2
    return np.sqrt(np.minimum(n * (m + square) / (square * (square + n)), 1))


def gaussian_norm(p: int) -> float:
    """The limit of the spectral norm over ``sqrt(d)``, for a cube of unit Gaussian noise of order `p`.

    Parameters
    ----------
    p : int
        The order, at least 2.

    Returns
    -------
    float
        The limit, to three decimals.

    Notes
    -----
    It is the level at which the expected number of stationary points falls to 1; notebook 15 gives the formula.

    References
    ----------
    S. Dartois and B. McKenna (2024). Injective norm of real and complex random tensors I. arXiv:2404.03627.

    Examples
    --------
    >>> [gaussian_norm(p) for p in (2, 3, 4, 5)]
    [2.0, 2.87, 3.588, 4.222]
    """
    return round(bulk_norm([1] * integer("p", p, at_least=2)), 3)


def largest_entry_cdf(level: ArrayLike, alpha: float, entries: ArrayLike) -> Any:
    """The chance that no entry of Pareto noise is larger in magnitude than `level`.

    Parameters
    ----------
    level : array_like
        Positive.
    alpha : float
        The tail index, above 2.
    entries : array_like
        Their number.

    Returns
    -------
    float or ndarray
        ``(1 - (floor / level)**alpha)**entries``, since the entries are independent. It tends to Fréchet's law.

    References
    ----------
    A. Auddy and M. Yuan (2021), section 5, define the law.

    Examples
    --------
    >>> print(largest_entry_cdf(median_largest_entry(40, 2.1, 3), 2.1, 40**3).round(6))
    0.5
    """
    single = np.minimum(Pareto(alpha).floor / _positive("level", level), 1) ** alpha
    return np.exp(scipy.special.xlog1py(_at_least("entries", entries, 1), -single))


def median_largest_entry(d: ArrayLike, alpha: float, p: int) -> Any:
    """The median of the largest magnitude in a cube of Pareto noise, where `largest_entry_cdf` is one half.

    Parameters
    ----------
    d : array_like
        The size of each mode, at least 1.
    alpha : float
        The tail index, above 2.
    p : int
        The order of the tensor.

    Returns
    -------
    float or ndarray
        About ``floor * (d**p / log(2))**(1 / alpha)``.

    References
    ----------
    A. Auddy and M. Yuan (2021), section 5, define the law.

    Examples
    --------
    >>> print(median_largest_entry(40, 2.1, 3).round())
    51.0
    """
    return Pareto(alpha).floor * (-np.expm1(np.log(0.5) / _at_least("d", d, 1) ** p)) ** (-1 / alpha)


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
