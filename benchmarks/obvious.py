"""The same jobs written the obvious way, in float64 NumPy."""

from functools import reduce

import numpy as np


def unfold(X, mode):
    return np.moveaxis(X, mode, 0).reshape(X.shape[mode], -1)


def fold(matrix, mode, shape):
    return np.moveaxis(matrix.reshape(shape[mode], *shape[:mode], *shape[mode + 1 :]), 0, mode)


def pareto(shape, nu, rng):
    return (rng.pareto(nu, shape) + 1) * rng.choice([-1.0, 1.0], shape) / np.sqrt(nu / (nu - 2))


def top_vector(matrix):
    return np.linalg.eigh(matrix)[1][:, -1]


def left_vector(matrix):
    return np.linalg.svd(matrix, full_matrices=False)[0][:, 0]


def robust_factors(X, groups, guess, rng):
    return [robust_factor(X, mode, groups, guess, rng) for mode in range(X.ndim)]


def robust_factor(X, mode, groups, guess, rng):
    A, d = unfold(X, mode), X.shape[mode]
    labels, theta = rng.integers(groups, size=A.shape[1]), np.sqrt(8 * np.log(d) / (guess**4 / groups + X.size))
    total = np.zeros((d, d))
    for group in range(groups):
        fibres = A[:, labels == group]
        S = fibres @ fibres.T
        values, vectors = np.linalg.eigh(S - np.diag(np.diag(S)))
        total += vectors * np.arcsinh(theta * values) @ vectors.T
    return top_vector(total)


def robust_first_factor(X, groups, guess, rng):
    side = rng.permutation(X.shape[2]) % 2 == 0
    halves, updates = (X[:, :, side], X[:, :, ~side]), []
    for first, second in (halves, halves[::-1]):
        u, v = (robust_factor(first, mode, groups, guess, rng) for mode in (0, 1))
        matrix = np.einsum("ijk,j->ik", second, v)
        updates.append(matrix @ (u @ matrix))
    joined = updates[0] + np.sign(updates[0] @ updates[1]) * updates[1]
    return joined / np.linalg.norm(joined)


def figure4_replicate(d, nu, seed):
    rng = np.random.default_rng(seed)
    factors = [v / np.linalg.norm(v) for v in rng.standard_normal((3, d))]
    X = 3 * d**0.75 * reduce(np.multiply.outer, factors) + pareto((d, d, d), nu, rng)
    A = unfold(X, 0)
    return abs(top_vector(A @ A.T) @ factors[0]), abs(robust_first_factor(X, 6, 3000, rng) @ factors[0])


def shrink(matrix, threshold):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    kept = (values - threshold).clip(min=0)
    return left * kept @ right, kept.sum()


def latent_admm(Y, penalty, target, step, rank=None, max_iter=500):
    """ADMM on the dual of the latent or subspace problem, until the objective is down to `target`."""
    modes, bases = range(Y.ndim), [None] * Y.ndim
    if rank:
        tops = [np.linalg.eigh(unfold(Y, k) @ unfold(Y, k).T)[1][:, -rank:] for k in modes]
        bases = [reduce(np.kron, tops[:k] + tops[k + 1 :]) for k in modes]

    def down(X, k):
        return unfold(X, k) if bases[k] is None else unfold(X, k) @ bases[k]

    def up(M, k):
        return fold(M if bases[k] is None else M @ bases[k].T, k, Y.shape)

    parts = [np.zeros_like(down(Y, k)) for k in modes]
    dual, estimate, previous = np.zeros_like(Y), np.zeros_like(Y), np.zeros_like(Y)
    for iteration in range(1, max_iter + 1):  # noqa: B007
        dual = (Y + Y.ndim * step * dual - 2 * estimate + previous) / (1 + Y.ndim * step)
        parts, norms = zip(*(shrink(parts[k] + step * down(dual, k), step * penalty) for k in modes), strict=True)
        previous, estimate = estimate, sum(up(parts[k], k) for k in modes)
        if np.sum((Y - estimate) ** 2) / 2 + penalty * sum(norms) <= target:
            break
    return iteration


def overlapped_admm(Y, penalty, target, step, max_iter=500):
    """ADMM with one copy of the estimate for each mode, until the objective is down to `target`."""
    modes = range(Y.ndim)
    estimate, multipliers = Y, [np.zeros_like(Y) for _ in modes]
    for iteration in range(1, max_iter + 1):  # noqa: B007
        copies = [fold(shrink(unfold(estimate + multipliers[k], k), penalty / step)[0], k, Y.shape) for k in modes]
        multipliers = [multipliers[k] + estimate - copies[k] for k in modes]
        estimate = (Y + step * sum(copies[k] - multipliers[k] for k in modes)) / (1 + Y.ndim * step)
        nuclear = sum(np.linalg.svd(unfold(estimate, k), compute_uv=False).sum() for k in modes)
        if np.sum((Y - estimate) ** 2) / 2 + penalty * nuclear <= target:
            break
    return iteration
