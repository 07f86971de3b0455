"""Predictions against simulation, and against formulas that they do not use."""

import math

import numpy as np
import planted
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import spikecore as sc
from spikecore.predictions import METHODS
from spikecore.predictions.landscape import bulk_norm
from spikecore.predictions.spectra import secular
from spikecore.predictions.tails import Noise
from spikecore.reproduce import from_notebook
from spikecore.reproduce.draws import quietly

GAUSSIAN = sc.noise.Gaussian()


class Own(sc.noise.Law):
    def __repr__(self):
        return "Own()"

    def __init__(self, law):
        self.law = law

    def fill(self, out, rng):
        out[...] = self.law.rvs(out.size, random_state=rng)


def simulated(shape, weight, noise, method, count, **options):
    """The first mode's overlaps."""
    samples = (sc.simulate(shape, weight=weight, noise=noise, rng=seed) for seed in range(count))
    if method == "tensor_svd":
        search = from_notebook("15_predictions", "highest_summit")
        return np.array([abs(search(s.tensor, s.spike.factors)[0] @ s.spike.factors[0]) for s in samples])
    estimator = getattr(sc, method)
    return np.array([abs(quietly(estimator, s.tensor, **options).factors[0] @ s.spike.factors[0]) for s in samples])


@given(st.integers(0, 10**6), st.floats(1e-3, 1e3))
def test_the_secular_equation_gives_the_top_eigenpair(seed, strength):
    rng = np.random.default_rng(seed)
    depths, u = np.append(0, rng.lognormal(0, 2, 7)), (u := rng.standard_normal(8)) / np.linalg.norm(u)
    values, vectors = np.linalg.eigh(strength * np.outer(u, u) - np.diag(depths))
    root, squares = secular(depths[None], u[None] ** 2, np.array([strength]))
    assert root[0] == pytest.approx(values[-1], rel=1e-3)
    np.testing.assert_allclose(squares[0], vectors[:, -1] ** 2, atol=1e-3)


@pytest.mark.parametrize("shape", [(3000, 3000), (2000, 10**6), (10**5, 900), (20_000,) * 3, (10**6,) * 5])
def test_hosvd_in_large_gaussian_tensors_follows_the_spiked_matrix_formula(shape):
    weight = 1.3 * math.prod(shape) ** 0.25
    expected = math.sqrt(1 - sc.bounds.unfolding_sine(shape[0], math.prod(shape[1:]), weight) ** 2)
    assert np.median(sc.predict(shape, weight, GAUSSIAN, "hosvd", draws=200).overlaps[:, 0]) == pytest.approx(
        expected, abs=0.01
    )


def test_hosvd_in_huge_heavy_tailed_tensors_must_outweigh_the_largest_entry():
    weight = sc.critical_weight((20_000,) * 3, sc.noise.Pareto(2.5), "hosvd", 0.8)
    assert sc.bounds.largest_entry_cdf(weight, 2.5, 20_000**3) == pytest.approx(0.8, abs=0.02)


def test_least_squares_in_a_huge_cube_has_the_known_overlap_and_threshold():
    d = 10**6
    found = sc.predict((d,) * 3, 2.5 * d**0.5, GAUSSIAN, "tensor_svd", draws=50).overlaps
    np.testing.assert_allclose(found**2, (1 + math.sqrt(1 - 4 / 2.5**2)) / 2, atol=0.01)
    assert sc.critical_weight((d,) * 3, GAUSSIAN, "tensor_svd", draws=50) / d**0.5 == pytest.approx(2.09, abs=0.02)
    assert bulk_norm([100, 900]) == pytest.approx(40)


@pytest.mark.parametrize(
    ("method", "shape", "noise", "options"),
    [
        ("hosvd", (24, 30, 12), sc.noise.StudentT(3), {}),
        ("hosvd", (150, 5, 6), Own(stats.laplace()), {}),
        ("hosvd", (20, 20, 20), sc.noise.Mixture(0.2, 20), {}),
        ("power_iteration", (20, 24, 16), sc.noise.Logistic(), {}),
        ("power_iteration", (20, 24, 16), sc.noise.Pareto(2.5), {}),
        ("tensor_svd", (14, 9, 10, 8), GAUSSIAN, {}),
        ("tensor_svd", (20, 20, 20), sc.noise.Mixture(0.2, 20), {}),
        ("robust_hosvd", (40, 30, 30), sc.noise.Mixture(0.1, 30), {"theta": 0.2, "groups": 6}),
        ("robust_hosvd", (40, 50, 50), sc.noise.StudentT(2.1), {"theta": 1e-12, "groups": 1}),
        ("robust_tensor_svd", (30, 20, 24), sc.noise.LogNormal(1), {}),
        ("fit", (24, 20, 28), sc.noise.Cauchy(), {}),
        ("fit", (30, 30, 30), sc.noise.LogNormal(0.45), {}),
    ],
    ids=str,
)
def test_the_critical_weight_lies_between_failure_and_success(method, shape, noise, options):
    weight = sc.critical_weight(shape, noise, method, draws=500, **options)
    below, above = (np.mean(simulated(shape, weight * f, noise, method, 40, **options) > 0.5) for f in (0.75, 1.33))
    assert below < 0.5 < above


@pytest.mark.parametrize("method", METHODS)
def test_a_strong_signals_sine_is_predicted(method):
    shape, noise = (30, 20, 40), sc.noise.StudentT(5)
    predicted = np.median(sc.predict(shape, 25, noise, method, draws=300).overlaps[:, 0])
    measured = np.median(simulated(shape, 25, noise, method, 20))
    assert math.sqrt(1 - predicted**2) == pytest.approx(math.sqrt(1 - measured**2), rel=0.2)


