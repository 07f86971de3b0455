"""Each estimator against its literal transcription, the SVD, TensorLy and pyttb."""

import literal
import numpy as np
import pytest
import pyttb
import tensorly
from hypothesis import given
from hypothesis import strategies as st
from tensorly.decomposition import parafac, tucker

import spikecore as sc
from spikecore.papers import catoni
from spikecore.papers.robust import Partition

SHAPES = [(9, 14), (8, 11, 13), (6, 5, 7, 8), (4, 5, 3, 4, 6), (70, 3, 4)]
TUNINGS = [{"theta": 0.2}, {"theta": 1e-4}, {"weight_guess": 3000, "sigma": 1}, {"weight_guess": 30}, {"sigma": 1}, {}]


def spiked(shape, seed=0):
    return sc.simulate(shape, weight=4 * np.prod(shape) ** 0.25, noise=sc.noise.StudentT(3), rng=seed).tensor


def assert_factors(spike, X, expected, tolerance=1e-7):
    assert max(map(sc.sin_angle, spike.factors, expected)) < tolerance
    assert spike.weight == pytest.approx(abs(np.sum(X * literal.outer([literal.unit(v) for v in expected]))), rel=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
class TestAgainstTranscription:
    def test_hosvd(self, shape):
        X = spiked(shape)
        assert_factors(sc.hosvd(X), X, literal.hosvd(X))

    def test_unfoldings(self, shape):
        X = spiked(shape)
        assert_factors(sc.square_unfolding(X), X, literal.unfold_and_split(X, recursive=False))
        assert_factors(sc.recursive_unfolding(X), X, literal.unfold_and_split(X, recursive=True))

    @pytest.mark.parametrize("steps", [1, 3])
    def test_power_steps(self, shape, steps):
        X, rng = spiked(shape), np.random.default_rng(1)
        start = [rng.standard_normal(size) for size in shape]
        with pytest.warns(sc.ConvergenceWarning):
            spike = sc.power_iteration(X, init=start, max_iter=steps)
        assert (spike.converged, spike.n_iter) == (False, steps)
        assert_factors(spike, X, literal.power_steps(X, start, steps))

    def test_limits(self, shape):
        X = spiked(shape)
        assert_factors(sc.power_iteration(X), X, literal.power_steps(X, literal.hosvd(X), 200))
        assert_factors(sc.tensor_svd(X), X, literal.alternating_least_squares(X, literal.hosvd(X), 200))

    @pytest.mark.parametrize("tuning", TUNINGS, ids=str)
    def test_robust(self, shape, tuning):
        X, partition = spiked(shape), Partition.draw(shape, 3, 5)
        labels = [partition.labels(mode) for mode in range(X.ndim)]
        expected = [literal.robust_factor(X, mode, labels[mode], 3, **tuning) for mode in range(X.ndim)]
        assert_factors(sc.robust_hosvd(X, groups=3, rng=5, **tuning), X, expected)
        expected = literal.robust_tensor_svd(X, partition.side, labels, 3, **tuning)
        assert_factors(sc.robust_tensor_svd(X, groups=3, rng=5, **tuning), X, expected)


@pytest.mark.parametrize("estimator", [sc.hosvd, sc.power_iteration, sc.tensor_svd, sc.square_unfolding])
@pytest.mark.parametrize("shape", [(12, 30), (900, 850)])
def test_order_two_is_the_svd(estimator, shape):
    X = spiked(shape)
    left, _, right = np.linalg.svd(X, full_matrices=False)
    assert_factors(estimator(X), X, [left[:, 0], right[0]])


def test_tied_singular_values_give_a_matching_pair():
    assert sc.hosvd(np.eye(5)[[1, 2, 3, 4, 0]]).weight == pytest.approx(1)


@pytest.mark.parametrize("shape", SHAPES[1:3])
def test_least_squares_matches_tensorly_and_pyttb(shape):
    X = spiked(shape)
    theirs = tensorly.cp_to_tensor(parafac(X, 1, tol=1e-14, n_iter_max=500))
    sandia = pyttb.cp_als(pyttb.tensor(X), 1, init="nvecs", stoptol=1e-14, printitn=0)[0].full().data
    for estimator in (sc.power_iteration, sc.tensor_svd):
        np.testing.assert_allclose(estimator(X).to_tensor(), theirs, atol=1e-5)
        np.testing.assert_allclose(estimator(X).to_tensor(), sandia, atol=1e-5)
    ones = [1] * X.ndim
    plain = pyttb.hosvd(pyttb.tensor(X), tol=0, verbosity=0, sequential=False, ranks=ones)
    assert_factors(sc.hosvd(X), X, [matrix[:, 0] for matrix in plain.factor_matrices])
    assert_factors(sc.hosvd(X), X, [matrix[:, 0] for matrix in tucker(X, ones, n_iter_max=0).factors])


def test_to_cp_is_what_tensorly_and_pyttb_take():
    spike = sc.hosvd(spiked((4, 5, 6)))
    weights, matrices = spike.to_cp()
    np.testing.assert_allclose(tensorly.cp_to_tensor((weights, matrices)), spike.to_tensor())
    np.testing.assert_allclose(pyttb.ktensor(matrices, weights).full().data, spike.to_tensor())


def test_tensor_svd_finds_an_outlier_that_hosvd_misses():
    X = np.zeros((12, 12, 12))
    X[0, 1:11, 1:11] = np.eye(10)
    X[1:11, 0, 1:11] = np.eye(10)
    X[11, 11, 11] = 3
    assert sc.hosvd(X).weight < 2
    assert sc.tensor_svd(X, starts=0).weight == pytest.approx(3)


@given(st.integers(0, 10**6))
def test_tensor_svd_matches_a_grid_search(seed):
    X = np.random.default_rng(seed).standard_normal((2, 4, 3))
    angles = np.linspace(0, np.pi, 2000)
    slices = np.tensordot(np.stack([np.cos(angles), np.sin(angles)], axis=1), X, 1)
    assert sc.tensor_svd(X).weight == pytest.approx(np.linalg.norm(slices, 2, axis=(1, 2)).max(), rel=1e-4)


@given(st.floats(-1e6, 1e6))
def test_psi_lies_between_catonis_envelopes(x):
    value = catoni.truncated_mean(np.array([[[x]]]), 1.0)[0, 0]
    assert -np.log1p(-x + x * x / 2) - 1e-15 <= value <= np.log1p(x + x * x / 2) + 1e-15


def test_pareto_noise_defeats_hosvd_but_not_the_robust_method():
    plain = []
    for seed in range(7):
        sample = sc.simulate((200,) * 3, weight=3 * 200**0.75, noise=sc.noise.Pareto(2.1), rng=seed, dtype="float32")
        truth = sample.spike.factors[0]
        plain.append(abs(sc.hosvd(sample.tensor).factors[0] @ truth))
        assert abs(sc.robust_tensor_svd(sample.tensor).factors[0] @ truth) > 0.98
    assert np.median(plain) < 0.3


@pytest.mark.parametrize("amplitude", [3, 30, 300])
def test_joining_the_halves_keeps_the_rate_in_every_mode(amplitude):
    d = 100
    for seed in range(3):
        sample = sc.simulate((d,) * 3, weight=amplitude * d**0.75, noise=sc.noise.StudentT(3), rng=seed)
        assert sample.spike.weight * sc.sin_angle(sc.robust_tensor_svd(sample.tensor), sample.spike) / d**0.5 < 3


@pytest.mark.parametrize("estimator", [sc.robust_hosvd, sc.robust_tensor_svd])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta": 1, "weight_guess": 1}, "not both"),
        ({"theta": 0}, "theta"),
        ({"sigma": -1}, "sigma"),
        ({"groups": 0}, "groups"),
        ({"groups": 2.5}, "groups"),
        ({"groups": 10**7}, "groups"),
        ({"weight_guess": np.nan}, "weight_guess"),
        ({"rng": "seven"}, "rng"),
    ],
)
def test_bad_robust_options_are_named(estimator, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator(spiked((5, 6, 7)), **options)


def test_init_is_checked_and_left_as_it_was():
    X, init = spiked((5, 6, 7)), [np.full(size, 2.0) for size in (5, 6, 7)]
    sc.power_iteration(X, init=init)
    assert all((vector == 2).all() for vector in init)
    for bad in (init[:2], [np.zeros(5), *init[1:]], "svd"):
        with pytest.raises((ValueError, TypeError), match="init"):
            sc.power_iteration(X, init=bad)


@pytest.mark.parametrize("threads", ["1", "2", "3"])
@pytest.mark.parametrize("order", "CF")
def test_a_large_sweep_is_the_same_on_any_number_of_threads(threads, order, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    X = np.asarray(spiked((150, 170, 190)), order=order)
    start = [np.ones(size) for size in X.shape]
    with pytest.warns(sc.ConvergenceWarning):
        assert_factors(sc.power_iteration(X, init=start, max_iter=1), X, literal.power_steps(X, start, 1))
    assert sc.sin_angle(sc.power_iteration(X), sc.tensor_svd(X)) < 1e-6
