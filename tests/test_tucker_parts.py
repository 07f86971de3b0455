"""The parts of the default `denoise`, each against an independent calculation."""

import numpy as np
import planted
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikecore.core.modes import slice_sums
from spikecore.fitting.data.observed import observe
from spikecore.fitting.tucker.cooling import widened
from spikecore.fitting.tucker.noise import Target
from spikecore.fitting.tucker.patterns import largest_lined_up, resemblance, spectral_peak
from spikecore.fitting.tucker.posterior import Posterior


def posterior(Y, rank=8, sweeps=40):
    found = Posterior(Y, widened([np.zeros((size, 0)) for size in Y.shape], Y, [rank] * Y.ndim), 1.0)
    for _ in range(sweeps):
        found.sweep(Y, 1.0)
    found.prune()
    return found


@given(shape=st.lists(st.integers(1, 5), min_size=2, max_size=4), mode=st.integers(0, 3))
def test_slice_sums(shape, mode):
    X, mode = np.random.default_rng(0).standard_normal(shape), mode % len(shape)
    np.testing.assert_allclose(slice_sums(X, mode), np.moveaxis(X, mode, 0).reshape(shape[mode], -1).sum(axis=1))


@pytest.mark.parametrize("weight", [25, 40, 200])
def test_a_matrix_is_shrunk_as_random_matrix_theory_says(weight):
    """The best shrinker for a square matrix takes a singular value y to the root of y**2 - 4 n."""
    Y = planted.components((100, 100), [weight], 0)[0] + planted.noise((100, 100), 0)
    best = np.sqrt(np.linalg.norm(Y, 2) ** 2 - 400)
    assert np.linalg.norm(posterior(Y).mean()) == pytest.approx(best, rel=0.03)


def test_a_strong_signal_has_as_many_parameters_as_its_model():
    found = posterior(planted.tucker((30, 40, 50), (2, 3, 4), 2000, 0) + planted.noise((30, 40, 50), 0))
    assert found.core.shape == (2, 3, 4)
    assert found.parameters() == pytest.approx(2 * 3 * 4 + 2 * 30 + 3 * 40 + 4 * 50, rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_noise_has_too_little_evidence(seed):
    assert posterior(planted.noise((20, 20, 20), seed)).empty


def test_the_chance_of_a_pair_is_that_of_a_count():
    Y = planted.with_gaps(planted.noise((4, 5, 6), 0), 0.4)
    where = np.argwhere(~np.isnan(Y))
    apart = (where[:, None] != where).sum(axis=2)
    assert Target(observe(Y, None, np.random.default_rng(0))).chance == pytest.approx(np.mean(apart[apart > 0] == 1))


@pytest.mark.parametrize("seed", range(5))
def test_a_block_lines_up_and_heavy_tails_do_not(seed):
    sizes, chance = np.abs(planted.noise((30, 30, 30), seed, "Cauchy")), 87 / 26999
    assert largest_lined_up(sizes, 10, chance) == 0
    sizes[:4, :4, :4] = 700
    assert 700 <= largest_lined_up(sizes, 10, chance) < 2800


def test_the_peak_of_correlated_noise_is_its_spectrums_and_a_smooth_signal_has_none():
    noise = planted.autoregressive((30, 60, 40), 0, 0.5, 1)
    assert spectral_peak(noise) == pytest.approx((1 + 0.5) / (1 - 0.5), rel=0.1)
    assert resemblance(planted.noise((30, 60, 40), 0), 1) == pytest.approx(1, abs=0.1)
    assert spectral_peak(noise[:1, :, :1] * planted.noise((30, 1, 1), 1) * planted.noise((1, 1, 40), 2)) == 1
