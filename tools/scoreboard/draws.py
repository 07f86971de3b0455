"""Seeded random inputs, over shapes, ranks, strengths, patterns of the factors, laws of the noise and gaps."""

import math

import numpy as np
import tensorly as tl
from scipy import ndimage

from spikecore.reproduce.datasets import with_gross_errors
from tools.scoreboard.cases import Case, missing_fibres


def _log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(math.log(low), math.log(high), size))


def _bumps(rng, size, rank):
    return np.exp(-(((np.linspace(0, 1, size)[:, None] - rng.random(rank)) / rng.uniform(0.1, 0.3, rank)) ** 2))


def _sparse(rng, size, rank):
    return rng.standard_normal((size, rank)) * (rng.random((size, rank)).argsort(axis=0) < max(size // 4, 1))


def _blocks(rng, size, rank):
    width = rng.integers(max(size // 8, 1), size // 2 + 1, rank)
    offset = np.arange(size)[:, None] - rng.integers(size - width + 1)
    return ((offset >= 0) & (offset < width)) * 1.0


def _correlated(rng, shape):
    noise = ndimage.gaussian_filter1d(rng.standard_normal(shape), 0.7, axis=rng.integers(len(shape)))
    return noise / noise.std()


def _uneven(rng, shape):
    mode = rng.integers(len(shape))
    return rng.standard_normal(shape) * rng.lognormal(0, 0.7, [n if k == mode else 1 for k, n in enumerate(shape)])


PATTERNS = {
    "dense": lambda rng, size, rank: rng.standard_normal((size, rank)),
    "positive": lambda rng, size, rank: rng.random((size, rank)),
    "sparse": _sparse,
    "smooth": _bumps,
    "blocks": _blocks,
}
NOISES = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "student": lambda rng, shape: rng.standard_t(2.5, shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "skewed": lambda rng, shape: (rng.lognormal(0, 1, shape) - math.exp(0.5)) / 2,
    "uneven": _uneven,
    "correlated": _correlated,
}
LAWS = (*NOISES, "gross", "relative", "counts", "boolean", "none")
GAPS = {
    "complete": lambda rng, shape: np.zeros(shape, bool),
    "entries": lambda rng, shape: rng.random(shape) < rng.uniform(0.05, 0.7),
    "fibres": lambda rng, shape: missing_fibres(shape, rng.uniform(0.05, 0.4), rng),
}


def _shape(rng):
    """A fifth of the modes are short. Tensors have from 24 to 60,000 entries."""
    while True:
        order = rng.choice([2, 3, 4, 5], p=[0.15, 0.65, 0.15, 0.05])
        sizes = np.where(rng.random(order) < 0.2, rng.integers(2, 6, order), _log_uniform(rng, 5, 120, order))
        if 24 <= math.prod(shape := tuple(map(int, sizes))) <= 60_000:
            return shape


def _observed(signal, law, rng):
    """The truth, and the data, for a signal whose entries have a mean square of 1."""
    if law == "counts":
        truth = signal * _log_uniform(rng, 0.3, 100)
        return truth, rng.poisson(truth) * 1.0
    if law == "boolean":
        truth = 0.03 + 0.9 * signal / signal.max()
        return truth, (rng.random(truth.shape) < truth) * 1.0
    truth = signal * _log_uniform(rng, 0.3, 10 if rng.random() < 0.7 else 1e4)
    if law == "gross":
        return truth, with_gross_errors(truth + rng.standard_normal(truth.shape), rng.uniform(0.005, 0.1), rng)
    if law == "relative":
        return truth, truth * (1 + 0.2 * rng.standard_normal(truth.shape))
    return truth, truth + (0 if law == "none" else NOISES[law](rng, truth.shape))


def draw(seed, number):
    rng = np.random.default_rng([seed, number])
    shape, law, gaps = _shape(rng), rng.choice(LAWS), rng.choice(list(GAPS), p=[0.5, 0.3, 0.2])
    pattern = rng.choice(["positive", "smooth", "blocks"] if law in ("counts", "boolean") else list(PATTERNS))
    rank = int(rng.integers(1, min(6, max(sorted(shape)[-2] // 2, 1)) + 1))
    factors = [PATTERNS[pattern](rng, size, rank) for size in shape]
    weights = _log_uniform(rng, 0.2, 1, rank) / math.prod(np.linalg.norm(factor, axis=0) for factor in factors)
    signal = tl.cp_to_tensor((weights, factors))
    truth, Y = _observed(signal / math.sqrt(np.mean(signal**2)), law, rng)
    Y[GAPS[gaps](rng, shape)] = np.nan
    if not np.nansum(np.abs(Y)):
        return draw(seed, number + 10**6)
    name = f"{number}: {'x'.join(map(str, shape))}, rank {rank}, {pattern}, {gaps}"
    return Case(name, str(law), Y, truth, Y, tuple(min(rank, size) for size in shape))
