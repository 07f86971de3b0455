"""Inputs on which a rank-one fit could be wrong without saying so."""

import numpy as np
import planted
import pytest

import spikecore as sc
from spikecore.fitting.inference import uncertainty
from spikecore.reproduce.draws import quietly

INDEX = np.arange(36)
CUBE = (36, 36, 36)


def covered(spike, truth):
    """The share of each factor's entries inside their 95% intervals, and whether the weight is inside its own."""
    triples = zip(spike.factors, truth.factors, spike.stderr, strict=True)
    shares = [np.mean(np.abs(np.sign(a @ b) * a - b) <= 1.96 * error) for a, b, error in triples]
    return [*shares, abs(spike.weight - truth.weight) <= 1.96 * spike.weight_stderr]


def positive(shape, weight, seed):
    rng = np.random.default_rng(seed)
    return sc.simulate(shape, weight=weight, factors=[0.1 + rng.random(size) for size in shape], rng=seed).spike


@pytest.mark.parametrize("rows", [2, 3, 5, 10])
def test_a_matrix_of_few_rows(rows):
    samples = [sc.simulate((rows, 800), weight=90, rng=seed) for seed in range(30)]
    spikes = [sc.fit(sample.tensor) for sample in samples]
    for spike, sample in zip(spikes, samples, strict=True):
        assert sc.sin_angle(spike, sample.spike) < 1.03 * sc.sin_angle(sc.hosvd(sample.tensor), sample.spike)
    # Thirty draws of 95% intervals cover fewer than 80% once in 2,000.
    assert np.mean([covered(a, b.spike) for a, b in zip(spikes, samples, strict=True)], axis=0).min() >= 0.8


def test_a_band_of_observed_entries():
    errors, shares = {}, []
    for width, seed in np.ndindex(2, 6):
        sample = sc.simulate(CUBE, weight=450, rng=seed)
        X = np.where(abs(INDEX[:, None, None] - INDEX[:, None]) > [4, 12][width], np.nan, sample.tensor)
        spike = sc.fit(X)
        assert np.nansum((X - spike.to_tensor()) ** 2) < np.nansum((X - sample.spike.to_tensor()) ** 2)
        errors.setdefault(width, []).append(spike.weight_stderr)
        shares.append(covered(spike, sample.spike)[:3])
    assert np.mean(shares) > 0.88
    assert np.median(errors[0]) > 1.5 * np.median(errors[1])


@pytest.mark.parametrize(("shape", "width"), [((50, 50, 50), 6), ((240, 260), 10)])
def test_a_narrow_band_is_fitted_from_end_to_end_with_or_without_the_exact_information(shape, width, monkeypatch):
    outside = (abs(np.diff(np.indices(shape), axis=0)) > width).any(axis=0)
    for seed in range(3):
        sample = sc.simulate(shape, weight=3000, rng=seed)
        X = np.where(outside, np.nan, sample.tensor)
        exact = sc.fit(X)
        assert np.nansum((X - exact.to_tensor()) ** 2) < np.nansum((X - sample.spike.to_tensor()) ** 2)
        with monkeypatch.context() as patch:
            patch.setattr(uncertainty, "_DENSE", 0)
            # Without the band's weak links, this error would be far too small.
            assert sc.fit(X).weight_stderr == pytest.approx(exact.weight_stderr, rel=0.3)


@pytest.mark.parametrize("third_mode_too", [False, True])
def test_separate_blocks_are_fitted_and_their_scale_is_unknown(third_mode_too):
    for seed in range(3):
        side = INDEX < 15
        hidden = (side[:, None, None] != side[:, None]) | (third_mode_too & (side[:, None, None] != side))
        X = np.where(hidden, np.nan, positive(CUBE, 450, seed).to_tensor() + planted.noise(CUBE, seed))
        with pytest.warns(sc.AmbiguityWarning, match="relative scale is unknown"):
            spike = sc.fit(X)
        assert np.nanmean((X - spike.to_tensor()) ** 2) < 1.03
        assert spike.weight_stderr == np.inf


