"""`spectral_norm` against known values, the bounds against hand arithmetic, and the evaluated proof."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import spikecore as sc
from spikecore.reproduce import from_notebook

low_rank_signal = from_notebook("09_subspace_norm", "low_rank_signal")
count_bound, sign_bound, pareto_bound = from_notebook("02_spectral_norm", "count_bound", "sign_bound", "pareto_bound")


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 999))
def test_exact_on_matrices(rows, columns, seed):
    E = np.random.default_rng(seed).standard_t(3, (rows, columns))
    bracket, norm = sc.spectral_norm(E), np.linalg.norm(E, 2)
    assert bracket.lower == pytest.approx(norm, rel=1e-12)
    assert norm <= bracket.upper <= norm * (1 + 1e-11)


@pytest.mark.parametrize("shape", [(5, 6, 7), (4, 5, 4, 6), (3, 4, 3, 4, 3)])
def test_exact_on_orthogonally_decomposable_tensors(shape):
    bracket = sc.spectral_norm(low_rank_signal(shape, (3.0, -5.0, 4.9), np.random.default_rng(0)))
    assert (bracket.lower, bracket.upper) == pytest.approx((5, 5))


@pytest.mark.parametrize("weight", [0, 100])
@pytest.mark.parametrize("shape", [(430, 450), (21, 22, 23, 20), (3, 40, 5), (2, 3, 4, 5, 6)])
def test_the_upper_bound_is_the_least_norm_of_an_unfolding(shape, weight):
    E, modes = sc.simulate(shape, weight=weight, rng=0).tensor, range(len(shape))
    sides = [side for count in (1, 2) if count < E.ndim for side in itertools.combinations(modes, count)]
    unfoldings = (np.moveaxis(E, side, range(len(side))).reshape(np.take(shape, side).prod(), -1) for side in sides)
    least = min(np.linalg.norm(matrix, 2) for matrix in unfoldings)
    assert least <= sc.spectral_norm(E, starts=0).upper <= least * (1 + 1e-9)


def test_the_upper_bound_holds_when_lanczos_stops_short(monkeypatch):
    E = np.random.default_rng(0).standard_normal((430, 450))
    first, second = np.linalg.svd(E, compute_uv=False)[:2]
    monkeypatch.setattr("spikecore.papers.norm.top_eigenpairs", lambda _: (np.array([second**2]), None))
    assert first <= sc.spectral_norm(E, starts=0).upper <= first * (1 + 1e-9)


def test_the_w_tensor():
    W = np.zeros((2, 2, 2))
    W[0, 0, 1] = W[0, 1, 0] = W[1, 0, 0] = 3**-0.5
    bracket = sc.spectral_norm(W)
    assert (bracket.lower, bracket.upper) == pytest.approx((2 / 3, np.sqrt(2 / 3)))
    assert np.einsum("ijk,i,j,k", W, *bracket.factors) == pytest.approx(bracket.lower)


def test_zero_has_norm_zero():
    assert sc.spectral_norm(np.zeros((2, 3, 4))).upper == 0


def test_gaussian_noise_reaches_the_expected_height():
    assert sc.spectral_norm(sc.simulate((100,) * 3, weight=0, rng=0).tensor).lower > 27


def test_tight_on_heavy_tails():
    noises = (sc.simulate((100,) * 3, weight=0, noise=sc.noise.Pareto(2.1), rng=seed).tensor for seed in range(9))
    assert np.median([bracket.upper / bracket.lower for bracket in map(sc.spectral_norm, noises)]) < 1.15


def test_thresholds_as_printed_and_sharp():
    e = np.e
    expected = [e ** (2 / 3 + 0.5), e**0.75, e**0.5, e**0.5, e**0.5]
    np.testing.assert_allclose(sc.lambda_crit(e, [3, 4, 8, 9, np.inf], 3), expected)
    np.testing.assert_allclose(sc.lambda_crit(e**4, [8, 8.01], 3), [8 * e**2, 2 * e**2])
    np.testing.assert_allclose(sc.lambda_sharp([[16], [81]], [2, 4, 100], 4), [[256, 16, 4], [6561, 81, 9]])
    with pytest.raises(ValueError, match="alpha"):
        sc.lambda_crit(10, 1.5, 3)


def test_right_hand_sides():
    d, log = 16.0, np.log(16)
    assert sc.bounds.norm_upper(d, 4, 3) == pytest.approx(4 * log**0.5 + 8 * log**1.5)
    assert sc.bounds.norm_upper(d, 2, 3) == pytest.approx(64 * log**1.5)
    np.testing.assert_allclose(sc.bounds.norm_lower(d, [3, 4, 20], 3), [16, 8, 4])
    assert sc.bounds.hosvd_rate(d, 8, 3) == pytest.approx((64 + 32) / 64)
    assert sc.bounds.power_step(0.5, 12, d, 10) == pytest.approx(0.3 + 0.4)
    assert sc.bounds.robust_hosvd_rate(400, 3 * 400**0.75, 3, np.inf, 0) == pytest.approx(1.285, abs=1e-3)
    np.testing.assert_allclose(sc.bounds.independent_step(d, [100, 1], 3, 2, 0.6, 0.25), [0.08 / 0.64, 1])
    assert sc.bounds.unfolding_sine(4, 96, 10) == pytest.approx(np.sqrt(4 * 196 / (100 * 104)))


@given(st.floats(-20, 12), st.floats(3, 200))
def test_the_count_bound_holds_for_the_poisson_tail(log_mean, surprise):
    count = count_bound(log_mean, surprise)
    assert stats.poisson.logsf(np.floor(count), np.exp(log_mean)) <= -surprise


def test_the_sign_inequality_has_its_known_constant():
    d = 1e6
    assert sign_bound([1, 3 * d, 3 * d**2, d**3], 0.01) / d**0.5 == pytest.approx(4.5, rel=1e-3)


@pytest.mark.parametrize("alpha", [2.5, 5, 9])
def test_the_evaluated_bound_lies_above_simulated_norms(alpha):
    noises = (sc.simulate((30,) * 3, weight=0, noise=sc.noise.Pareto(alpha), rng=seed).tensor for seed in range(5))
    assert np.median([sc.spectral_norm(E).lower for E in noises]) < pareto_bound(30, alpha, 3)
