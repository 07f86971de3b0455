"""`fit` against the Cramer-Rao bound, least squares and the truth, on other sizes than the notebook's."""

import numpy as np
import pytest
from scipy import integrate, stats

import spikecore as sc
from spikecore.reproduce import from_notebook
from spikecore.reproduce.datasets import tensorly_tensors, with_gross_errors
from spikecore.reproduce.diagnostics import explained, least_squares
from spikecore.reproduce.laws import law_named

cramer_rao = from_notebook("11_beyond_the_papers", "cramer_rao")

SHAPE = (60, 75, 90)
THRESHOLD = np.prod(SHAPE) ** 0.25


def draws(law, amplitude, count=5, **options):
    noise = law_named(law, SHAPE[0])
    return [sc.simulate(SHAPE, weight=amplitude * THRESHOLD, noise=noise, rng=seed, **options) for seed in range(count)]


def scaled_error(spikes, samples):
    squares = [
        (sample.spike.weight * sc.sin_angle(a, b)) ** 2 / (len(a) - 1)
        for spike, sample in zip(spikes, samples, strict=True)
        for a, b in zip(spike.factors, sample.spike.factors, strict=True)
    ]
    return np.sqrt(np.mean(squares))


def coverage(spikes, samples):
    inside = [
        np.abs(np.sign(a @ b) * a - b) <= 1.96 * error
        for spike, sample in zip(spikes, samples, strict=True)
        for a, b, error in zip(spike.factors, sample.spike.factors, spike.stderr, strict=True)
    ]
    return np.concatenate(inside).mean()


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("Logistic", stats.logistic()),
        ("Gumbel", stats.gumbel_r()),
        ("StudentT(3)", stats.t(3)),
        ("LogNormal(0.5)", stats.lognorm(0.5)),
    ],
)
def test_the_cramer_rao_constants_match_quadrature(name, law):
    def squared_score(level):
        x = law.ppf(level)
        return ((law.logpdf(x + 1e-6) - law.logpdf(x - 1e-6)) / 2e-6) ** 2

    information = integrate.quad(squared_score, 1e-10, 1 - 1e-10, limit=200, epsrel=1e-4)[0]
    assert cramer_rao(name) == pytest.approx((information * law.var()) ** -0.5, rel=1e-3)


@pytest.mark.parametrize("amplitude", [3, 300])
@pytest.mark.parametrize("law", ["Gaussian", "StudentT(2.5)", "Cauchy", "Gumbel"])
def test_efficient_with_honest_intervals(law, amplitude):
    samples = draws(law, amplitude, 8)
    spikes = [sc.fit(sample.tensor) for sample in samples]
    # 1,800 coordinates: the standard errors are 1.7% and 0.005.
    assert scaled_error(spikes, samples) < 1.1 * cramer_rao(law)
    assert 0.93 <= coverage(spikes, samples) <= 0.97
    assert max(abs(s.weight - amplitude * THRESHOLD) / s.weight_stderr for s in spikes) < 4


@pytest.mark.parametrize("law", ["Pareto(2.1)", "Mixture(0.1)"])
def test_ten_times_better_than_the_paper_on_its_laws(law):
    samples = draws(law, 3)
    spikes = [sc.fit(sample.tensor) for sample in samples]
    assert 10 * scaled_error(spikes, samples) < scaled_error([sc.robust_tensor_svd(s.tensor) for s in samples], samples)
    assert coverage(spikes, samples) >= 0.93


@pytest.mark.parametrize(("law", "amplitude"), [("StudentT(2.1)", 0.45), ("Pareto(2.1)", 0.15)])
def test_finds_signals_far_below_the_papers_threshold(law, amplitude):
    assert np.median([sc.sin_angle(sc.fit(s.tensor), s.spike) for s in draws(law, amplitude, 3)]) < 0.6


def test_missing_entries_cost_only_their_share():
    samples, hidden = draws("StudentT(3)", 4, 8), np.random.default_rng(0).random(SHAPE) < 0.3
    spikes = [sc.fit(np.where(hidden, np.nan, sample.tensor)) for sample in samples]
    assert scaled_error(spikes, samples) < 1.1 * cramer_rao("StudentT(3)") / np.sqrt(0.7)
    assert 0.93 <= coverage(spikes, samples) <= 0.97


def test_empty_and_zero_slices():
    X = draws("Gaussian", 5, 1)[0].tensor
    X[:, 5], X[3] = 0, np.nan
    spike, inner = sc.fit(X), sc.fit(np.delete(np.delete(X, 3, axis=0), 5, axis=1))
    assert (spike.factors[0][3], spike.stderr[0][3], spike.factors[1][5]) == (0, np.inf, 0)
    assert sc.sin_angle(spike.factors[2], inner.factors[2]) < 1e-6
    with pytest.raises(ValueError, match="every entry of X is missing"):
        sc.fit(np.full((3, 4), np.nan))


@pytest.mark.parametrize("offset", [0, 1, 1000])
def test_skewed_noise_does_not_pass_for_positive_signal(offset):
    samples = draws("LogNormal(1)", 3, factors=[offset + np.random.default_rng(size).random(size) for size in SHAPE])
    spikes = [sc.fit(sample.tensor) for sample in samples]
    assert scaled_error(spikes, samples) < scaled_error([sc.power_iteration(s.tensor) for s in samples], samples)
    assert np.median([spike.weight for spike in spikes]) == pytest.approx(3 * THRESHOLD, rel=0.03)


