"""`denoise`, and the dual norms."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.labels import Labels
from spikecore.core.modes import singular_values
from spikecore.core.options import Array, integer, real, require_memory
from spikecore.core.singular import left_singular
from spikecore.core.tensor import as_real_array, as_tensor
from spikecore.fitting.noise.losses import LossName
from spikecore.fitting.tucker.estimate import estimate
from spikecore.papers.convex.penalties import least_risk_penalty, suggested_penalty
from spikecore.papers.convex.projections import Projections
from spikecore.papers.convex.splitting import WORKSPACE, solve
from spikecore.spike import AmbiguityWarning, NoSignalWarning, warn_unconverged

if TYPE_CHECKING:
    import xarray

Norm: TypeAlias = Literal["subspace", "latent", "overlapped"]


@dataclass(frozen=True, eq=False)
class Denoised:
    """The result of `denoise`.

    Attributes
    ----------
    tensor : ndarray
        The estimate, in float64. NaN marks a missing entry that the data do not determine.
    loss : str
        "squares" for the poster's problem. Otherwise as in `FittedSpike`: "learned", "huber" or "gentle", or "none"
        if nothing stood out of the noise and `tensor` is zero.
    objective : float
        What was minimised. For the poster's problem, ``1/2 |Y - tensor|**2 + penalty * norm(tensor)``. Otherwise the
        sum of the loss over the residuals, scaled like half a sum of squares.
    gap : float
        The duality gap divided by `objective`: the minimum is at least ``objective * (1 - gap)``. NaN if the
        problem is not convex.
    penalty : float
        The value used, whether given or chosen; 0 if the problem has none.
    sigma : float or None
        The noise level. In heavy tails it is that of the Gaussian noise that would be as hard; in uneven noise, that
        of a median slice. None if it played no part.
    rank, subspaces : tuple or None
        For each mode, the number of directions and an orthonormal basis for them. None for the nuclear norms.
    converged, n_iter
        Whether the solver met its tolerance, and after how many iterations.
    """

    tensor: Array
    objective: float
    gap: float
    penalty: float
    sigma: float | None
    rank: tuple[int, ...] | None
    subspaces: tuple[Array, ...] | None
    converged: bool
    n_iter: int
    loss: LossName | Literal["squares"]
    labels: Labels = field(repr=False)

    @property
    def detected(self) -> bool:
        """Whether the estimate is anything but zero."""
        return self.loss != "none" and bool(self.tensor.any())

    def to_xarray(self) -> "xarray.DataArray":
        """Return `tensor` with the names and coordinates of the input."""
        return self.labels.tensor(self.tensor)


def denoise(
    Y: ArrayLike,
    *,
    norm: Norm = "subspace",
    rank: int | Sequence[int] | None = None,
    penalty: float | Literal["suggested"] | None = None,
    sigma: float | None = None,
    subspaces: Sequence[ArrayLike] | None = None,
    tol: float = 1e-6,
    max_iter: int = 5000,
) -> Denoised:
    """Recover a low-rank tensor from noise.

    With no `penalty`, this is our own estimator: the posterior mean of a Tucker model whose priors and noise are
    learned from the data. It takes heavy tails, outliers, uneven noise and gaps. With a `penalty`, it solves Zheng and
    Tomioka's problem for Gaussian noise, and minimises ``1/2 |Y - X|**2 + penalty * norm(X)``.

    Parameters
    ----------
    Y : array_like
        A tensor of order 2 or more. For our own estimator, NaN and masked entries are missing, and are filled.
    norm : "subspace", "latent" or "overlapped"
        Zheng and Tomioka's norm; the least sum of nuclear norms over decompositions with one term a mode; or
        the sum of the nuclear norms of all unfoldings. The last two always ask for the convex problem.
    rank : int or sequence of int, optional
        The number of directions in each mode, the poster's H. By default, as many as the data support. Our own
        estimator shrinks those without evidence to nothing.
    penalty : float or "suggested", optional
        "suggested" is the poster's ``sigma * (max_k(sqrt(n_k) + sqrt(H**(K - 1))) + sqrt(2 log K))``. If `norm` or
        `subspaces` asks for the convex problem without one, it is chosen by Stein's unbiased risk estimate.
    sigma : float, optional
        The noise's standard deviation, for choosing ranks, shrinkage and penalty. By default it is estimated.
    subspaces : sequence of matrices, optional
        Your own orthonormal basis for each mode, as columns, in place of `rank`. This asks for the convex problem.
    tol : float
        For the convex problem, stop when the relative duality gap is below this.
    max_iter : int
        The most iterations. Stopping there warns with `ConvergenceWarning`.

    Returns
    -------
    Denoised
        The estimate is its `tensor`.

    Warns
    -----
    NoSignalWarning
        If our estimator finds nothing of low rank, and returns zeros.
    AmbiguityWarning
        If nearly nothing was removed, or if the data are too few to tell the signal from the noise.

    Notes
    -----
    docs/denoise.md describes our estimator. The subspace norm iterates on small projections of `Y` only. The other
    two norms hold about 19 copies of `Y` for each mode.

    References
    ----------
    Q. Zheng and R. Tomioka (2015). Interpolating convex and non-convex tensor decompositions via the subspace norm.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((20, 30, 40), weight=80, noise=sc.noise.Cauchy(), rng=0)
    >>> out = denoise(sample.tensor)
    >>> out.rank, bool(np.linalg.norm(out.tensor - sample.spike.to_tensor()) < 20)
    ((1, 1, 1), True)
    """
    tol, max_iter = real("tol", tol, above=0), integer("max_iter", max_iter)
    array, mask = as_real_array(Y, "Y")
    ranks, bases = _checked_subspaces(array.shape, norm, rank, subspaces)
    sigma, labels = None if sigma is None else real("sigma", sigma, above=0), Labels.of(Y, array.shape)
    if penalty is not None or norm != "subspace" or bases is not None:
        result = _convex(Y, norm, ranks, bases, penalty, sigma, tol, max_iter)
    else:
        ours = estimate(array, mask, ranks, sigma, max_iter)
        result = Denoised(
            ours.tensor, ours.objective, math.nan, 0.0, ours.sigma, ours.ranks, ours.bases, ours.converged,
            ours.n_iter, ours.loss, labels,
        )  # fmt: skip
        if ours.doubt:
            warnings.warn(ours.doubt, AmbiguityWarning, 2)
    if result.loss == "none":
        message = "nothing of low rank stands out in Y, so the result is zero: Y is noise, or cannot be told from it"
        warnings.warn(message, NoSignalWarning, 2)
    if not result.converged:
        warn_unconverged("denoise", result.n_iter)
    return result


def _convex(
    Y: ArrayLike,
    norm: Norm,
    ranks: tuple[int, ...] | None,
    bases: list[Array] | None,
    penalty: float | str | None,
    sigma: float | None,
    tol: float,
    max_iter: int,
) -> Denoised:
    if isinstance(penalty, str) and (penalty != "suggested" or norm == "overlapped"):
        raise ValueError(f"penalty must be a number, or 'suggested' for the subspace or latent norm, not {penalty!r}")
    tensor = as_tensor(Y, "Y").in_double()
    if given := penalty is not None and penalty != "suggested":
        weight = tensor.to_working_units(real("penalty", penalty, above=0))
    if norm != "subspace":
        require_memory(f"the {norm} norm on shape {tensor.shape}", 8 * WORKSPACE * tensor.ndim * tensor.size)
    if (norm == "subspace" and ranks is None) or (sigma is None and not given):
        survey = estimate(tensor.array, None, None, sigma, max_iter)
        sigma = sigma or survey.sigma
        ranks = ranks or (tuple(max(count, 1) for count in survey.ranks) if norm == "subspace" else None)
    if ranks and bases is None:
        bases = [left_singular(tensor, [mode], count) for mode, count in enumerate(ranks)]
    data = Projections.of(tensor, bases)
    if not given:
        # Less noise than this is lost in the rounding of a Gram matrix.
        level = max(tensor.to_working_units(sigma or 0), 1e-7 * math.sqrt(tensor.energy / tensor.size))
        weight = suggested_penalty(tensor.shape, ranks or tensor.shape, level)
        weight = weight if penalty else least_risk_penalty(data, level, overlapped=norm == "overlapped")
    solution = solve(data, weight, overlapped=norm == "overlapped", tol=tol, max_iter=max_iter)
    with np.errstate(over="ignore", under="ignore"):
        denoised = np.ldexp(solution.estimate, tensor.exponent) if tensor.exponent else solution.estimate
        objective = float(np.ldexp(solution.objective, 2 * tensor.exponent))
    return Denoised(
        denoised, objective, solution.gap, tensor.to_user_units(weight), sigma, ranks, tuple(bases) if bases else None,
        solution.gap <= tol, solution.n_iter, "squares", Labels.of(Y, tensor.shape),
    )  # fmt: skip


def dual_norm(X: ArrayLike, *, norm: Norm = "subspace", subspaces: Sequence[ArrayLike] | None = None) -> float:
    """Return the dual of one of `denoise`'s norms: the smallest penalty at which `X` is denoised to zero.

    The subspace norm's dual is ``max_k |X_(k) S_k|`` in spectral norm, for `subspaces` such as
    ``denoise(...).subspaces``. The latent norm's has identity subspaces. The overlapped norm's has no closed
    form; it is found by iteration, from below, to about four digits.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more.
    norm : "subspace", "latent" or "overlapped"
        As in `denoise`.
    subspaces : sequence of matrices, optional
        An orthonormal basis for each mode, as columns. The subspace norm needs them.

    Returns
    -------
    float

    References
    ----------
    Q. Zheng and R. Tomioka (2015). Interpolating convex and non-convex tensor decompositions via the subspace norm.

    Examples
    --------
    >>> [round(dual_norm(np.ones((2, 2, 4)), norm=norm), 3) for norm in ("latent", "overlapped")]
    [4.0, 1.333]
    """
    tensor = as_tensor(X, allow_zero=True).in_double()
    _, bases = _checked_subspaces(tensor.shape, norm, None, subspaces)
    if norm == "subspace" and bases is None:
        raise ValueError("the subspace norm's dual needs subspaces, one orthonormal basis for each mode")
    data = Projections.of(tensor, bases)
    if norm != "overlapped" or not tensor.energy:
        return tensor.to_user_units(data.largest_singular_value())
    # Any tensor gives a lower bound, and the estimate just below the last bound gives a better one.
    value, witness = 0.0, data.core
    while witness.any():
        size = sum(singular_values(witness, mode, precise=True).sum() for mode in range(tensor.ndim))
        value, previous = max(float(np.vdot(data.core, witness) / size), value), value
        if value <= previous * (1 + 1e-6):
            break
        witness = solve(data, value * (1 - 1e-3), overlapped=True, tol=1e-10, max_iter=2000).estimate
    return tensor.to_user_units(value)


def _checked_subspaces(
    shape: tuple[int, ...], norm: str, rank: int | Sequence[int] | None, subspaces: Sequence[ArrayLike] | None
) -> tuple[tuple[int, ...] | None, list[Array] | None]:
    if norm not in ("subspace", "latent", "overlapped"):
        raise ValueError(f"norm must be 'subspace', 'latent' or 'overlapped', not {norm!r}")
    if rank is None and subspaces is None:
        return None, None
    if norm != "subspace" or (rank is not None and subspaces is not None):
        raise ValueError("give rank or subspaces only with norm='subspace', and only one of them")
    if subspaces is not None:
        bases = [np.array(basis, dtype=np.float64) for basis in subspaces]
        if tuple(len(basis) if basis.ndim == 2 and basis.size else 0 for basis in bases) != shape:
            raise ValueError(f"subspaces must be one matrix for each mode, with {shape} rows")
        for mode, basis in enumerate(bases):
            if not np.allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-6):
                raise ValueError(f"the columns of subspaces[{mode}] must be orthonormal; use np.linalg.qr")
        return tuple(basis.shape[1] for basis in bases), bases
    ranks = tuple(integer("rank", count) for count in (rank if np.iterable(rank) else [rank] * len(shape)))
    if len(ranks) != len(shape):
        raise ValueError(f"rank must be one integer or {len(shape)} of them, not {len(ranks)}")
    for mode, (count, size) in enumerate(zip(ranks, shape, strict=True)):
        if count > size:
            raise ValueError(
                f"rank {count} is above the size of mode {mode}, which is {size}; give one rank for each mode"
            )
    return ranks, None
