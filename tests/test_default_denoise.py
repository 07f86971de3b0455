"""`denoise` with no penalty, against HOOI at the true ranks, the Cramer-Rao bound and real data."""

import warnings

import numpy as np
import planted
import pytest
import tensorly as tl
from hypothesis import given
from hypothesis import strategies as st
from planted import error
from tensorly.decomposition import tucker

import spikecore as sc
from spikecore.reproduce import from_notebook
from spikecore.reproduce.datasets import with_gross_errors
from spikecore.reproduce.draws import quietly

cramer_rao = from_notebook("11_beyond_the_papers", "cramer_rao")

SHAPE = (28, 32, 36)
TRUTH = planted.components(SHAPE, [110, 85, 60], 0)[0]
NOISE = planted.noise(SHAPE, 0)


def hooi(Y, ranks):
    return tl.tucker_to_tensor(tucker(Y, list(ranks), svd="randomized_svd", random_state=0))


@pytest.mark.parametrize(
    ("shape", "ranks", "norm"),
    [
        ((90, 130), (4, 4), 150),
        (SHAPE, (2, 4, 7), 200),
        (SHAPE, (12, 12, 12), 300),
        ((12, 13, 14, 15), (2, 3, 4, 2), 150),
    ],
)
def test_gaussian_noise_against_hooi(shape, ranks, norm):
    truth = planted.tucker(shape, ranks, norm, 0)
    out = sc.denoise(Y := truth + planted.noise(shape, 0))
    assert error(out.tensor, truth) < 1.05 * error(hooi(Y, ranks), truth)
    assert out.sigma == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("law", ["StudentT(2.1)", "StudentT(3)", "Cauchy"])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_heavy_tails_and_gaps_against_the_bound(law, missing):
    squares = [
        np.sum(
            (sc.denoise(planted.with_gaps(2 * TRUTH + planted.noise(SHAPE, s, law), missing)).tensor - 2 * TRUTH) ** 2
        )
        for s in range(3)
    ]
    parameters = 27 + 3 * (sum(SHAPE) - 9)
    assert np.sqrt(np.mean(squares) * (1 - missing) / parameters) < 1.15 * cramer_rao(law)


@pytest.mark.parametrize(
    "change",
    [
        lambda A: A - A.mean(axis=0),
        lambda A: np.concatenate([A, A[:3]]),
        lambda A: np.pad(A, 4),
        lambda A: A * (np.hypot(*np.ogrid[-14:14, -16:16]) < 15)[:, :, None],
    ],
    ids=["centred", "repeated", "padded", "masked out"],
)
def test_what_holds_no_noise_is_set_aside(change):
    out = sc.denoise(change(TRUTH + NOISE))
    assert error(out.tensor, change(TRUTH)) < 1.25 * error(hooi(TRUTH + NOISE, (3, 3, 3)), TRUTH)
    assert out.sigma == pytest.approx(1, rel=0.05)


def test_the_posters_weak_component_is_kept():
    truths = [planted.components((20, 30, 40), [20, 10], seed)[0] for seed in range(12)]
    errors = [error(sc.denoise(X + 0.7 * planted.noise(X.shape, seed)).tensor, X) for seed, X in enumerate(truths)]
    assert np.mean(errors) < 0.48  # The strong component alone gives 0.53, and both about 0.42.


@pytest.mark.parametrize("law", ["Gumbel", "LogNormal(1)"])
def test_skewed_noise_gets_a_score_of_its_own(law):
    truth = planted.components(SHAPE, [300, 200], 0, cosine=0.5)[0]
    out = sc.denoise(Y := truth + planted.noise(SHAPE, 0, law))
    assert out.loss == "learned"
    assert error(out.tensor, truth) < 1.5 * cramer_rao(law) * error(hooi(Y, (2, 2, 2)), truth)


def test_uneven_noise_and_a_few_outliers():
    uneven = TRUTH + NOISE * np.exp(0.5 * planted.noise((28, 1, 1), 1))
    assert error(sc.denoise(uneven).tensor, TRUTH) < error(hooi(uneven, (3, 3, 3)), TRUTH)
    spoiled = TRUTH + NOISE + 50 * (planted.noise(SHAPE, 2) > 3.4)
    assert error(sc.denoise(spoiled).tensor, TRUTH) < 1.05 * error(hooi(TRUTH + NOISE, (3, 3, 3)), TRUTH)


def test_noise_correlated_along_one_mode_is_removed():
    noises = [planted.autoregressive(SHAPE, mode, 0.5, mode) for mode in range(3)]
    pure = [planted.autoregressive(SHAPE, seed, 0.5, seed % 3) for seed in range(18)]
    assert sum(quietly(sc.denoise, noise).detected for noise in pure) <= 4  # A rate of 10% passes this 97 times in 100.
    assert all(error(sc.denoise(TRUTH + noise).tensor, TRUTH) < error(TRUTH + noise, TRUTH) / 3 for noise in noises)


def test_what_the_data_cannot_determine_is_nan():
    Y = planted.with_gaps(TRUTH + NOISE, 0.1)
    Y[3], Y[:, 5], Y[0, 5, 0] = np.nan, np.nan, 1.0
    unknown = np.zeros(SHAPE, bool)
    unknown[3], unknown[:, 5], unknown[0, 5, 0] = True, True, False
    np.testing.assert_array_equal(np.isnan(sc.denoise(Y).tensor), unknown)
    apart = np.broadcast_to((np.arange(28)[:, None, None] < 14) != (np.arange(32)[:, None] < 16), SHAPE)
    np.testing.assert_array_equal(np.isnan(sc.denoise(np.ma.masked_array(TRUTH + NOISE, apart)).tensor), apart)


