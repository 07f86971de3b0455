"""Slow transcriptions of the papers' formulas, sharing no code with the library."""

import itertools
from functools import reduce

import numpy as np


def unfold(X, mode):
    return np.moveaxis(X, mode, 0).reshape(X.shape[mode], -1)


def outer(vectors):
    return reduce(np.multiply.outer, vectors)


def unit(vector):
    return vector / np.linalg.norm(vector)


def contract(X, vectors, mode):
    return unfold(X, mode) @ outer([np.ones(1), *vectors[:mode], *vectors[mode + 1 :]]).ravel()


def hosvd(X):
    return [np.linalg.svd(unfold(X, mode), full_matrices=False)[0][:, 0] for mode in range(X.ndim)]


def power_steps(X, vectors, steps):
    for _ in range(steps):
        vectors = [unit(contract(X, vectors, mode)) for mode in range(X.ndim)]
    return vectors


def alternating_least_squares(X, vectors, steps):
    vectors = list(vectors)
    for _, mode in itertools.product(range(steps), range(X.ndim)):
        vectors[mode] = unit(contract(X, vectors, mode))
    return vectors


def unfold_and_split(X, recursive):
    if X.ndim == 1:
        return [unit(X)]
    cut = -(-X.ndim // 2)
    left, _, right = np.linalg.svd(X.reshape(np.prod(X.shape[:cut]), -1), full_matrices=False)
    parts = left[:, 0].reshape(X.shape[:cut]), right[0].reshape(X.shape[cut:])
    return [factor for part in parts for factor in (unfold_and_split(part, True) if recursive else hosvd(part))]


def psi(x):
    return np.log(x + np.sqrt(1 + x * x))


def truncated_mean(X, mode, labels, groups, theta):
    d = X.shape[mode]
    sums = np.zeros((groups, d, d))
    for fibre, label in zip(unfold(X, mode).T, labels.ravel(), strict=True):
        sums[label] += np.outer(fibre, fibre) - np.diag(fibre**2)
    total = np.zeros((d, d))
    for S in sums:
        values, vectors = np.linalg.eigh(theta * S)
        total += vectors @ np.diag(np.sign(values) * psi(np.abs(values))) @ vectors.T
    return total / (groups * theta)


def robust_factor(X, mode, labels, groups, theta=None, weight_guess=None, sigma=None):
    d = X.shape[mode]
    if sigma is None:
        rest = np.linalg.svd(unfold(X, mode), compute_uv=False)[1:]
        sigma = np.sqrt(np.sum(rest**2) / ((d - 1) * (X.size / d - 1)))

    def variance(weight):
        return weight**4 / groups + sigma**4 * X.size

    def estimate(weight):
        return truncated_mean(X, mode, labels, groups, np.sqrt(8 * np.log(d) / variance(weight)))

    if theta is not None:
        V = truncated_mean(X, mode, labels, groups, theta)
    elif weight_guess is not None:
        V = estimate(weight_guess)
    else:
        levels = [w for w in sigma * X.size**0.25 * 2.0 ** np.arange(60) if w <= 2 * np.linalg.norm(X)]
        means = [estimate(w) for w in levels]
        limits = [2 * np.sqrt(8 * variance(w) * np.log(d)) / groups for w in levels]
        V = next(
            mean
            for low, mean in enumerate(means)
            if all(np.linalg.norm(mean - means[k], 2) <= limits[k] for k in range(low + 1, len(levels)))
        )
    return np.linalg.eigh(V)[1][:, -1]


def robust_tensor_svd(X, side, labels, groups, **tuning):
    last, updates = X.ndim - 1, []
    for own in (0, 1):
        first, second = X[..., side == own], X[..., side != own]
        starts = [robust_factor(first, k, labels[k][..., side == own], groups, **tuning) for k in range(last)]
        piece = contract(second, [*starts, None], last)
        updates.append([contract(second, [*starts, piece], k) for k in range(last)])
    factors = [unit(a + np.sign(a @ b) * b) for a, b in zip(*updates, strict=True)]
    return [*factors, unit(contract(X, [*factors, None], last))]
