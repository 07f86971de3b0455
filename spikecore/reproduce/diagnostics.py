"""The least-squares fit to set beside a robust one, and how much either explains."""

import math

import numpy as np

import spikecore as sc
from spikecore.core.options import Array
from spikecore.reproduce.draws import quietly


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
