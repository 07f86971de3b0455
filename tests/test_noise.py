"""The laws against SciPy's distribution functions, and `simulate`."""

import numpy as np
import pytest
from scipy import stats

import spikecore as sc
from spikecore.noise import Gumbel, Logistic, _fill_uniform

LEVEL = 1e-5


def pareto_cdf(nu):
    magnitude = stats.pareto(nu, scale=np.sqrt((nu - 2) / nu))
    return lambda x: np.where(x < 0, magnitude.sf(-x) / 2, 1 - magnitude.sf(x) / 2)


def standardised(law):
    return lambda x: law.cdf(law.mean() + law.std() * x)


LAWS = [
    (sc.noise.Gaussian(), stats.norm.cdf),
    (sc.noise.Pareto(2.1), pareto_cdf(2.1)),
    (sc.noise.Pareto(5), pareto_cdf(5)),
    (sc.noise.StudentT(2.1), standardised(stats.t(2.1))),
    (sc.noise.StudentT(30), standardised(stats.t(30))),
    (sc.noise.LogNormal(1), standardised(stats.lognorm(1))),
    (sc.noise.Cauchy(), stats.cauchy.cdf),
    (Logistic(), standardised(stats.logistic())),
    (Gumbel(), standardised(stats.gumbel_r())),
]


def draw(law, dtype, size=4_000_000):
    tensor = sc.simulate((size // 1000, 1000), weight=0, noise=law, rng=0, dtype=dtype).tensor
    assert tensor.dtype == dtype
    return tensor.ravel().astype(float)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("law", "cdf"), LAWS, ids=[repr(law) for law, _ in LAWS])
def test_body_and_far_tails_follow_the_distribution_function(law, cdf, dtype):
    values = np.sort(draw(law, dtype))
    n = len(values)
    ranks = np.array([1, 10, 100, 10**3, 10**4, 10**5, n // 3])
    ranks = np.concatenate([ranks, n + 1 - ranks])
    # The distribution function at the k-th order statistic has a beta law.
    position = stats.beta(ranks, n + 1 - ranks).cdf(cdf(values[ranks - 1]))
    assert np.minimum(position, 1 - position).min() > LEVEL
    assert stats.kstest(draw(law, dtype, 200_000), cdf).pvalue > LEVEL


def test_the_pareto_check_rejects_numpys_lomax():
    lomax = np.random.default_rng(0).pareto(2.1, 10_000) * np.sqrt(0.1 / 2.1) * np.resize([1, -1], 10_000)
    assert stats.kstest(lomax, pareto_cdf(2.1)).pvalue < LEVEL


def test_float32_uniforms_resolve_the_tail_beyond_31_bits():
    class ZeroBits:
        random = np.random.default_rng(0).random

        def integers(self, low, high, size, dtype):
            return np.zeros(size, dtype)

    out = np.empty(10_001, np.float32)
    _fill_uniform(out, ZeroBits())
    assert stats.kstest(out * 2.0**31, "uniform").pvalue > LEVEL


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mixture_has_its_four_atoms(dtype):
    atoms, counts = np.unique(draw(sc.noise.Mixture(0.1, 400), dtype), return_counts=True)
    large, chance = np.sqrt(399.9 / 0.1), 0.1 / 400
    np.testing.assert_allclose(atoms, [-large, -1 / large, 1 / large, large], rtol=1e-6)
    assert stats.chisquare(counts, counts.sum() * np.array([chance, 1 - chance, 1 - chance, chance]) / 2).pvalue > LEVEL


@pytest.mark.parametrize("shape", [(3, 5), (7, 300, 301), (2, 70_001), (3, 4, 5, 6)])
def test_simulate_adds_its_spike_to_the_same_noise(shape):
    quiet, loud = (sc.simulate(shape, weight=weight, noise=sc.noise.Pareto(3), rng=3) for weight in (0, 50))
    np.testing.assert_allclose(loud.tensor - quiet.tensor, loud.spike.to_tensor(), atol=1e-12)
    assert np.linalg.norm(loud.spike.to_tensor()) == pytest.approx(50)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sc.simulate((10**5,) * 3, weight=1), r"7,450,580\.6 GiB"),
        (lambda: sc.simulate((5,), weight=1), "shape"),
        (lambda: sc.simulate((5, 0), weight=1), "shape"),
        (lambda: sc.simulate((5, 5), weight=-1), "weight"),
        (lambda: sc.simulate((5, 5), weight=1, dtype=int), "dtype"),
        (lambda: sc.simulate((5, 5), weight=1, noise="pareto"), "noise"),
        (lambda: sc.noise.Pareto(2), "nu"),
        (lambda: sc.noise.StudentT(np.nan), "nu"),
        (lambda: sc.noise.Mixture(5, 5), "nu < d"),
        (lambda: sc.noise.LogNormal(0), "sigma"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