@pytest.mark.parametrize("seed", range(8))
def test_a_given_rank_does_not_fill_nearly_empty_data_wildly(seed):
    truth = planted.tucker((12, 4, 14), (2, 2, 2), 200, seed)
    Y = planted.with_gaps(truth + planted.noise(truth.shape, seed), 0.85, seed)
    assert np.nanmax(abs(quietly(sc.denoise, Y, rank=2).tensor)) < 2 * abs(truth).max()


@pytest.mark.parametrize("seed", range(4))
def test_a_rank_too_high_to_tell_from_noise_is_said_to_be(seed):
    for truth in (planted.tucker((30,) * 3, (29,) * 3, 820, seed), planted.components((30,) * 3, [152] * 29, seed)[0]):
        with pytest.warns((sc.NoSignalWarning, sc.AmbiguityWarning), match="t[eo]l[ld] from"):
            sc.denoise(truth + planted.noise(truth.shape, 0))


@pytest.mark.parametrize("law", ["Gaussian", "Cauchy", "LogNormal(1)"])
def test_pure_noise_gives_zeros_and_says_so(law):
    with pytest.warns(sc.NoSignalWarning):
        outs = [sc.denoise(planted.noise((12, 15, 18), seed, law)) for seed in range(10)]
    assert sum(out.detected for out in outs) <= 1
    assert all(not out.tensor.any() and out.rank == (0, 0, 0) for out in outs if not out.detected)


def test_the_fields_describe_what_was_solved():
    out = sc.denoise(TRUTH + NOISE)
    assert (out.rank, out.penalty, out.converged, np.isnan(out.gap)) == ((3, 3, 3), 0, True, True)
    assert out.objective == pytest.approx(np.sum((TRUTH + NOISE - out.tensor) ** 2) / 2, rel=0.02)
    projected = tl.tenalg.multi_mode_dot(out.tensor, [basis @ basis.T for basis in out.subspaces])
    np.testing.assert_allclose(projected, out.tensor, atol=1e-9)
    assert sc.denoise(TRUTH + NOISE, rank=(2, 3, 4)).rank == (2, 3, 4)
    assert sc.denoise(TRUTH + NOISE, sigma=12).rank < (3, 3, 3)
    assert sc.denoise(TRUTH + NOISE, penalty=3).loss == "squares"


@given(
    shape=st.lists(st.integers(5, 20), min_size=2, max_size=4),
    rank=st.integers(1, 4),
    strength=st.sampled_from([0.1, 0.5, 2, 50]),
    law=st.sampled_from(["Gaussian", "StudentT(2.5)", "Cauchy", "LogNormal(1)", "Pareto(3)"]),
)
def test_never_clearly_worse_than_the_input_or_zeros_without_a_warning(shape, rank, strength, law):
    truth = planted.tucker(shape, [rank] * len(shape), strength * np.prod(shape) ** 0.5, 0)
    Y = truth + planted.noise(shape, 0, law)
    with warnings.catch_warnings(record=True, action="always") as caught:
        out = sc.denoise(Y)
    assert caught or error(out.tensor, truth) < 1.2 * min(error(Y, truth), 1)


@pytest.mark.parametrize("sigma", [6, 50])
def test_amino_acids_with_noise_and_gross_errors(sigma, data_file):
    X = sc.load_tensor(data_file("claus.mat"), "X")
    Y = X + sigma * planted.noise(X.shape, 0)
    best = min(
        error(hooi(Y, ranks), X)
        for ranks in [(3, 3, 3), (5, 3, 3), (4, 4, 4), (5, 4, 4), (5, 5, 5), (5, 6, 7), (5, 8, 9)]
    )
    assert error(sc.denoise(Y).tensor, X) < 1.05 * best
    assert error(sc.denoise(with_gross_errors(Y, 0.05, rng=0, size=3)).tensor, X) < 1.25 * best


def test_thinned_counts_predict_the_other_part(data_file):
    counts = sc.load_tensor(data_file("hangzhou_metro.mat"))
    part = np.random.default_rng(0).binomial(counts.astype(int), 0.5).astype(float)
    best = min(error(hooi(part, ranks), counts - part) for ranks in [(30, 12, 30), (48, 19, 60), (60, 25, 80)])
    assert error(sc.denoise(part).tensor, counts - part) < 1.05 * best


@pytest.mark.parametrize("name", ["claus.mat", "hangzhou_metro.mat", "birmingham_parking.mat"])
def test_real_tensors_get_a_low_rank_that_predicts(name, data_file):
    X = sc.load_tensor(data_file(name), missing=0 if "parking" in name else None)
    out = sc.denoise(seen := planted.with_gaps(X, 0.1))
    assert np.prod(out.rank) < X.size / 2
    hidden = np.isnan(seen) & ~np.isnan(X)
    assert error(out.tensor[hidden], X[hidden]) < 0.15


def test_pure_noise_with_a_learned_score_gives_zeros():
    with pytest.warns(sc.NoSignalWarning):
        assert not sc.denoise(planted.noise((24, 25, 26), 0, "Mixture(0.1)")).tensor.any()
