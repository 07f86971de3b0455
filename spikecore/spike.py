"""The rank-one result, and the distance between two of them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import inner, outer
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.core.tensor import Tensor

if TYPE_CHECKING:
    import xarray


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it met its tolerance."""


class NoSignalWarning(UserWarning):
    """No signal stands out of the noise."""


class AmbiguityWarning(UserWarning):
    """The data do not decide part of the answer."""


@dataclass(frozen=True, eq=False)
class Spike:
    """A rank-one tensor, ``weight * factors[0] x ... x factors[-1]``.

    Attributes
    ----------
    weight : float
        Non-negative, in the units of the data.
    factors : tuple of ndarray
        Unit vectors. In every factor but the last, the entry of largest magnitude is positive.
    converged : bool
        False if an iteration stopped short.
    n_iter : int
        Sweeps taken; 0 for a method that does not iterate.
    labels : Labels or None
        The names and coordinates of the input's modes, for `to_xarray`.
    """

    weight: float
    factors: tuple[Array, ...]
    converged: bool = True
    n_iter: int = 0
    labels: Labels | None = field(default=None, kw_only=True, repr=False)

    def to_tensor(self) -> Array:
        """Return the dense array."""
        return outer([self.weight * self.factors[0], *self.factors[1:]])

    def to_cp(self) -> tuple[Array, list[Array]]:
        """Return ``(weights, factor matrices)``, for ``tensorly.cp_to_tensor`` or ``pyttb.ktensor``."""
        return np.array([self.weight]), [factor[:, None].copy() for factor in self.factors]

    def to_xarray(self) -> "xarray.Dataset":
        """Return the weight and the factors with the names and coordinates of the input. This needs xarray.

        Returns
        -------
        xarray.Dataset
            ``weight`` and, for each mode, ``factor_<dim>``, along a dimension ``component`` of length 1.
            The modes of a plain array are ``mode_0``, ``mode_1``, ...

        Examples
        --------
        >>> import spikecore as sc, xarray as xr
        >>> X = xr.DataArray([[3, 6], [4, 8]], coords={"city": ["Bern", "Zürich"], "year": [2020, 2021]})
        >>> sc.hosvd(X).to_xarray().factor_city.sel(city="Zürich").values.round(6)
        array([0.8])
        """
        labels = self.labels or Labels.of(None, [len(factor) for factor in self.factors])
        return labels.components(*self.to_cp())


def orient(value: float, vectors: Sequence[Array]) -> tuple[float, tuple[Array, ...]]:
    """Write ``value * outer(vectors)`` with a non-negative weight and the sign convention of `Spike`."""
    signs = [np.copysign(1.0, vector[np.abs(vector).argmax()]) for vector in vectors[:-1]]
    signs.append(np.copysign(1.0, value) * np.prod(signs))
    return abs(value), tuple(sign * vector for sign, vector in zip(signs, vectors, strict=True))


def spike_along(
    tensor: Tensor, vectors: Sequence[Array], *, value: float | None = None, converged: bool = True, n_iter: int = 0
) -> Spike:
    """Return the projection of the tensor on the outer product of unit `vectors`, whose `value` may be known."""
    value = inner(tensor, vectors) if value is None else value
    weight, factors = orient(tensor.to_user_units(value), vectors)
    return Spike(weight, factors, converged, n_iter, labels=tensor.labels)


def warn_unconverged(method: str, n_iter: int, cure: str = "raise max_iter or tol") -> None:
    warnings.warn(f"{method} had not converged after {n_iter} iterations; {cure}", ConvergenceWarning, stacklevel=3)


def unit_vector(values: ArrayLike, name: str) -> Array:
    """Check a vector that the user gave, and return a normalised copy."""
    vector = np.asarray(values)
    if vector.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a vector of real numbers, not of {vector.dtype}")
    if vector.ndim != 1 or vector.size == 0:
        raise ValueError(f"{name} must be a non-empty 1-D vector, but its shape is {vector.shape}")
    vector = vector.astype(np.float64)
    largest = np.abs(vector).max()
    if np.ma.is_masked(values) or not 0 < largest < np.inf:
        raise ValueError(f"{name} must be finite, unmasked and not all zeros")
    vector /= largest
    return vector / np.linalg.norm(vector)


def unit_factors(given: Spike | Sequence[ArrayLike], shape: tuple[int, ...], name: str) -> list[Array]:
    """Check one vector for each mode, or a CP tensor of rank one, and return normalised copies."""
    factors = _factors_of(given)
    if isinstance(factors, str) or not np.iterable(factors):
        raise TypeError(f"{name} must be a Spike or one vector for each mode, not {given!r}")
    vectors = [unit_vector(_only_column(factor, name), f"{name}[{mode}]") for mode, factor in enumerate(factors)]
    if (lengths := tuple(map(len, vectors))) != shape:
        raise ValueError(f"{name} must have vectors of lengths {shape}, not {lengths}")
    return vectors


def _factors_of(given: Any) -> Any:
    """Take the factors from a result of ours, TensorLy's or pyttb's, or from a pair ``(weights, matrices)``."""
    for attribute in ("factors", "factor_matrices"):
        if hasattr(given, attribute):
            return getattr(given, attribute)
    match given:
        case [_, [np.ndarray(ndim=2), *_] as matrices]:
            return matrices
    return given


def _only_column(factor: Any, name: str) -> Any:
    if not isinstance(factor, np.ndarray) or factor.ndim != 2:
        return factor
    if factor.shape[1] != 1:
        raise ValueError(f"{name} must have one 1-D vector for each mode, but it has a matrix of shape {factor.shape}")
    return factor[:, 0]


def unit_sine(a: Array, b: Array) -> Array:
    """The sine between unit vectors along the last axis, free of the cancellation in 1 - cos**2."""
    return np.linalg.norm(a - b, axis=-1) * np.linalg.norm(a + b, axis=-1) / 2


def sin_angle(a: Spike | ArrayLike, b: Spike | ArrayLike) -> float:
    """Return the sine of the angle between two vectors, or the largest over the modes of two spikes.

    Signs and lengths are ignored, and tiny angles keep their accuracy.

    Parameters
    ----------
    a, b : Spike or array_like
        Two spikes of one shape, or two non-zero vectors of one length.

    Returns
    -------
    float
        From 0 for parallel vectors to 1 for orthogonal ones.

    Examples
    --------
    >>> sin_angle([1, 0], [-2, 2e-12])
    1e-12
    """
    if isinstance(a, Spike) and isinstance(b, Spike):
        others = unit_factors(b, tuple(map(len, a.factors)), "b")
        return max(map(sin_angle, a.factors, others))
    if isinstance(a, Spike) or isinstance(b, Spike):
        raise TypeError("a and b must be two Spikes or two vectors; take one factor with spike.factors[mode]")
    first, second = unit_vector(a, "a"), unit_vector(b, "b")
    if len(first) != len(second):
        raise ValueError(f"a and b must have the same length, not {len(first)} and {len(second)}")
    return min(float(unit_sine(first, second)), 1.0)