@settings(max_examples=12)
@given(st.lists(st.integers(2, 10**4), min_size=2, max_size=5), st.sampled_from(METHODS))
def test_overlaps_are_cosines_that_rise_with_the_weight(shape, method):
    noise = sc.noise.StudentT(3)
    weak, strong = (sc.predict([*shape, 1], weight, noise, method, draws=60).overlaps for weight in (0, 1e300))
    assert weak.shape == (60, len(shape) + 1)
    assert np.all((weak >= 0) & (weak <= 1))
    assert np.median(strong[:, 0]) > max(0.8, np.median(weak[:, 0]) - 0.05)


@pytest.mark.parametrize("method", ["hosvd", "robust_tensor_svd", "fit"])
def test_residuals_in_any_unit_stand_for_their_law(method):
    shape, residuals = (30, 40, 50), np.random.default_rng(1).standard_t(3, (100, 100, 100)) / math.sqrt(3)
    residuals[0] = np.nan
    expected = sc.critical_weight(shape, sc.noise.StudentT(3), method, draws=400)
    for unit in (1e-150, 1e150):
        assert sc.critical_weight(shape, unit * residuals, method, draws=400) / unit == pytest.approx(
            expected, rel=0.15
        )


def test_a_short_sample_has_its_tail_extended_but_keeps_its_gross_errors():
    rng, shape = np.random.default_rng(2), (200, 200, 200)
    short = rng.standard_t(2.5, 20_000)
    assert sc.critical_weight(shape, short, "hosvd") > 3 * abs(short).max()
    spoilt = np.append(rng.standard_t(5, 100_000), [3000, -3000] * 3)
    assert sc.critical_weight((50, 50, 40), spoilt, "hosvd") > 2500


@pytest.mark.parametrize(
    "law", [GAUSSIAN, sc.noise.Pareto(3), sc.noise.StudentT(4), sc.noise.Cauchy(), sc.noise.LogNormal(0.6)], ids=str
)
def test_each_laws_table_matches_its_draws(law):
    noise, chances = Noise.of(law, 1e9, np.random.default_rng(0)), np.array([0.5, 0.1, 0.01])
    drawn = np.quantile(abs(sc.simulate((500, 1000), weight=0, noise=law, rng=1).tensor), 1 - chances)
    np.testing.assert_allclose(np.sqrt(noise.squares.passed_with(chances)) * noise.unit, drawn, rtol=0.05)


@pytest.mark.parametrize(
    ("law", "index"),
    [(stats.cauchy(), 1), (stats.t(3, loc=50), 3), (stats.pareto(2), 2), (stats.norm(), math.inf),
     (stats.laplace(), math.inf),
     (stats.poisson(3), math.inf)],
)  # fmt: skip
def test_the_tail_index(law, index):
    assert sc.tail_index(law.rvs(300_000, random_state=0)) == pytest.approx(index, rel=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (9,)}, "at least 2 mode sizes"),
        ({"shape": (9, 1, 1)}, "two modes of size 2"),
        ({"shape": (9, 2.5)}, "must be an integer"),
        ({"shape": (10**13, 2)}, "limits"),
        ({"weight": -1}, "at least 0"),
        ({"weight": math.nan}, "finite"),
        ({"method": "svd"}, "must be one of 'hosvd'"),
        ({"theta": 1}, "options of the robust methods"),
        ({"noise": "Gaussian"}, "must be a law"),
        ({"noise": sc.noise.Gaussian}, "must be a law"),
        ({"noise": 3.0}, "too few"),
        ({"noise": np.ones(2000)}, "all equal"),
        ({"noise": np.append(np.arange(2000.0), np.inf)}, "infinite"),
        ({"noise": Own(stats.expon())}, "has a mean"),
        ({"noise": sc.noise.Cauchy(), "method": "robust_tensor_svd"}, "variance"),
        ({"noise": sc.noise.Mixture(1, 9), "method": "fit"}, "discrete"),
        ({"noise": sc.noise.Pareto(3), "method": "fit"}, "has an edge"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sc.predict(**{"shape": (9, 9, 9), "weight": 1, "noise": GAUSSIAN, "method": "hosvd"} | change)


@pytest.mark.parametrize(
    ("size", "chance", "message"), [(9, 1, "between 0 and 1"), (9, 0.999, "draws of at least"), (2, 0.5, "a guess")]
)
def test_a_chance_that_has_no_weight_is_refused(size, chance, message):
    with pytest.raises(ValueError, match=message):
        sc.critical_weight((size, 9, 9), GAUSSIAN, "hosvd", chance)


def test_too_few_residuals_are_refused():
    with pytest.raises(ValueError, match="999 residuals are too few"):
        sc.tail_index(np.ma.masked_greater(np.arange(5000.0), 998))


@pytest.mark.parametrize("mode", range(3))
def test_dependent_residuals_are_refused(mode):
    shape = (20, 22, 24)
    with pytest.raises(ValueError, match="not independent"):
        sc.critical_weight(shape, dependent := planted.autoregressive(shape, 0, 0.5, mode), "hosvd")
    heavy = planted.with_gaps(planted.noise(shape, mode, "StudentT(2.5)"), 0.2)
    assert sc.critical_weight(shape, dependent.ravel(), "hosvd") < sc.critical_weight(shape, heavy, "hosvd")
