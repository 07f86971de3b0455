"""Looking at a fit to real data: the least-squares fit beside it, the residuals' tail, and saving it."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

import spikecore as sc
from spikecore.core.options import Array
from spikecore.reproduce.draws import quietly

RESULT_FORMAT = 1

MEANING = {
    "learned": "The residuals look like independent noise, so the fit uses the noise's own score function.",
    "huber": "The residuals look like independent noise. The fit uses Huber's loss.",
    "gentle": "Rank one is only an approximation here, so the fit is least squares without the gross errors. "
    "Its standard errors treat the residuals as independent, and are a rough guide.",
    "none": "**No signal stands out of the noise.** The factors below mean nothing.",
}


def least_squares(X: Array) -> sc.Spike:
    """Rank-one least squares on the entries that are not NaN, by filling them from the fit until it settles."""
    missing = np.isnan(X)
    spike = quietly(sc.tensor_svd, np.where(missing, 0, X), starts=0)
    for _ in range(200 if missing.any() else 0):
        filled = np.where(missing, spike.to_tensor(), X)
        previous, spike = spike, quietly(sc.power_iteration, filled, init=spike, max_iter=2)
        if sc.sin_angle(spike, previous) < 1e-5 and math.isclose(spike.weight, previous.weight, rel_tol=1e-5):
            break
    return spike


def explained(X: Array, spike: sc.Spike) -> float:
    """The share of the observed entries' sum of squares that `spike` accounts for."""
    unit = max(float(np.nanmax(X)), -float(np.nanmin(X)))
    return float(1 - np.nansum(((X - spike.to_tensor()) / unit) ** 2) / np.nansum((X / unit) ** 2))


@dataclass(frozen=True, eq=False)
class Tail:
    """The survival function of the residuals' magnitudes, and Hill's `indices` from the `counts` largest."""

    magnitudes: Array
    shares: Array
    gaussian_shares: Array
    counts: Array
    indices: Array
    index: float

    @classmethod
    def of(cls, residuals: Array) -> "Tail":
        ordered = np.sort(np.abs(residuals[np.abs(residuals) > 0]))[::-1]
        ordered = ordered if len(ordered) > 2 else np.ones(3)  # An exact fit has no tail.
        ranks = np.unique(np.geomspace(1, 0.9 * len(ordered), 300).astype(int))
        deviation = np.median(ordered) / special.ndtri(0.75)
        logs = np.log(ordered)
        with np.errstate(divide="ignore"):
            indices = 1 / (np.cumsum(logs)[ranks - 1] / ranks - logs[ranks])
        useful = (ranks >= min(10, ranks[-1])) & (ranks <= max(len(ordered) / 5, 10))
        index = float(indices[np.abs(ranks - max(len(ordered) / 100, 10)).argmin()])
        gaussian = 2 * special.ndtr(-ordered[ranks - 1] / deviation)
        return cls(ordered[ranks - 1], ranks / len(ordered), gaussian, ranks[useful], indices[useful], index)


def save(spike: sc.FittedSpike, path: Path) -> Path:
    """Write the fit as .npz under a name that is not taken, and return that name."""
    fields: dict[str, Any] = {"format": RESULT_FORMAT}
    fields |= {name: getattr(spike, name) for name in ("weight", "weight_stderr", "detected", "converged", "loss")}
    for mode, (factor, error) in enumerate(zip(spike.factors, spike.stderr, strict=True)):
        fields |= {f"factor_{mode}": factor, f"stderr_{mode}": error}
    stem = path.expanduser().with_name(path.name.removesuffix(".npz"))
    names = (stem.with_name(f"{stem.name}{f'_{copy}' if copy > 1 else ''}.npz") for copy in itertools.count(1))
    free = next(name for name in names if not name.exists())
    free.parent.mkdir(parents=True, exist_ok=True)
    with free.open("xb") as file:
        np.savez(file, **fields)
    return free
