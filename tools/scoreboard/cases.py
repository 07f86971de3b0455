"""A case is an input and the truth that an estimate of it should come near."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """`truth` is NaN at the entries that do not count. The rivals get `clean`, which is `Y` without gross errors."""

    name: str
    task: str
    Y: np.ndarray
    truth: np.ndarray
    clean: np.ndarray
    ranks: tuple | None = None  # If they are known.
    bound: float | None = None  # On the error, which then takes the rivals' place.

    def error(self, estimate, where=True):
        """Relative, in Frobenius norm. An entry that the estimate leaves undetermined counts as 0."""
        counted = ~np.isnan(self.truth) & where
        size = np.linalg.norm(self.truth[counted])
        return np.linalg.norm((np.nan_to_num(estimate) - self.truth)[counted]) / size if size else np.nan


def missing_fibres(shape, share, rng):
    """Whole fibres, an equal share along each mode."""
    hidden = np.zeros(shape, bool)
    for mode in range(len(shape)):
        hidden |= rng.random([1 if k == mode else size for k, size in enumerate(shape)]) < share / len(shape)
    return hidden