@pytest.mark.parametrize(("correlation", "mode"), [(0.5, 0), (0.8, 2)])
def test_dependent_noise_is_no_signal_and_widens_the_errors(correlation, mode):
    noises = [planted.autoregressive(CUBE, seed, correlation, mode) for seed in range(10)]
    assert sum(quietly(sc.fit, noise).detected for noise in noises) <= 1
    smooth = sc.simulate(CUBE, weight=150, factors=[0.5 + np.sin(INDEX / 9)] * 3).spike
    spikes = [sc.fit(smooth.to_tensor() + noise) for noise in noises]
    assert np.mean([covered(spike, smooth)[:3] for spike in spikes]) >= 0.88
    assert sum(spike.leftover for spike in spikes) <= 1


@pytest.mark.parametrize("shape", [(5, 5, 5), (9, 10, 11), (2, 400)])
@pytest.mark.parametrize("law", ["LogNormal(2)", "Cauchy"])
def test_small_tensors_of_wild_noise_are_not_detected(shape, law):
    assert sum(quietly(sc.fit, planted.noise(shape, seed, law)).detected for seed in range(20)) <= 2


@pytest.mark.parametrize("share", [0.06, 0.2])
def test_many_fill_values(share):
    sample = sc.simulate(CUBE, weight=100, rng=0)
    filled = np.random.default_rng(1).random(CUBE) < share
    spike = sc.fit(X := np.where(filled, -999, sample.tensor))
    assert sc.sin_angle(spike, sc.fit(np.where(filled, np.nan, X))) < 0.02
    assert spike.entry_weights(X)[filled].max() == 0


@pytest.mark.parametrize(("size", "block", "spread"), [(36, 6, 0), (90, 8, 0), (90, 10, 60), (60, 8, 200)])
@pytest.mark.parametrize("signed", [False, True])
def test_a_heavy_signal_on_a_small_block(size, block, spread, signed):
    rng = np.random.default_rng(0)
    factors = [(np.arange(size) < block) * (rng.standard_normal(size) if signed else 1) for _ in range(3)]
    sample = sc.simulate((size,) * 3, weight=1000, factors=factors, rng=1)
    spike = sc.fit(sample.tensor + planted.components((size,) * 3, [spread], 0)[0])
    assert sc.sin_angle(spike, sample.spike) < 0.03
    assert spike.leftover == (spread > 0)


def test_sparse_counts_are_detected(data_file):
    X = sc.load_tensor(data_file("microbiome_counts.npz")).astype(float)
    spike = sc.fit(X)
    assert spike.detected
    assert 1 - planted.error(spike.to_tensor(), X) ** 2 > 0.9 * (
        1 - planted.error(sc.tensor_svd(X).to_tensor(), X) ** 2
    )


def test_a_second_component_is_reported():
    for seed in range(4):
        X = planted.components(CUBE, [100, 80], seed, 0.5)[0] + planted.noise(CUBE, seed)
        spike = sc.fit(X)
        assert (spike.leftover, spike.loss) == (True, "gentle")
        assert sc.sin_angle(spike, sc.tensor_svd(X)) < 0.02


def test_a_fit_cut_short_is_not_converged():
    for seed in range(3):
        with pytest.warns(sc.ConvergenceWarning):
            assert not sc.fit(
                sc.simulate(CUBE, weight=64, noise=sc.noise.LogNormal(1), rng=seed).tensor, max_iter=2
            ).converged


def test_the_weight_is_covered_in_uneven_pareto_noise():
    inside = []
    for seed in range(20):
        truth, scales = (
            positive(CUBE, 120, seed),
            np.exp(np.random.default_rng(seed + 50).uniform(-0.7, 0.7, (36, 1, 1))),
        )
        inside.append(covered(sc.fit(truth.to_tensor() + scales * planted.noise(CUBE, seed, "Pareto(2.5)")), truth)[-1])
    assert sum(inside) >= 16  # True coverage of 95% falls below this once in 400.
