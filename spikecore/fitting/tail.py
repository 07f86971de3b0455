"""What a sample of residuals says about the noise's tail: its size, its end, and whether it leans."""

import math
from dataclasses import dataclass

import numpy as np

from spikecore.core.options import Array


def quantiles(ordered: Array, levels: list[float] | Array) -> list[float]:
    return ordered[np.rint(np.asarray(levels) * (len(ordered) - 1)).astype(int)].tolist()


@dataclass(frozen=True)
class Tail:
    """`bulk` is the size of an unremarkable residual; those past `gross` are errors, not the noise's own tail."""

    bulk: float
    gross: float
    skewed: bool

    @classmethod
    def of(cls, ordered: Array, typical: float) -> "Tail":
        """Describe sorted residuals. A `typical` non-zero entry of the data is never remarkable, however rare."""
        lowest, low, high, highest = quantiles(ordered, [0.05, 0.25, 0.75, 0.95])
        bulk, middle, reach = max(-lowest, highest, typical), (low + high) / 2, (highest - lowest) / 3
        below, above = _beyond(ordered, middle, np.array([reach]))
        skewed = abs(below[0] - above[0]) > 3.5 * math.sqrt(below[0] + above[0])
        return cls(bulk, _gross_level(ordered, bulk), bool(skewed))


def _beyond(ordered: Array, centre: float, distances: Array) -> tuple[Array, Array]:
    below = np.searchsorted(ordered, centre - distances)
    return below, len(ordered) - np.searchsorted(ordered, centre + distances, side="right")


def _gross_level(ordered: Array, bulk: float) -> float:
    """A tail thins from octave to octave. It ends at a gap, or in the valley before a crowd that it cannot explain."""
    edges = 1.5 * bulk * 2.0 ** np.arange(64)
    past = np.add(*_beyond(ordered, 0.0, edges))
    counts = -np.diff(past)
    for octave in range(len(counts) - 4):
        if past[octave + 1] > 2 * counts[octave] + 3 * math.sqrt(past[octave + 1] + 4 * counts[octave]):
            floor = octave
            while floor < octave + 4 and counts[floor + 1] <= counts[floor]:
                floor += 1
            return float(edges[floor]) * math.sqrt(2)
        if not counts[octave : octave + 3].any():
            break
    return float(edges[octave + 2])
