"""The tensors that are timed, and the errors of estimates."""

import math

import numpy as np
import tensorly

import spikecore as sc

GAUSSIAN = sc.noise.Gaussian()


def label(shape):
    if len(shape) > 2 and len(set(shape)) == 1:
        return f"{shape[0]}{'³⁴⁵'[len(shape) - 3]}"
    return " × ".join(map(str, shape))


def threshold(shape):
    """The weight from which the unfoldings see a signal in every mode."""
    return max(math.prod(shape) ** 0.25, max(shape) ** 0.5)


def spiked(shape, strength=3, noise=GAUSSIAN, **options):
    return sc.simulate(shape, weight=strength * threshold(shape), noise=noise, rng=0, **options)


def planted(shape, rank, noise=GAUSSIAN):
    """A noisy tensor and its signal: random components of 3 to 6 times the threshold."""
    rng = np.random.default_rng(1)
    factors = [rng.standard_normal((size, rank)) for size in shape]
    weights = np.linspace(3, 6, rank) * threshold(shape)
    signal = tensorly.cp_to_tensor((weights, [factor / np.linalg.norm(factor, axis=0) for factor in factors]))
    X = sc.simulate(shape, weight=0, noise=noise, rng=0).tensor
    X += signal
    return X, signal


def with_gaps(X, share):
    return np.where(np.random.default_rng(2).random(X.shape) < share, np.nan, X)


def sine(factors, sample):
    """The largest over the modes, to the truth."""
    return max(sc.sin_angle(np.ravel(a), b) for a, b in zip(factors, sample.spike.factors, strict=True))


def relative_error(estimate, truth):
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))
