"""The implicit truncated mean of long modes, against dense eigendecompositions."""

import literal
import numpy as np
import pytest

import spikecore as sc
from spikecore.papers import catoni, lepski
from spikecore.papers.implicit import ImplicitMeans, _partial_fractions, products_pay
from spikecore.papers.robust import Partition

NOISES = [sc.noise.Gaussian(), sc.noise.Pareto(2.1)]
# In float32, a rounding unit over a relative gap of 1e-3 between the top eigenvalues of noise.
PRECISIONS = [(np.float64, 1e-7), (np.float32, 1e-4)]


def spiked(shape, strength, noise):
    return sc.simulate(shape, weight=strength * np.prod(shape) ** 0.25, noise=noise, rng=0).tensor


def grouped(strength, noise):
    X = spiked((90, 4, 50), strength, noise)
    sums = np.einsum("igk,jgk->gij", X, X) * (1 - np.eye(90))
    return sums, lepski.Scales(90, 4, X.size, 1.0), np.linalg.norm(X)


def dense_mean(sums, theta):
    values, vectors = np.linalg.eigh(sums)
    return np.einsum("gik,gk,gjk->ij", vectors, np.arcsinh(theta * values), vectors) / (theta * len(sums))


def top(matrix):
    return np.linalg.eigh(matrix)[1][:, -1]


@pytest.mark.parametrize(("dtype", "sine"), PRECISIONS)
@pytest.mark.parametrize("noise", NOISES, ids=str)
@pytest.mark.parametrize("strength", [0, 1, 3, 30])
class TestImplicitMean:
    @pytest.mark.parametrize("theta", [1e-7, 1e-4, 1e-3, 0.05, 1])
    def test_top_vector(self, strength, noise, dtype, sine, theta):
        sums, *_ = grouped(strength, noise)
        sums[0] = 0  # An empty group has a short series, whatever the others have.
        assert sc.sin_angle(catoni.truncated_vector(sums, theta, dtype, True), top(dense_mean(sums, theta))) < sine

    def test_lepskis_rule(self, strength, noise, dtype, sine):
        sums, scales, ceiling = grouped(strength, noise)
        means = {level: dense_mean(sums, scales.theta(level)) for level in scales.levels(ceiling)}
        expected = next(
            mean
            for low, mean in means.items()
            if all(np.linalg.norm(mean - means[high], 2) <= scales.deviation(high) for high in means if high > low)
        )
        assert sc.sin_angle(lepski.lepski_vector(sums, scales, ceiling, dtype, True), top(expected)) < sine


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("noise", NOISES, ids=str)
@pytest.mark.parametrize("strength", [0, 1, 30])
def test_close_comparisons_are_decided_rightly(strength, noise, sign):
    sums = sign * grouped(strength, noise)[0]
    means = ImplicitMeans(sums, np.float64)
    for thetas in [(0.05, 0.01), (0.01, 1e-4)]:
        gap = np.linalg.norm(dense_mean(sums, thetas[0]) - dense_mean(sums, thetas[1]), 2)
        assert not means.within(*thetas, gap * (1 - 1e-7))
        assert means.within(*thetas, gap * (1 + 1e-7))


@pytest.mark.parametrize("radius", [1e-9, 1, 1.3, 10, 1e6])
def test_partial_fractions_give_asinh(radius):
    poles, weights = _partial_fractions(1.0, radius, 1e-10)
    x = np.geomspace(radius * 1e-9, radius, 500)[:, None]
    np.testing.assert_allclose(x / (1 + (x / poles) ** 2) @ weights, np.arcsinh(x[:, 0]), rtol=2e-10)


@pytest.mark.parametrize("tuning", [{}, {"weight_guess": 60}, {"theta": 1e-6}, {"theta": 1e30}], ids=str)
@pytest.mark.parametrize(("strength", "implicit"), [(0, False), (1, False), (4, True)])
def test_a_long_mode_matches_the_transcription(strength, implicit, tuning):
    X = spiked((400, 20, 25), strength, NOISES[0])
    fibres = X.reshape(400, -1)
    assert products_pay(fibres @ fibres.T, 500) == implicit
    expected = literal.robust_factor(X, 0, Partition.draw(X.shape, 2, 0).labels(0), 2, **tuning)
    assert sc.sin_angle(sc.robust_hosvd(X, groups=2, **tuning).factors[0], expected) < 1e-7


@pytest.mark.parametrize("unit", [1e-15, 1e-9, 1e-6, 1e6, 1e9, 1e15])
def test_a_long_mode_in_float32_has_no_preferred_unit(unit):
    X = spiked((400, 20, 25), 4, NOISES[1])
    scaled, plain = (sc.robust_hosvd(each, groups=2) for each in (np.float32(unit * X), X))
    assert sc.sin_angle(scaled, plain) < 1e-5
