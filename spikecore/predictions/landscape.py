"""The stationary points of least squares in unit Gaussian noise, for large modes of these `sizes`."""

from collections.abc import Sequence

import numpy as np

from spikecore.core.options import Array


def echoes(sizes: Array, signal: Array) -> Array:
    """What each mode's factor gains by leaning toward the noise, where the signal adds `signal` to the value.

    It is the root r of ``r (r + signal) = size``. The factor's squared overlap is ``signal / (signal + r)``.
    """
    return 2 * sizes / (np.sqrt(signal**2 + 4 * sizes) + signal)


def bulk_norm(sizes: Sequence[float]) -> float:
    """The spectral norm of pure noise: the value above which the expected number of stationary points falls below 1."""
    column = np.array(sizes, float)[:, None]
    signal = np.sqrt(column.sum()) * np.geomspace(1e-6, 1e2, 4000)
    gains = echoes(column, signal)
    values = signal + gains.sum(axis=0)
    # Twice the logarithm of that number, by the formula of Kac and Rice.
    counts = (column * (1 + np.log(column / gains**2)) - gains**2).sum(axis=0) + gains.sum(axis=0) ** 2 - values**2
    lowest = int(values.argmin())
    return float(np.interp(0, np.maximum.accumulate(-counts[lowest:]), values[lowest:]))
