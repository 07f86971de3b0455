"""`denoise`, and the dual norms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.options import Array, integer, real, require_memory
from spikecore.core.tensor import as_tensor
from spikecore.papers.denoising.modes import singular_values
from spikecore.papers.denoising.projections import Projections
from spikecore.papers.denoising.solver import WORKSPACE, solve
from spikecore.papers.denoising.survey import Survey
from spikecore.papers.denoising.tuning import suggested_penalty
from spikecore.spike import warn_unconverged

Norm: TypeAlias = Literal["subspace", "latent", "overlapped"]


@dataclass(frozen=True, eq=False)
class Denoised:
    """The result of `denoise`.

    Attributes
    ----------
    tensor : ndarray
        The estimate, in float64.
    objective : float
        ``1/2 |Y - tensor|**2 + penalty * norm(tensor)``.
    gap : float
        The duality gap divided by `objective`: the minimum is at least ``objective * (1 - gap)``.
    penalty, sigma, rank
        The values used, whether given or chosen. `sigma` and `rank` are None where they played no part.
    subspaces : tuple of ndarray or None
        For the subspace norm, an orthonormal basis for each mode.
    converged, n_iter
        Whether `gap` reached `tol`, and after how many iterations.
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
    """Recover a low-rank tensor from Gaussian noise by minimising ``1/2 |Y - X|**2 + penalty * norm(X)``.

    Parameters
    ----------
    Y : array_like
        A tensor of order 2 or more.
    norm : "subspace", "latent" or "overlapped"
        Zheng and Tomioka's norm; the least sum of nuclear norms over decompositions with one term a mode; or
        the sum of the nuclear norms of all unfoldings.
    rank : int or sequence of int, optional
        The poster's H: how many leading singular vectors of each unfolding span the subspaces. By default, in
        each mode, as many as stand above the noise.
    penalty : float or "suggested", optional
        "suggested" is the poster's ``sigma * (max_k(sqrt(n_k) + sqrt(H**(K - 1))) + sqrt(2 log K))``. By default
        it is chosen by Stein's unbiased risk estimate, and pure noise gives zero.
    sigma : float, optional
        The noise's standard deviation, for choosing `rank` and `penalty`. By default it is estimated from the
        singular values that look like noise.
    subspaces : sequence of matrices, optional
        Your own orthonormal basis for each mode, as columns, in place of `rank`.
    tol : float
        Stop when the relative duality gap is below this.
    max_iter : int
        The most iterations. Stopping there warns with `ConvergenceWarning`.

    Notes
    -----
    The defaults are ours, not the poster's. The subspace norm iterates on small projections of `Y` only. The
    other two hold about 19 copies of `Y` for each mode.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((20, 30, 40), weight=60, rng=0)
    >>> out = denoise(sample.tensor)
    >>> round(out.sigma, 1), bool(np.linalg.norm(out.tensor - sample.spike.to_tensor()) < 15)
    (1.0, True)
    """
    tol, max_iter = real("tol", tol, above=0), integer("max_iter", max_iter)
    tensor = as_tensor(Y, "Y").in_double()
    ranks, bases = _checked_subspaces(tensor.shape, norm, rank, subspaces)
    if not isinstance(penalty, str):
        penalty = None if penalty is None else tensor.to_working_units(real("penalty", penalty, above=0))
    elif penalty != "suggested" or norm == "overlapped":
        raise ValueError(f"penalty must be a number, or 'suggested' for the subspace or latent norm, not {penalty!r}")
    level = None if sigma is None else tensor.to_working_units(real("sigma", sigma, above=0))
    if norm != "subspace":
        require_memory(f"the {norm} norm on shape {tensor.shape}", 8 * WORKSPACE * tensor.ndim * tensor.size)

    survey = Survey(tensor, level)
    if ranks is None and not isinstance(penalty, float) and survey.is_noiseless:
        return Denoised(np.array(tensor.array, dtype=np.float64), 0.0, 0.0, 0.0, 0.0, None, None, True, 0)
    if not isinstance(penalty, float) or (norm == "subspace" and ranks is None):
        level = survey.sigma
    if norm == "subspace" and bases is None:
        ranks = ranks or survey.ranks
        bases = survey.bases(ranks)
    data = Projections.of(tensor, bases)
    if penalty == "suggested":
        penalty = suggested_penalty(tensor.shape, ranks or tensor.shape, survey.sigma)
    elif penalty is None:
        penalty = survey.penalty(data, overlapped=norm == "overlapped", own_subspaces=subspaces is not None)

    solution = solve(data, penalty, overlapped=norm == "overlapped", tol=tol, max_iter=max_iter)
    if not (converged := solution.gap <= tol):
        warn_unconverged("denoise", solution.n_iter)
    with np.errstate(over="ignore", under="ignore"):
        estimate = np.ldexp(solution.estimate, tensor.exponent) if tensor.exponent else solution.estimate
        objective = float(np.ldexp(solution.objective, 2 * tensor.exponent))
    return Denoised(
        estimate, objective, solution.gap, tensor.to_user_units(penalty), level and tensor.to_user_units(level),
        ranks, tuple(bases) if bases else None, converged, solution.n_iter,
    )  # fmt: skip


def dual_norm(X: ArrayLike, *, norm: Norm = "subspace", subspaces: Sequence[ArrayLike] | None = None) -> float:
    """Return the dual of one of `denoise`'s norms: the smallest penalty at which `X` is denoised to zero.

    The subspace norm's dual is ``max_k |X_(k) S_k|`` in spectral norm, for `subspaces` such as
    ``denoise(...).subspaces``. The latent norm's has identity subspaces. The overlapped norm's has no closed
    form; it is found by iteration, from below, to about four digits.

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