@pytest.mark.parametrize("amplitude", [3, 300])
def test_a_factor_on_one_coordinate(amplitude):
    factors = [np.random.default_rng(size).standard_normal(size) for size in SHAPE]
    samples = draws("StudentT(3)", amplitude, 8, factors=[factors[0], factors[1], np.eye(SHAPE[2])[4]])
    assert scaled_error([sc.fit(s.tensor) for s in samples], samples) < 1.1 * cramer_rao("StudentT(3)")


def test_noisy_slices_are_weighted_down():
    scales = np.where(np.arange(SHAPE[0]) % 2, 10, 1)[:, None, None]
    for sample in draws("Gaussian", 6, 3):
        signal = sample.spike.to_tensor()
        spike = sc.fit(signal + scales * (sample.tensor - signal))
        assert sample.spike.weight * sc.sin_angle(spike.factors[2], sample.spike.factors[2]) / 90**0.5 < 2.5
        assert np.median(spike.stderr[0][1::2]) / np.median(spike.stderr[0][::2]) == pytest.approx(10, rel=0.25)


@pytest.mark.parametrize(("dtype", "fill"), [("float32", 9.97e36), ("float64", 1e300), ("float64", -9999)])
def test_fill_values_left_in_the_data_do_no_harm(dtype, fill):
    (sample,) = draws("Gaussian", 4, 1, dtype=dtype)
    X = np.where(np.random.default_rng(0).random(SHAPE) < 0.01, fill, sample.tensor)
    assert sc.sin_angle(sc.fit(X), sc.fit(sample.tensor)) < 0.05


@pytest.mark.parametrize("law", ["Gaussian", "Cauchy", "LogNormal(1)", "Pareto(2.1)", "Mixture(0.1)"])
def test_pure_noise_is_not_detected(law):
    with pytest.warns(sc.NoSignalWarning):
        spikes = [
            sc.fit(sc.simulate((15, 20, 25), weight=0, noise=law_named(law, 20), rng=s).tensor) for s in range(20)
        ]
    assert sum(spike.detected for spike in spikes) <= 1
    assert all(np.isinf(spike.stderr[0]).all() for spike in spikes if not spike.detected)


def test_stopping_short_warns():
    with pytest.warns(sc.ConvergenceWarning):
        assert not sc.fit(tensorly_tensors()["IL-2 response"], max_iter=1).converged


def assert_as_good_as_least_squares_and_stable(X):
    spike = sc.fit(X)
    assert explained(X, spike) >= 0.9 * explained(X, least_squares(X))
    for damaged in (with_gross_errors(X, 0.01, rng=0), np.abs(with_gross_errors(X, 0.01, rng=1, size=100) - X) + X):
        assert sc.sin_angle(sc.fit(damaged), spike) < 0.05


@pytest.mark.parametrize("name", ["serology", "IL-2 response", "kinetic", "Indian Pines"])
def test_tensorlys_real_tensors(name):
    assert_as_good_as_least_squares_and_stable(tensorly_tensors()[name])


@pytest.mark.parametrize("name", ["claus.mat", "dorrit.mat"])
def test_fluorescence(name, data_file):
    assert_as_good_as_least_squares_and_stable(sc.load_tensor(data_file(name)))


@pytest.mark.parametrize("rate", [0.03, 0.3, 3])
def test_counts_with_many_zeros(rate):
    rng = np.random.default_rng(0)
    means = sum(np.einsum("i,j,k", *(rng.gamma(1, size=size) for size in (40, 50, 60))) for _ in range(2))
    assert_as_good_as_least_squares_and_stable(rng.poisson(rate * means) * (rng.random(means.shape) < 0.6))


def test_entry_weights_single_out_the_gross_errors():
    for clean in (draws("Gaussian", 5, 1)[0].tensor, tensorly_tensors()["IL-2 response"]):
        X = with_gross_errors(clean, 0.01, rng=0)
        weights, gross = sc.fit(X).entry_weights(X), np.abs(X - clean) > 0
        assert weights[gross].max() < 0.1
        assert np.nanmedian(weights[~gross]) > 0.99
        np.testing.assert_array_equal(np.isnan(weights), np.isnan(X))


@pytest.mark.parametrize("noise_level", [1e3, 1e5])
def test_one_ruined_slice_does_not_take_over_its_factor(noise_level):
    for seed, sample in enumerate(draws("Gaussian", 10, 3)):
        sample.tensor[7] += noise_level * np.random.default_rng(100 + seed).standard_normal(SHAPE[1:])
        spike, truth = sc.fit(sample.tensor), sample.spike
        assert spike.stderr[0][7] == np.inf
        assert sc.sin_angle(np.delete(spike.factors[0], 7), np.delete(truth.factors[0], 7)) < 0.05
        assert spike.weight == pytest.approx(truth.weight, rel=0.1)


@pytest.mark.parametrize("law", ["Gumbel", "LogNormal(0.7)"])
def test_uneven_skewed_noise_does_not_pass_for_positive_signal(law):
    rng = np.random.default_rng(0)
    scales = np.exp(rng.uniform(-0.7, 0.7, SHAPE[0]))[:, None, None]
    samples = draws(law, 10, 8, factors=[0.1 + rng.random(size) for size in SHAPE])
    tensors = [s.spike.to_tensor() + scales * (s.tensor - s.spike.to_tensor()) for s in samples]
    assert scaled_error(map(sc.fit, tensors), samples) < scaled_error(map(sc.power_iteration, tensors), samples)
