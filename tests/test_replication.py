"""What `decompose` makes of a model that is only an approximation, and of slices that it did not fit."""

import numpy as np
import planted
import pytest
import tensorly as tl
import xarray as xr
from scipy import optimize

import spikecore as sc
from spikecore.reproduce.draws import quietly


def bumps(samples, seed):
    """Three spectra in 20% multiplicative noise, which is mostly shared along the last mode."""
    rng = np.random.default_rng(seed)
    peaks = [np.exp(-(((np.linspace(0, 1, size)[:, None] - [0.25, 0.5, 0.75]) / 0.15) ** 2)) for size in (30, 20)]
    truth = tl.cp_to_tensor((np.ones(3), [rng.exponential(size=(samples, 3)), *peaks]))
    return truth * (1 + 0.18 * rng.standard_normal((samples, 30, 1)) + 0.08 * rng.standard_normal(truth.shape))


def share_inside(first, second):
    """Of the matched loadings outside the first mode, within their joint 95% intervals."""
    cosines = [a.T @ b for a, b in zip(first.factors[1:], second.factors[1:], strict=True)]
    order, inside = optimize.linear_sum_assignment(-abs(np.prod(cosines, axis=0)))[1], []
    for k, cosine in enumerate(cosines, 1):
        theirs = second.factors[k][:, order] * np.sign(cosine[range(first.rank), order])
        inside.append(abs(first.factors[k] - theirs) <= 1.96 * np.hypot(first.stderr[k], second.stderr[k][:, order]))
    return np.vstack(inside).mean()


def test_errors_hold_between_independent_samples_in_dependent_noise():
    shares = [share_inside(*(sc.decompose(bumps(40, [seed, half]), 3) for half in range(2))) for seed in range(3)]
    assert 0.88 <= np.mean(shares) <= 0.995


@pytest.mark.parametrize("seed", range(2))
def test_an_approximation_keeps_the_components_that_replicate(seed):
    model = sc.decompose(X := bumps(60, seed))
    assert (model.rank, model.loss) == (3, "gentle")
    assert model.stability.min() > 0.95 > model.rank_path[4].stability
    assert model.explained == pytest.approx(1 - planted.error(model.to_tensor(), X) ** 2, abs=0.005)


def test_stability_in_independent_noise_is_that_of_real_halves():
    shape, expected, found = (60, 25, 30), [], []
    for seed in range(4):
        X = planted.components(shape, [80, 36], seed)[0] + planted.noise(shape, seed)
        a, b = (quietly(sc.decompose, half, 2).factors for half in (X[::2], X[1::2]))
        found.append(abs(np.sum(a[1] * b[1], axis=0) * np.sum(a[2] * b[2], axis=0)))
        expected.append(sc.decompose(X).stability)
    np.testing.assert_allclose(np.mean(expected, axis=0), np.mean(found, axis=0), atol=0.03)


@pytest.mark.parametrize("short", [3, 4, 5])
@pytest.mark.parametrize("seed", range(3))
def test_equal_components_in_a_short_mode_are_not_taken_for_noise(short, seed):
    rng, shape = np.random.default_rng(seed), (150, 18, short)
    factors = [rng.standard_normal((size, 4)) for size in shape]
    truth = tl.cp_to_tensor((np.full(4, 100.0), [factor / np.linalg.norm(factor, axis=0) for factor in factors]))
    assert sc.decompose(truth + planted.noise(shape, seed)).rank == 4


def test_a_sample_that_takes_a_component_is_outlying():
    X = planted.components((30, 35, 40), [300, 200], 0)[0] + planted.noise((30, 35, 40), 0)
    X[11] += 3 * np.outer(*(planted.noise((size, 1), size) for size in (35, 40)))
    distances = quietly(sc.decompose, X, 3).outlyingness(X, 0)
    assert distances[11] > 2 * np.delete(distances, 11).max()


def test_components_that_cancel_short_of_the_usual_cosine_are_flagged():
    a, b = planted.components((20, 20), [1, 1], 0)[1][0].T
    X = sum(np.einsum("i,j,k", *(b if k == mode else a for k in range(3))) for mode in range(3))
    with pytest.warns(sc.AmbiguityWarning, match="cancel"):
        assert sc.decompose(52 * X + planted.noise(X.shape, 0), 2).entangled == ((0, 1),)


@pytest.mark.parametrize("seed", range(3))
def test_the_training_data_project_to_their_own_loadings(seed):
    X = planted.noise((20, 20, 20), seed)
    X[:, :4, :4] += np.random.default_rng(seed).uniform(20, 100, (20, 1, 1))
    model = sc.decompose(X)
    np.testing.assert_allclose(model.project(X, 0), model.factors[0], atol=2e-3)


def test_labels_decide_and_too_few_entries_give_nan():
    values = planted.components((12, 14, 16), [150, 120, 90], 0)[0] + planted.noise((12, 14, 16), 0)
    X = xr.DataArray(values, {"site": list("abcdefghijkl"), "day": range(14), "hour": range(16)})
    model, other = sc.decompose(X), X.isel(day=slice(None, None, -1)).transpose("hour", "site", "day")
    np.testing.assert_array_equal(model.project(other, "site"), model.project(X, "site"))
    np.testing.assert_array_equal(model.outlyingness(other, "day"), model.outlyingness(X, "day"))
    np.testing.assert_array_equal(sc.fit(X).entry_weights(other), sc.fit(X).entry_weights(X))
    with pytest.raises(ValueError, match="labels along 'day'"):
        model.project(X.assign_coords(day=range(1, 15)), "site")
    new = values[:2].copy()
    new[1].flat[2:] = np.nan
    assert np.isnan(model.project(new, 0)).tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize(("name", "usual"), [("kojima", {3, 4}), ("girls", {3}), ("tv", {2, 3}), ("sugar", {4})])
def test_real_tensors_get_their_usual_rank(name, usual, data_file):
    assert quietly(sc.decompose, np.load(data_file("real_tensors.npz"))[name]).rank in usual


def test_sparse_components_that_leave_nothing_are_kept():
    rng = np.random.default_rng(0)
    for _ in range(4):
        factors = [rng.standard_normal((n, 3)) * (rng.random((n, 3)).argsort(axis=0) < n // 3) for n in (90, 30, 6)]
        X = tl.cp_to_tensor((np.ones(3), factors))
        assert quietly(sc.decompose, X + 1e-3 * planted.noise(X.shape, 0)).rank >= 3


def test_a_very_long_mode_adds_no_component():
    assert sc.decompose(sc.simulate((100_000, 4, 5), weight=2000, rng=0).tensor).rank == 1
