"""What `decompose` and `fit` return."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import outer
from spikecore.core.labels import Labels
from spikecore.core.options import Array, integer
from spikecore.core.tensor import as_real_array
from spikecore.fitting.data.observed import observe
from spikecore.fitting.models.cp import CP
from spikecore.fitting.noise.losses import Huber, LossName
from spikecore.fitting.noise.tuning import gentle, pilot, settle, squares
from spikecore.fitting.selection.search import ONE_SLICE, RankEvidence
from spikecore.fitting.solver.descent import FINE
from spikecore.spike import Spike, warn_unconverged

if TYPE_CHECKING:
    import xarray

_PROJECTION_STEPS = 300


@dataclass(frozen=True, eq=False)
class Weighting:
    """What a result keeps of its objective, so as to judge entries and slices later."""

    loss: Huber
    unit: float
    scales: list[Array]
    growth: float
    gross: float

    def residuals(self, X: ArrayLike, fitted: Array) -> Array:
        """In working units, with NaN in the gaps."""
        array, mask = as_real_array(X, "X")
        if array.shape != fitted.shape:
            raise ValueError(f"X must be the tensor that was fitted, of shape {fitted.shape}, not {array.shape}")
        with np.errstate(over="ignore"):
            residuals = ((array - fitted) / self.unit).clip(-1e100, 1e100)
        return residuals if mask is None else np.where(mask, np.nan, residuals)

    def entry_weights(self, X: ArrayLike, fitted: Array) -> Array:
        residuals, scales = self.residuals(X, fitted), outer(self.scales)
        weights = self.loss.weights(residuals / (scales + self.growth * np.abs(fitted / self.unit)))
        return weights * (np.abs(residuals) <= self.gross)


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSpike(Spike):
    """A `Spike` with its uncertainty.

    Attributes
    ----------
    stderr : tuple of ndarray
        A standard error for each entry of each factor; inf where the data say nothing.
    weight_stderr : float
        The weight's standard error.
    detected : bool
        Whether the signal stands out of the noise. If not, the factors mean nothing and all errors are inf.
    leftover : bool
        Whether a further component stands out of the residuals. If so, try `decompose`.
    loss : str
        What gave the answer: "learned" or "huber" where the noise looks independent, "gentle" where rank one
        is only an approximation, and "none" where nothing was detected.
    """

    stderr: tuple[Array, ...]
    weight_stderr: float
    detected: bool
    leftover: bool
    loss: LossName
    _weighting: Weighting = field(repr=False)

    def entry_weights(self, X: ArrayLike) -> Array:
        """Return each entry's influence on the fit relative to least squares: from 0 to 1, or NaN if it is missing.

        `X` is the tensor that was fitted. A learned score has no such weights, so Huber's stand in for it.
        A ``DataArray`` is matched by its labels, and the result is in the order of the fit.
        """
        assert self.labels is not None
        return self._weighting.entry_weights(self.labels.aligned(X, "X"), self.to_tensor())

    def to_xarray(self) -> "xarray.Dataset":
        """Return the weight, the factors and their errors, with the names and coordinates of the input."""
        assert self.labels is not None
        return self.labels.components(*self.to_cp(), np.array([self.weight_stderr]), [e[:, None] for e in self.stderr])


@dataclass(frozen=True, eq=False)
class FittedCP:
    """A sum of rank-one tensors, with its uncertainty and the evidence for its rank.

    Attributes
    ----------
    weights : ndarray
        One for each component, in the units of the data, largest first.
    factors : tuple of ndarray
        For each mode, one unit column for each component. Signs are as in `Spike`.
    weight_stderr, stderr
        Standard errors, shaped like `weights` and `factors`; inf where the data do not decide.
    rank_path : tuple of RankEvidence
        The evidence for each rank that was tried. ``pandas.DataFrame`` takes it.
    stability : ndarray
        Each component's congruence between two halves of the longest mode: 1 if they find the same, and about 0.7 or
        less if they do not. It is measured if `loss` is "gentle", and otherwise follows from the noise level.
    explained : float
        The share of the sum of squares that the model accounts for, without the gross errors.
    leftover : bool
        Whether a further component stands out of the residuals.
    at_rank_limit : bool
        Whether the search for the rank ended at its limit, with the data still rewarding more.
    entangled : tuple of (int, int)
        The pairs of components that cancel each other or cannot be told apart. Their sum can still be sound.
    loss : str
        As in `FittedSpike`.
    converged, n_iter
        Whether the last stage settled, and after how many iterations.
    """

    weights: Array
    factors: tuple[Array, ...]
    weight_stderr: Array
    stderr: tuple[Array, ...]
    rank_path: tuple[RankEvidence, ...]
    leftover: bool
    at_rank_limit: bool
    entangled: tuple[tuple[int, int], ...]
    loss: LossName
    converged: bool
    n_iter: int
    nonnegative: bool
    stability: Array
    explained: float
    labels: Labels = field(repr=False)
    _weighting: Weighting = field(repr=False)

    @property
    def rank(self) -> int:
        """The number of components; 0 for noise."""
        return len(self.weights)

    def to_tensor(self) -> Array:
        """Return the dense array, which also fills the gaps."""
        return CP(self.weights, list(self.factors)).dense()

    def to_cp(self) -> tuple[Array, list[Array]]:
        """Return ``(weights, factor matrices)``, for ``tensorly.cp_to_tensor`` or ``pyttb.ktensor``."""
        return self.weights.copy(), [factor.copy() for factor in self.factors]

    def to_xarray(self) -> "xarray.Dataset":
        """Return the weights, the factors and their errors, with the names and coordinates of the input."""
        return self.labels.components(self.weights, self.factors, self.weight_stderr, self.stderr)

    def entry_weights(self, X: ArrayLike) -> Array:
        """As in `FittedSpike`."""
        return self._weighting.entry_weights(self.labels.aligned(X, "X"), self.to_tensor())

    def outlyingness(self, X: ArrayLike, mode: int) -> Array:
        """Return each slice's distance from the model, over that of the median slice; NaN for an empty slice.

        `X` is the tensor that was fitted. The distance is the root mean square of the slice's residuals, less the
        misfit that most slices share, such as scatter. Its gross errors and its largest 1% are clipped. A component
        that lies mostly in one slice counts as that slice's misfit.
        """
        loadings = self.factors[mode := self._mode(mode)]
        shared = np.max(loadings**2, axis=0, initial=0) <= (ONE_SLICE if len(loadings) > max(2 * self.rank, 8) else 1)
        fitted = replace(self, weights=self.weights * shared).to_tensor()
        residuals = self._weighting.residuals(self.labels.aligned(X, "X"), fitted)
        if len(self.factors[mode]) > 2:
            residuals -= np.ma.median(np.ma.masked_invalid(residuals), axis=mode, keepdims=True).filled(0)
        distances = np.full(residuals.shape[mode], np.nan)
        for index, values in enumerate(np.moveaxis(residuals, mode, 0)):
            if (sizes := np.abs(values[~np.isnan(values)])).size:
                most = min(
                    np.quantile(sizes, 0.99, method="lower"), self._weighting.gross if shared.all() else math.inf
                )
                distances[index] = math.sqrt(np.mean(sizes.clip(max=most) ** 2))
        return distances / (np.nanmedian(distances) or np.nanmax(distances) or 1)

    def project(self, X_new: ArrayLike, mode: int) -> Array:
        """Return the loadings of new slices, one row each, on the scale of ``factors[mode]``.

        `X_new` differs from the fitted tensor only in the length of `mode`. The weights and the other factors are
        held. Gaps and outliers are treated as in the fit, and a slice with fewer entries than components gets NaN.
        A ``DataArray`` is matched by its labels.
        """
        mode = self._mode(mode)
        array, mask = as_real_array(self.labels.aligned(X_new, "X_new", mode), "X_new")
        wanted = tuple("any" if k == mode else len(factor) for k, factor in enumerate(self.factors))
        if array.ndim != len(wanted) or any(
            size not in (n, "any") for size, n in zip(wanted, array.shape, strict=True)
        ):
            raise ValueError(f"X_new must have shape {wanted}, not {array.shape}")
        if not self.rank:
            return np.zeros((array.shape[mode], 0))
        data = observe(array, mask, np.random.default_rng(0), "X_new")
        held = [factor[data.kept[k]] if data.kept and k != mode else factor for k, factor in enumerate(self.factors)]
        held[mode] = np.zeros((data.shape[mode], self.rank))
        start = replace(CP.empty(data.shape, nonnegative=self.nonnegative), only_mode=mode)
        start = start.with_factors(np.zeros(self.rank), held)
        # From zeros, tall peaks would pass for gross errors. From least squares, gross errors could pass for peaks.
        starts = start, settle(data, start, squares, FINE, _PROJECTION_STEPS).model
        fits = (settle(data, one, pilot, FINE, _PROJECTION_STEPS) for one in starts)
        rough = min(fits, key=lambda fit: np.abs(data.few.values - fit.model.at(data.few)).sum())
        if self.loss == "gentle":
            rough = settle(data, rough.model, gentle, FINE, _PROJECTION_STEPS, rough.objective)
        if not rough.converged:
            warn_unconverged("project", rough.n_iter, "the new slices may not follow the model")
        lengths = math.prod(np.linalg.norm(f, axis=0) for k, f in enumerate(held) if k != mode) * self.weights
        with np.errstate(invalid="ignore", divide="ignore"):
            loadings = rough.model.factors[mode] * rough.model.weights * data.unit / lengths
        counts = data.counts[mode] if data.counts else np.full(len(loadings), data.size // len(loadings))
        return data.restore(mode, np.where(counts[:, None] < self.rank, np.nan, loadings), 0.0, np.nan)

    def _mode(self, mode: int | str) -> int:
        if mode in self.labels.dims:
            return self.labels.dims.index(mode)
        if not -len(self.factors) <= (number := integer("mode", mode, at_least=-len(self.factors))) < len(self.factors):
            raise ValueError(f"mode must be below the order, {len(self.factors)}, not {mode}")
        return number % len(self.factors)
