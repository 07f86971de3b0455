"""Components that bounded scores cannot show, noise that could pass for one, and repeated entries."""

import itertools

import numpy as np
import planted
import pytest
import tensorly as tl

import spikecore as sc
from spikecore.reproduce.draws import quietly


def sparse(shape, rank, seed, share=4):
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal((n, rank)) * (rng.random((n, rank)).argsort(axis=0) < n // share) for n in shape]
    return tl.cp_to_tensor((np.linspace(2, 1, rank), [f / np.linalg.norm(f, axis=0) for f in factors]))


def symmetrised(E, modes):
    orders = [p for p in itertools.permutations(range(3)) if all(p[k] == k for k in range(3) if k not in modes)]
    return sum(map(E.transpose, orders)) / len(orders) ** 0.5


@pytest.mark.parametrize(
    ("shape", "rank", "level"), [((16, 27, 12), 5, 1e-4), ((12, 16, 40), 3, 1e-2), ((20, 30, 12), 3, 0)]
)
def test_sparse_components_are_judged_against_the_noise_of_a_larger_model(shape, rank, level):
    for seed in range(3):
        truth = sparse(shape, rank, seed)
        model = quietly(sc.decompose, truth + level * planted.noise(shape, seed))
        assert model.rank == rank
        assert planted.error(model.to_tensor(), truth) < 10 * level + 1e-8


def test_loadings_that_few_entries_support_stay_tame_in_the_gaps():
    errors = []
    for seed in range(12):
        truth = 40 * sparse((8, 6, 27), 1, seed, share=2)
        model = quietly(sc.decompose, planted.with_gaps(truth + planted.noise(truth.shape, seed), 0.65, seed), 1)
        errors.append(planted.error(model.to_tensor(), truth))
    assert max(errors) < 1.2


def test_a_larger_model_that_takes_in_dependent_noise_is_no_judge():
    assert sum(quietly(sc.fit, planted.autoregressive((14, 17, 18), s, 0.8, 2)).detected for s in range(10)) <= 1


@pytest.mark.parametrize("modes", [(0, 1, 2), (1, 2)])
def test_a_repeated_entry_counts_once(modes):
    u, noises = np.cos(np.arange(30)), [symmetrised(planted.noise((30,) * 3, seed), modes) for seed in range(30)]
    u /= np.linalg.norm(u)
    assert sum(quietly(sc.fit, noise).detected for noise in noises) <= 1
    spikes = [sc.fit(100 * np.einsum("i,j,k", u, u, u) + noise) for noise in noises]
    # The standard deviation of 30 draws is within 40% of the truth 499 times in 500.
    assert np.std([(spike.weight - 100) / spike.weight_stderr for spike in spikes]) == pytest.approx(1, abs=0.4)
    for mode in range(3):
        inside = [abs(s.factors[mode] * np.sign(s.factors[mode] @ u) - u) < 1.96 * s.stderr[mode] for s in spikes]
        assert 0.92 < np.mean(inside) < 0.98


def test_a_ramp_is_fitted_with_nonnegative_factors():
    X = np.arange(24 * 32 * 20.0).reshape(24, 32, 20)
    assert planted.error(sc.decompose(X, nonnegative=True).to_tensor(), X) < 0.02


def test_the_held_out_error_is_that_of_entries_left_out():
    shape, found, expected = (9, 10, 11), [], []
    for seed in range(6):
        X = planted.components(shape, [90, 70, 50], seed)[0] + planted.noise(shape, seed)
        hidden = np.isnan(seen := planted.with_gaps(X, 0.1, seed))
        model = sc.decompose(seen)
        found.append(model.rank_path[3].held_out_error ** 2)
        expected.append(np.mean((model.to_tensor() - X)[hidden] ** 2))
    assert np.mean(found) == pytest.approx(np.mean(expected), rel=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_the_split_says_when_one_half_holds_no_signal(seed, recwarn):
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal(50), rng.standard_normal(50)]
    sc.robust_tensor_svd(sc.simulate((50,) * 3, weight=500, factors=[*factors, rng.standard_normal(50)], rng=0).tensor)
    assert not recwarn
    with pytest.warns(sc.NoSignalWarning, match="half of the last mode"):
        sc.robust_tensor_svd(sc.simulate((50,) * 3, weight=500, factors=[*factors, np.eye(50)[seed]], rng=0).tensor)


def test_the_fibres_through_an_outlier_are_no_component():
    noises = (planted.noise(shape, seed, "LogNormal(2)") for shape in [(20, 30), (2, 87, 4)] for seed in range(20))
    assert sum(quietly(sc.fit, noise).detected for noise in noises) <= 2


@pytest.mark.parametrize("kind", ["very heavy tails", "a ruined slice"])
def test_an_approximation_is_robust_too(kind):
    truth, factors = planted.components((30, 30, 30), [300, 200], 0)
    X = truth + planted.noise(truth.shape, 0, "Cauchy" if kind == "very heavy tails" else "Gaussian")
    X[7] += (kind == "a ruined slice") * 100 * planted.noise((30, 30), 1)
    spike = sc.fit(X)
    assert (spike.loss, sc.sin_angle(spike.factors[1], factors[1][:, 0]) < 0.09) == ("gentle", True)
