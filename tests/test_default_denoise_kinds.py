"""Kinds of input on which a robust denoiser can be silently wrong. Each is drawn under several seeds."""

import warnings

import numpy as np
import planted
import pytest
import tensorly as tl
from planted import error
from scipy import ndimage

import spikecore as sc
from spikecore.reproduce.datasets import with_gross_errors
from spikecore.reproduce.draws import quietly

pytestmark = pytest.mark.parametrize("seed", range(3))


def unwarned(Y):
    with warnings.catch_warnings(action="error"):
        return sc.denoise(Y)


def blocks(size, width, rng):
    orders = [rng.permutation(size) for _ in range(3)]
    return tl.cp_to_tensor((np.ones(3), [(order[:, None] // width == np.arange(3)) * 1.0 for order in orders]))


@pytest.mark.parametrize(("size", "width", "height"), [(30, 4, 100), (45, 3, 1e4)])
def test_small_tall_blocks_are_signal(seed, size, width, height):
    truth = height * blocks(size, width, np.random.default_rng(seed))
    out = unwarned(truth + planted.noise(truth.shape, seed))
    assert np.linalg.norm(out.tensor - truth) < 1.2 * np.sqrt(27 + 9 * size)


def test_blocks_are_kept_while_gross_errors_go(seed):
    truth = 100 * blocks(30, 5, np.random.default_rng(seed))
    assert error(unwarned(with_gross_errors(truth + planted.noise(truth.shape, seed), 0.03, seed)).tensor, truth) < 0.02


def test_the_busiest_fibre_of_counts_is_kept(seed):
    rng = np.random.default_rng(seed)
    truth = tl.cp_to_tensor((np.ones(2), [rng.random((size, 2)) for size in (20, 25, 40)])) * 5
    truth[3, 7] += 90 * rng.uniform(0.5, 1.5, 40)
    out = unwarned(Y := rng.poisson(truth))
    assert error(out.tensor[3, 7], truth[3, 7]) < 0.15
    assert error(out.tensor, truth) < 0.6 * error(Y, truth)


def test_subjects_who_miss_half_their_visits(seed):
    rng = np.random.default_rng(seed)
    truth = tl.cp_to_tensor((np.full(3, 10), [rng.random((size, 3)) for size in (30, 8, 40)]))
    missed = np.broadcast_to((rng.random((30, 8)).argsort(axis=1) < 4)[:, :, None], truth.shape)
    Y = np.where(missed, np.nan, truth + planted.noise(truth.shape, seed))
    means = np.broadcast_to(np.nanmean(Y, axis=0), Y.shape)
    assert error(unwarned(Y).tensor[missed], truth[missed]) < 0.5 * error(means[missed], truth[missed])


def test_a_narrow_matrix_is_not_filled_wildly(seed):
    rng = np.random.default_rng(seed)
    bumps = [np.exp(-(((np.linspace(0, 1, size) - rng.random()) / 0.25) ** 2)) for size in (172, 5)]
    truth = 10 * np.outer(*bumps)
    gaps = np.isnan(Y := planted.with_gaps(truth + planted.noise(truth.shape, seed), 0.3, seed))
    assert error(np.nan_to_num(unwarned(Y).tensor)[gaps], truth[gaps]) < 0.4


def test_equal_components_do_not_hide_each_other(seed):
    truth = planted.components((150, 18, 4), [np.sqrt(150 * 18 * 4)] * 4, seed)[0]
    out = unwarned(truth + planted.noise(truth.shape, seed))
    assert error(out.tensor, truth) < 0.16


@pytest.mark.parametrize(("shape", "weights"), [((3, 4, 4), [1000, 500]), ((3, 190, 4), [3e5, 1e5])])
def test_strong_signals_in_short_modes(seed, shape, weights):
    truth = planted.components(shape, weights, seed)[0]
    out = quietly(sc.denoise, Y := truth + planted.noise(shape, seed))
    assert error(out.tensor, truth) < error(Y, truth)


def test_sparse_factors_without_noise_are_completed(seed):
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal((12, 2)) * (rng.random((12, 2)).argsort(axis=0) < 5) for _ in range(3)]
    truth = tl.cp_to_tensor((np.ones(2), factors))
    assert error(quietly(sc.denoise, planted.with_gaps(truth, 0.1, seed)).tensor, truth) < 0.02


@pytest.mark.parametrize("factor", [100, 1000])
def test_one_slice_in_other_units(seed, factor):
    truth = planted.components((4, 30, 40), [150, 120, 90], seed)[0]
    units = np.array([1, factor, 1, 1])[:, None, None]
    Y = truth + planted.noise(truth.shape, seed)
    assert error(unwarned(Y * units).tensor / units, truth) < 1.2 * error(unwarned(Y).tensor, truth)


def test_booleans_keep_their_blocks(seed):
    rng = np.random.default_rng(seed)
    truth = blocks(25, 6, rng)
    out = unwarned((truth > 0) ^ (rng.random(truth.shape) < 0.03))
    assert np.array_equal(out.tensor > 0.5, truth > 0)


def test_sparse_counts_get_their_rank(seed):
    rng = np.random.default_rng(seed)
    truth = tl.cp_to_tensor((np.ones(4), [rng.exponential(size=(size, 4)) for size in (30, 35, 40)]))
    out = unwarned(Y := rng.poisson(truth := truth * 0.3 / truth.mean()))
    assert max(out.rank) <= 5
    assert error(out.tensor, truth) < 0.25 * error(Y, truth)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda A, E: A + ndimage.gaussian_filter1d(E, 2.5, axis=1),
        lambda A, E: A + 5 * ndimage.gaussian_filter(E, 1.5),
        lambda A, E: ndimage.zoom(A + E, (1, 1, 3), order=1),
        lambda A, E: ndimage.zoom(A + E, 2, order=1),
    ],
    ids=["smooth along one mode", "along all", "interpolated along one", "interpolated along all"],
)
def test_smooth_noise_is_removed_or_said_to_be_left(seed, spoil):
    signal = planted.components((20, 24, 22), [120, 90], seed)[0]
    Y, truth = spoil(signal, planted.noise(signal.shape, seed)), spoil(signal, np.zeros(signal.shape))
    with warnings.catch_warnings(record=True, action="always") as caught:
        out = sc.denoise(Y)
    told = any("nearly nothing was removed" in str(one.message) for one in caught)
    assert told != (error(out.tensor, truth) < 0.5 * error(Y, truth))


def test_a_tenth_of_fill_values(seed):
    truth = planted.components((28, 32, 36), [110, 85, 60], seed)[0]
    Y = planted.with_gaps(truth + planted.noise(truth.shape, seed), 0.1, seed)
    assert error(unwarned(np.nan_to_num(Y, nan=-9999)).tensor, truth) < 1.05 * error(unwarned(Y).tensor, truth)


def test_smooth_loadings_are_found_better_than_shuffled_ones(seed):
    waves = [np.cos(np.linspace(0, 3, size)[:, None] * [1, 2] + seed) for size in (40, 50, 60)]
    truth = tl.cp_to_tensor((np.ones(2), waves))
    Y, order = (
        truth + planted.noise(truth.shape, seed),
        np.ix_(*map(np.random.default_rng(seed).permutation, truth.shape)),
    )
    assert error(unwarned(Y).tensor, truth) < 0.8 * error(unwarned(Y[order]).tensor, truth[order])


@pytest.mark.parametrize("shape", [(4, 3, 3000), (2000, 6)])
def test_a_long_mode_does_not_take_the_noise_for_loadings(seed, shape):
    truth = planted.tucker(shape, [2] * len(shape), 800, seed)
    out = sc.denoise(truth + planted.noise(shape, seed))
    assert out.rank == (2,) * len(shape)
    assert out.sigma == pytest.approx(1, rel=0.05)
