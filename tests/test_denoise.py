"""The three norms against CVXPY and their optimality conditions, and their penalties."""

from functools import reduce

import cvxpy as cp
import literal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spikecore as sc
from spikecore.papers.convex import penalties
from spikecore.reproduce import from_notebook

low_rank_signal = from_notebook("09_subspace_norm", "low_rank_signal")

NORMS = ["subspace", "latent", "overlapped"]


def noisy(shape, weights=(4.0, 7.0), sigma=0.4, seed=0):
    rng = np.random.default_rng(seed)
    truth = low_rank_signal(shape, weights, rng)
    return truth, truth + sigma * rng.standard_normal(shape)


def kronecker(Y, ranks, mode):
    bases = [np.linalg.svd(literal.unfold(Y, k))[0][:, : ranks[k]] for k in range(Y.ndim) if k != mode]
    return reduce(np.kron, bases)


def convex_norm(Y, norm, ranks):
    """A flat CVXPY expression for a tensor, and one for its norm."""
    orders = [literal.unfold(np.arange(Y.size).reshape(Y.shape), mode) for mode in range(Y.ndim)]
    if norm == "overlapped":
        flat = cp.Variable(Y.size)
        return flat, sum(cp.normNuc(cp.reshape(flat[order.ravel()], order.shape, order="C")) for order in orders)
    flat, size = 0, 0
    for mode, order in enumerate(orders):
        S = kronecker(Y, ranks, mode) if norm == "subspace" else np.eye(order.shape[1])
        M = cp.Variable((Y.shape[mode], S.shape[1]))
        flat, size = flat + cp.vec(M @ S.T, order="C")[np.argsort(order.ravel())], size + cp.normNuc(M)
    return flat, size


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    ("shape", "ranks"), [((3, 4, 5), (2, 3, 2)), ((2, 3, 2, 3), (2, 2, 1, 2)), ((9, 2, 2), (2, 2, 2))]
)
def test_agrees_with_cvxpy(norm, shape, ranks):
    Y, penalty = noisy(shape)[1], 0.8
    flat, size = convex_norm(Y, norm, ranks)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(Y.ravel() - flat) / 2 + penalty * size))
    problem.solve(solver="SCS", eps=1e-9)
    out = sc.denoise(Y, norm=norm, penalty=penalty, rank=ranks if norm == "subspace" else None)
    assert out.objective == pytest.approx(problem.value, rel=2e-6)
    assert out.objective * (1 - out.gap) <= problem.value * (1 + 1e-8)
    assert np.linalg.norm(out.tensor.ravel() - flat.value) < 1e-4 * np.linalg.norm(flat.value)


@pytest.mark.parametrize("norm", NORMS)
def test_dual_norms_agree_with_cvxpy(norm):
    Y = noisy((3, 4, 3), sigma=2)[1]
    flat, size = convex_norm(Y, norm, (2, 2, 2))
    expected = cp.Problem(cp.Maximize(Y.ravel() @ flat), [size <= 1]).solve(solver="SCS", eps=1e-8)
    subspaces = sc.denoise(Y, rank=2, penalty=1).subspaces if norm == "subspace" else None
    assert sc.dual_norm(Y, norm=norm, subspaces=subspaces) == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("norm", NORMS)
@given(seed=st.integers(0, 999), penalty=st.floats(0.2, 12))
def test_optimality_conditions(norm, seed, penalty):
    Y = noisy((4, 5, 6), seed=seed)[1]
    out = sc.denoise(Y, norm=norm, penalty=penalty, rank=2 if norm == "subspace" else None, tol=1e-9)
    residual = Y - out.tensor
    assert sc.dual_norm(residual, norm=norm, subspaces=out.subspaces) <= penalty * (1 + 1e-3)
    penalised = out.objective - np.sum(residual**2) / 2
    assert np.sum(residual * out.tensor) == pytest.approx(penalised, abs=1e-4 * out.objective)


def test_full_subspaces_give_the_latent_norm_and_order_two_soft_thresholds():
    Y = noisy((4, 5, 6))[1]
    full, latent = sc.denoise(Y, rank=Y.shape, penalty=1), sc.denoise(Y, norm="latent", penalty=1)
    np.testing.assert_allclose(full.tensor, latent.tensor, atol=1e-4)
    left, values, right = np.linalg.svd(Y[0], full_matrices=False)
    expected = left * (values - 0.5).clip(min=0) @ right
    np.testing.assert_allclose(sc.denoise(Y[0], norm="latent", penalty=0.5).tensor, expected, atol=1e-5)


def test_the_suggested_penalty_is_the_posters():
    out = sc.denoise(noisy((20, 30, 40))[1], rank=2, penalty="suggested", sigma=0.4)
    assert out.penalty == pytest.approx(0.4 * (np.sqrt(40) + 2 + np.sqrt(2 * np.log(3))))


def test_steins_estimate_is_unbiased():
    rng, truth, thresholds = np.random.default_rng(0), np.eye(6, 11) * [9, 4, *[0] * 9], np.array([1.0, 3.0, 5.0])
    differences = []
    for _ in range(2000):
        left, values, right = np.linalg.svd(truth + rng.standard_normal(truth.shape), full_matrices=False)
        losses = [np.sum((left * (values - t).clip(min=0) @ right - truth) ** 2) for t in thresholds]
        differences.append(penalties._stein_risk(values, 11, thresholds) - truth.size - losses)
    assert np.all(np.abs(np.mean(differences, axis=0)) < 4 * np.std(differences, axis=0) / np.sqrt(2000))


@pytest.mark.parametrize("shape", [(18, 25, 33), (5, 70, 40), (9, 10, 11, 12)])
def test_defaults_find_the_noise_and_come_near_the_oracle(shape):
    ours, best = [], []
    for seed in range(4):
        truth, Y = noisy(shape, (10, 14, 20), 0.3, seed)
        out = sc.denoise(Y)
        assert out.sigma == pytest.approx(0.3, rel=0.03)
        ours.append(np.linalg.norm(out.tensor - truth))
        tuned = (sc.denoise(Y, rank=3, penalty=penalty, tol=1e-4).tensor for penalty in np.geomspace(0.5, 5, 9))
        best.append(min(np.linalg.norm(estimate - truth) for estimate in tuned))
    assert np.mean(ours) < 1.1 * np.mean(best)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.filterwarnings("ignore::spikecore.NoSignalWarning")
def test_pure_noise_gives_zero_and_a_constant_itself(norm):
    zero = [
        not sc.denoise(np.random.default_rng(s).standard_normal((9, 12, 15)), norm=norm).tensor.any() for s in range(30)
    ]
    assert sum(zero) >= 26
    np.testing.assert_allclose(sc.denoise(np.full((4, 5, 6), 3), norm=norm).tensor, 3)


def test_stopping_short_warns():
    with pytest.warns(sc.ConvergenceWarning):
        out = sc.denoise(noisy((6, 7, 8))[1], norm="latent", penalty=0.5, max_iter=2)
    assert not out.converged
    assert out.gap > 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 5}, "size of mode 1"),
        ({"rank": (2, 2)}, "rank"),
        ({"rank": 0}, "rank"),
        ({"rank": 2, "norm": "latent"}, "rank"),
        ({"penalty": 0}, "penalty"),
        ({"penalty": -1}, "penalty"),
        ({"penalty": "best"}, "penalty"),
        ({"norm": "trace"}, "norm"),
        ({"sigma": 0}, "sigma"),
        ({"subspaces": [np.ones((size, 2)) for size in (6, 4, 7)]}, "orthonormal"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sc.denoise(noisy((6, 4, 7))[1], **options)
