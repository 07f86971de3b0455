"""Planted signals and noise that the library's own `simulate` does not draw."""

import numpy as np
import tensorly as tl
from scipy import optimize, signal

import spikecore as sc
from spikecore.reproduce.laws import law_named


def noise(shape, seed, law="Gaussian"):
    return sc.simulate(shape, weight=0, noise=law_named(law, shape[0]), rng=[seed, 1]).tensor


def autoregressive(shape, seed, correlation, mode):
    """Unit noise with this correlation between neighbours along one mode."""
    longer = [size + 50 * (k == mode) for k, size in enumerate(shape)]
    filtered = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise(longer, seed), axis=mode)
    return np.delete(filtered, range(50), axis=mode)


def components(shape, weights, seed, cosine=0.0):
    """The tensor and its factors, whose columns all meet at one cosine."""
    rng, rank = np.random.default_rng([seed, 2]), len(weights)
    mixing = np.linalg.cholesky((1 - cosine) * np.eye(rank) + cosine).T
    factors = [np.linalg.qr(rng.standard_normal((size, rank)))[0] @ mixing for size in shape]
    return tl.cp_to_tensor((np.array(weights, float), factors)), factors


def tucker(shape, ranks, norm, seed):
    rng = np.random.default_rng([seed, 3])
    core = rng.standard_normal(ranks)
    bases = [np.linalg.qr(rng.standard_normal(pair))[0] for pair in zip(shape, ranks, strict=True)]
    return tl.tucker_to_tensor((core * norm / np.linalg.norm(core), bases))


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng([seed, 4]).random(X.shape) < share, np.nan, X)


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def correlations(loadings, known):
    """Each known column's correlation with a loading of its own."""
    table = np.abs(np.corrcoef(known.T, loadings.T)[: known.shape[1], known.shape[1] :])
    return table[optimize.linear_sum_assignment(-table)]
