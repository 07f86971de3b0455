"""Least squares for each row of one factor, each with equations of its own."""

import numpy as np

from spikecore.core.options import Array

_COORDINATE_CYCLES = 8


def ridge(diagonal: Array, damping: float) -> Array:
    """What to add to a diagonal: the damping, and enough to outweigh single-precision sums and empty rows."""
    return (damping + 1e-5) * diagonal + 1e-12 * diagonal.max()


def solve_rows(
    rows: Array, grams: Array, gradient: Array, damping: float, *, nonnegative: bool = False
) -> tuple[Array, float]:
    """Return the new rows, and the fall in the objective that they promise."""
    rank = rows.shape[1]
    damped = grams + ridge(np.einsum("iaa->ia", grams), damping)[:, :, None] * np.eye(rank)
    if nonnegative:
        move = np.zeros_like(rows)
        for a in [*range(rank)] * _COORDINATE_CYCLES:
            move[:, a] -= (gradient[:, a] + np.sum(damped[:, a] * move, axis=1)) / damped[:, a, a]
            move[:, a] = np.maximum(move[:, a], -rows[:, a])
    else:
        move = np.linalg.solve(damped, -gradient[:, :, None])[:, :, 0]
    return rows + move, -float(np.sum(move * (gradient + (grams @ move[:, :, None])[:, :, 0] / 2)))
