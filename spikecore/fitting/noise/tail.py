"""What a sample of residuals says about the noise's tail: where it ends, and whether it leans."""

import math
from dataclasses import dataclass

import numpy as np

from spikecore.core.options import Array


def quantiles(ordered: Array, levels: list[float] | Array) -> list[float]:
    return ordered[np.rint(np.asarray(levels) * (len(ordered) - 1)).astype(int)].tolist()


def spread(centred: Array) -> float:
    """The standard deviation, if Gaussian. A median would collapse once a model met half of a two-valued noise."""
    rank = int(0.683 * len(centred))
    return float(np.partition(np.abs(centred), rank)[rank])


@dataclass(frozen=True, eq=False)
class Tail:
    """Residuals past `gross` are errors, not the noise's own tail. `clean` has the others, in order."""

    gross: float
    clean: Array
    skewed: bool

    @classmethod
    def of(cls, residuals: Array, floor: float) -> "Tail":
        """No residual below `floor` is remarkable."""
        ordered = np.sort(residuals)
        gross = _gross_level(ordered, max(1.5 * spread(ordered), floor))
        clean = ordered[np.searchsorted(ordered, -gross) : np.searchsorted(ordered, gross, side="right")]
        low, high = quantiles(clean, [0.25, 0.75])
        below, above = _beyond(clean, (low + high) / 2, max(high - low, floor) * np.array([0.75, 1.5, 3]))
        return cls(gross, clean, bool((np.abs(below - above) > 3.5 * np.sqrt(below + above)).any()))


def _beyond(ordered: Array, centre: float, distances: Array) -> tuple[Array, Array]:
    below = np.searchsorted(ordered, centre - distances)
    return below, len(ordered) - np.searchsorted(ordered, centre + distances, side="right")


def _gross_level(ordered: Array, bulk: float) -> float:
    """A tail thins from octave to octave. It ends at a gap, or in the valley before a crowd that it cannot explain."""
    edges = bulk * 2.0 ** np.arange(48)
    counts = -np.diff(np.add(*_beyond(ordered, 0.0, edges)))
    for octave in range(len(counts) - 3):
        crowd = counts[octave + 1 :].max()
        rises = crowd > 2 * counts[octave] + 3 * math.sqrt(crowd + 4 * counts[octave])
        if rises and counts[octave + 1] >= counts[octave]:
            return float(edges[octave + 1])
        if not counts[octave : octave + 3].any():
            break
    return float(edges[octave + 2])
