"""Two patterns in residuals: large ones that line up along fibres, and noise that is correlated along one mode."""

import math

import numpy as np
import scipy

from spikecore.core.kernels import other_modes
from spikecore.core.modes import unfold
from spikecore.core.options import Array
from spikecore.fitting.tucker.posterior import energy

_CHANCE, _EXCESS = 1e-4, 1.5  # Pairs in a fibre must be this unlikely, and this many times what is expected.
_LEAST_CORRELATION, _FIBRES = 0.05, 16  # With fewer fibres, correlated noise cannot be told from a smooth signal.


def largest_lined_up(sizes: Array, start: float, chance: float) -> float:
    """The top of the highest octave of `sizes`, from `start` up, whose entries share fibres too often. 0 if none.

    Outliers fall anywhere. The large entries of a low-rank signal lie where its large loadings cross.
    """
    far = np.flatnonzero(sizes > start)
    values = sizes.take(far)
    octaves = np.frexp(values / start)[1]
    strides = [math.prod(sizes.shape[k + 1 :]) for k in range(sizes.ndim)]
    for octave in np.flatnonzero(np.bincount(octaves))[::-1]:
        band = far[np.abs(octaves - octave) <= 1]
        fibres = (band // (step * n) * step + band % step for step, n in zip(strides, sizes.shape, strict=True))
        pairs = sum(int(np.bincount(fibre)[fibre].sum() - len(band)) // 2 for fibre in fibres)
        expected = chance * len(band) * (len(band) - 1) / 2
        if pairs > max(_EXCESS * expected, 1) and scipy.special.pdtrc(pairs - 1, expected) < _CHANCE:
            return float(values[octaves == octave].max())
    return 0.0


def spectral_peak(scores: Array) -> float:
    """For noise that is correlated along one mode, its greatest power over its variance. Otherwise 1.

    A smooth signal is correlated too, but it also makes the slices of the other modes resemble each other.
    """
    flat, shape, total = scores.ravel(), scores.shape, energy(scores)
    if sum(size > 1 for size in shape) < 3 or not total:
        return 1.0

    def correlation(mode: int, lag: int) -> float:
        shift = lag * math.prod(shape[mode + 1 :])
        return float(flat[shift:] @ flat[:-shift]) / total * shape[mode] / (shape[mode] - lag) if shape[mode] > 3 else 0

    mode = max(range(len(shape)), key=lambda k: correlation(k, 1))
    found: list[float] = []
    while (value := correlation(mode, len(found) + 1)) > max(_LEAST_CORRELATION, 4 / math.sqrt(flat.size)):
        found.append(value)
        if len(found) > max(shape[mode] // 4, 1):
            return 1.0
    allowed = 1 + 2 * sum(value**2 for value in found)
    if not found or flat.size < _FIBRES * shape[mode]:
        return 1.0
    others = (k for k in other_modes(len(shape), [mode]) if shape[k] > 1)
    if any(resemblance(scores, k) > allowed * (1.15 + 6 / shape[k]) for k in others):
        return 1.0
    return 1 + 2 * sum(found)


def resemblance(scores: Array, mode: int) -> float:
    """The slices' squared inner products, over what independent signs would give. Its scatter is 2 / their number."""
    matrix = unfold(scores, mode) / math.sqrt(energy(scores))
    gram, squares = matrix @ matrix.T if len(matrix) ** 2 <= matrix.size else matrix.T @ matrix, matrix * matrix
    return (energy(gram) - energy(squares.sum(axis=1))) / (energy(squares.sum(axis=0)) - energy(squares) or 1)
