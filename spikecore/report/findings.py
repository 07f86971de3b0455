"""The fit to a user's tensor, and every number that the report's sentences and figures rest on."""

import math
import warnings
from functools import cached_property

import numpy as np
import xarray as xr
from scipy import linalg

import spikecore as sc
from spikecore.core.kernels import other_modes
from spikecore.core.options import Array
from spikecore.report.dimensions import Dimension
from spikecore.report.preparing import Preparation

FAR_ENTRY, FAR_SLICE = 6, 2  # Times the usual residual, and times the median slice's distance.
OWNED, LEAST_TO_OWN = 0.5, 8  # A slice's share of a component is remarkable on an axis with this many slices.
FEWEST_RESIDUALS = 1000
METHODS = {
    "hosvd": "HOSVD", "power_iteration": "Power iteration", "tensor_svd": "Tensor SVD (least squares)",
    "robust_tensor_svd": "Robust tensor SVD",
}  # fmt: skip
_DRAWS, _MOST_RESIDUALS = 400, 2**20


def rms(entries: Array) -> float:
    return float(linalg.norm(entries) / math.sqrt(max(entries.size, 1)))


class Findings:
    """Fit `X` with `decompose`. `source` names its file, and `missing` is the value that marked its gaps.

    `centre` and `scale` name axes, as the command's options do. `values`, `fitted` and `residuals` are after that.
    """

    def __init__(
        self, X: xr.DataArray, source: str, *, rank: int | None = None, nonnegative: bool = False,
        missing: object = None, centre: str | None = None, scale: str | None = None, progress: bool = False,
    ) -> None:  # fmt: skip
        if centre is not None and nonnegative:
            raise ValueError("centred data have negative values, so give centre or nonnegative, not both")
        self.X, self.source, self.missing, self.rank_given = X, source, missing, rank is not None
        self.preparation = Preparation.of(X.astype(float) if centre or scale else X, centre, scale)
        self.prepared = self.preparation.applied(X)
        with warnings.catch_warnings(action="ignore"):  # What it would warn of is among the doubts.
            self.model = sc.decompose(self.prepared, rank, nonnegative, progress=progress)
        self.dims, self.values = [Dimension(X, dim) for dim in X.dims], np.asarray(self.prepared, float)
        self.seen, self.fitted = ~np.isnan(self.values), self.model.to_tensor()
        self.residuals, self.entry_weights = self.values - self.fitted, self.model.entry_weights(self.prepared)
        self.trusted = self.entry_weights >= 0.5
        self.empty = [self.by_slice(self.seen, mode) == 0 for mode in range(X.ndim)]
        self.noise, size = rms(self.residuals[self.seen]), rms(self.values[self.trusted]) or rms(self.values[self.seen])
        self.explained = 1 - (rms(self.residuals[self.trusted]) / size) ** 2
        self.rounding = 1e-6 * size
        self.exact = self.noise < self.rounding

    def by_slice(self, entries: Array, mode: int) -> Array:
        return entries.sum(axis=tuple(other_modes(entries.ndim, [mode])))

    @cached_property
    def surprise(self) -> Array:
        """Each residual over the usual one. Noise often grows with the signal, so that is at least its tenth's."""
        tenths = np.searchsorted(np.quantile(self.fitted[self.seen], np.linspace(0.1, 0.9, 9)), self.fitted)
        usual = np.array([rms(self.residuals[self.trusted & (tenths == tenth)]) for tenth in range(10)])
        usual = usual.clip(max(rms(self.residuals[self.trusted]), self.rounding))
        return np.nan_to_num(abs(self.residuals)) / usual[tenths]

    @cached_property
    def far(self) -> Array:
        return self.surprise > FAR_ENTRY

    @cached_property
    def distances(self) -> list[Array]:
        return [self.model.outlyingness(self.prepared, mode) * (not self.exact) for mode in range(self.X.ndim)]

    @cached_property
    def far_slices(self) -> list[Array]:
        return [np.argsort(-each, kind="stable")[: np.sum(each > FAR_SLICE)] for each in self.distances]

    @cached_property
    def owners(self) -> list[dict[int, list[int]]]:
        """For each axis that is long enough, the slices that make up most of some components, and which."""
        shares = [factor**2 > OWNED if len(factor) >= LEAST_TO_OWN else factor[:0] > 0 for factor in self.model.factors]
        return [{int(i): np.flatnonzero(s[i]).tolist() for i in np.flatnonzero(s.any(axis=1))} for s in shares]

    @cached_property
    def dwarfing(self) -> tuple[Dimension, int, float] | None:
        """The slice that holds the largest share of the trusted squares, if that is most and far beyond the rest."""
        squares = np.where(self.seen & ~self.far, self.values / np.nanmax(abs(self.values)), 0) ** 2
        sums = [(dim, self.by_slice(squares, mode)) for mode, dim in enumerate(self.dims) if dim.size > 1]
        found = [
            (dim, int(each.argmax()), float(each.max() / each.sum()))
            for dim, each in sums
            if each.max() > 9 * (each.sum() - each.max())
        ]
        return max(found, key=lambda one: one[2], default=None)

    @cached_property
    def sample(self) -> Array | None:
        """The residuals, if they are enough to show the noise's law."""
        residuals = self.residuals[self.seen]
        enough = residuals.size >= FEWEST_RESIDUALS and not self.exact and np.ptp(residuals) > 0
        return residuals if enough else None

    @cached_property
    def tail_index(self) -> float | None:
        return None if self.sample is None else sc.tail_index(self.sample)

    @cached_property
    def critical_weights(self) -> dict[str, float]:
        """For each of the papers' methods, the weight at which it finds the longest factor half of the time.

        They take no gaps. With zeros there, a weight shrinks by the share observed, and the noise by its root.
        """
        shape = sorted((size for size in self.X.shape if size > 1), reverse=True)
        if self.sample is None or len(shape) < 2:
            return {}
        sample, found = self.sample[:: self.sample.size // _MOST_RESIDUALS + 1], {}
        for method in METHODS:
            try:
                found[method] = sc.critical_weight(shape, sample, method, draws=_DRAWS) / math.sqrt(self.seen.mean())
            except ValueError:  # On so short an axis a guess would do, or no weight would.
                continue
        return found
