"""`decompose` against the truth, the Cramer-Rao bound and real data."""

import numpy as np
import planted
import pytest
import xarray as xr
from scipy import optimize

import spikecore as sc
from spikecore.reproduce import from_notebook
from spikecore.reproduce.datasets import dorrit, with_gross_errors
from spikecore.reproduce.draws import quietly

cramer_rao = from_notebook("11_beyond_the_papers", "cramer_rao")
factor_bound = from_notebook("13_any_rank", "factor_bound")

SHAPE = (30, 35, 40)


def planted_model(seed=0, law="StudentT(3)", weights=(160, 120, 90)):
    truth, factors = planted.components(SHAPE, weights, seed, 0.3)
    return truth + planted.noise(SHAPE, seed, law), factors


def deviations(model, factors):
    """Each factor's error and standard error, with the components matched to the true ones."""
    order = optimize.linear_sum_assignment(
        -abs(np.prod([a.T @ b for a, b in zip(factors, model.factors, strict=True)], axis=0))
    )[1]
    errors = [
        a[:, order] * np.sign(np.sum(a[:, order] * b, axis=0)) - b for a, b in zip(model.factors, factors, strict=True)
    ]
    return np.vstack(errors), np.vstack(model.stderr)[:, order]


@pytest.mark.parametrize(
    ("shape", "rank", "cosine", "law", "missing"),
    [
        ((40, 45, 50), 2, 0.8, "Gaussian", 0),
        ((40, 45, 50), 4, 0.5, "Cauchy", 0.3),
        ((40, 45, 50), 7, 0.0, "StudentT(2.1)", 0),
        ((14, 16, 18, 20), 3, 0.6, "Gumbel", 0.3),
    ],
)
def test_the_rank_is_right_and_the_error_at_the_bound(shape, rank, cosine, law, missing):
    weights, ratios, inside = 8 * np.prod(shape) ** 0.25 * np.linspace(2, 1, rank) / (1 - cosine), [], []
    for seed in range(3):
        truth, factors = planted.components(shape, weights, seed, cosine)
        model = sc.decompose(planted.with_gaps(truth + planted.noise(shape, seed, law), missing))
        assert (model.rank, model.leftover, model.entangled) == (rank, False, ())
        assert [line.strength > 1 for line in model.rank_path[1:]] == [True] * rank + [False]
        errors, stderr = deviations(model, factors)
        ratios.append(np.sum(errors**2) * (1 - missing) / factor_bound(weights, factors) / cramer_rao(law) ** 2)
        inside.append(np.mean(abs(errors) <= 1.96 * stderr))
    assert np.sqrt(np.mean(ratios)) < (1.2 if law == "Gumbel" else 1.1)
    assert 0.90 <= np.mean(inside) <= 0.98


@pytest.mark.parametrize("law", ["Gaussian", "Cauchy", "LogNormal(1)"])
def test_noise_has_rank_zero(law):
    with pytest.warns(sc.NoSignalWarning):
        model = sc.decompose(X := planted.noise(SHAPE, 0, law))
    assert (model.rank, model.factors[1].shape, model.loss) == (0, (35, 0), "none")
    assert not model.to_tensor().any()
    assert model.project(X[:2], 0).shape == (2, 0)
    assert model.outlyingness(X, 0).shape == (30,)


def test_components_that_were_asked_for_but_are_noise_have_no_errors():
    with pytest.warns(sc.AmbiguityWarning, match="component 0, which could be noise"):
        assert np.isinf(sc.decompose(planted.noise(SHAPE, 0), 1).weight_stderr).all()
    for rng in range(6):  # From some starts the spare component is noise, and from others a piece of a true one.
        with pytest.warns(sc.AmbiguityWarning):
            model = sc.decompose(planted_model()[0], 4, rng=rng)
        assert np.any(model.weight_stderr > model.weights)


def test_a_lone_outlier_in_a_small_tensor_is_no_component():
    X = sc.simulate((10, 14, 9), weight=150, rng=0).tensor
    X[2, 4, 3] = 500
    assert sc.decompose(X).rank == 1


def test_dependent_noise_adds_no_component():
    truth = planted.components(SHAPE, [200, 150], 0)[0]
    assert sc.decompose(truth + planted.autoregressive(SHAPE, 0, 0.7, 1)).rank == 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_is_no_component(dtype):
    assert sc.decompose(planted.components(SHAPE, [3e7, 2e7, 1e7], 0, 0.5)[0].astype(dtype)).rank == 3


def test_fit_is_the_rank_one_case():
    X = planted_model(weights=[90])[0]
    spike, model = sc.fit(X), sc.decompose(X, 1)
    assert abs(spike.weight - model.weights[0]) < 0.2 * spike.weight_stderr
    np.testing.assert_allclose(spike.stderr[0], model.stderr[0][:, 0], rtol=0.05)


def test_conventions_and_labels():
    X = xr.DataArray(-planted_model()[0], dims=["site", "day", "hour"], coords={"day": np.arange(35) + 100})
    model = sc.decompose(X)
    assert np.all(np.diff(model.weights) < 0)
    np.testing.assert_allclose([np.linalg.norm(factor, axis=0) for factor in model.factors], 1)
    assert all(np.all(factor.max(axis=0) > -factor.min(axis=0)) for factor in model.factors[:-1])
    np.testing.assert_allclose(
        np.einsum("a,ia,ja,ka->ijk", model.weights, *model.to_cp()[1]), model.to_tensor(), atol=1e-12
    )
    np.testing.assert_array_equal(model.to_xarray()["factor_day"].sel(day=101), model.factors[1][1])
    np.testing.assert_array_equal(model.outlyingness(X, "day"), model.outlyingness(X, 1))
    np.testing.assert_array_equal(sc.fit(X).to_xarray()["stderr_day"].day, X.day)
    assert sc.denoise(X).to_xarray().dims == X.dims


def test_cancelling_components_are_reported():
    """This tensor has rank 3, but is the limit of rank-two tensors whose components grow and cancel."""
    a, b = zip(*(factor.T for factor in planted.components(SHAPE, [1, 1], 0)[1]), strict=True)
    X = 200 * sum(np.einsum("i,j,k", *(b[k] if k == mode else a[k] for k in range(3))) for mode in range(3))
    with pytest.warns(sc.AmbiguityWarning, match="components 0 and 1 cancel"):
        model = sc.decompose(X + planted.noise(SHAPE, 0), 2)
    assert model.weight_stderr.min() > 20


@pytest.mark.parametrize("shape", [(40, 50), (40, 1, 50)])
def test_a_matrix_comes_as_its_svd_with_no_claim_to_the_components(shape):
    X = planted.components((40, 50), [90, 60], 0)[0] + planted.noise((40, 50), 0)
    with pytest.warns(sc.AmbiguityWarning, match="told apart"):
        model = sc.decompose(X.reshape(shape))
    assert np.isinf(model.stderr[0]).all()
    assert np.abs(model.factors[0].T @ np.linalg.svd(X)[0][:, :2]).diagonal().min() > 0.995


@pytest.mark.parametrize("kind", ["noise", "pattern"])
def test_outlying_slices_are_withstood_and_named(kind):
    X, factors = planted_model(law="Gaussian")
    rng = np.random.default_rng(5)
    for index in (4, 17):
        X[index] = 30 * (
            rng.standard_normal(SHAPE[1:]) if kind == "noise" else np.outer(rng.random(35), rng.standard_normal(40))
        )
    model = sc.decompose(X, 3)
    assert planted.correlations(model.factors[1], factors[1]).min() > 0.99
    assert set(np.argsort(-model.outlyingness(X, 0))[:2]) == {4, 17}


def test_new_slices_are_projected_past_gaps_and_outliers():
    X, _ = planted_model()
    model, whole = sc.decompose(X[:, :30]), sc.decompose(X)
    new = planted.with_gaps(with_gross_errors(X[:, 28:], 0.03, rng=0), 0.2)
    new[:, -1] = np.nan
    loadings = model.project(new, 1)
    assert np.isnan(loadings[-1]).all()
    np.testing.assert_allclose(loadings[:2], model.factors[1][28:], atol=5 * model.stderr[1].max())
    predicted = np.einsum("a,ia,ja,ka->ijk", model.weights, model.factors[0], loadings[:-1], model.factors[2])
    assert planted.error(predicted, whole.to_tensor()[:, 28:-1]) < 0.1
    with pytest.raises(ValueError, match=r"shape \(30, 'any', 40\)"):
        model.project(X[:5], 1)
    with pytest.raises(ValueError, match="mode"):
        model.project(X, 3)


@pytest.mark.parametrize("rank", [None, 3])
def test_nonnegative_factors(rank):
    rng = np.random.default_rng(0)
    factors = [rng.exponential(size=(size, 3)) * (rng.random((size, 3)) < 0.6) for size in SHAPE]
    truth = np.einsum("ia,ja,ka->ijk", *factors)
    X = planted.with_gaps(truth + planted.noise(SHAPE, 0, "StudentT(3)"), 0.1)
    model = sc.decompose(X, rank, nonnegative=True)
    assert model.rank == 3
    assert min(factor.min() for factor in model.factors) == 0
    assert planted.error(model.to_tensor(), truth) < planted.error(sc.decompose(X, 3).to_tensor(), truth)


@pytest.mark.parametrize("rank", [0, -1, 2.5, True, "3", 10**9, 9])
def test_a_bad_rank_is_named(rank):
    with pytest.raises((TypeError, ValueError), match="rank"):
        sc.decompose(planted.with_gaps(planted.noise((5, 6, 7), 0), 0.4), rank)


def test_the_limit_of_the_search_is_reported():
    X = planted.components((24, 25, 26), np.geomspace(3000, 200, 22), 0)[0] + planted.noise((24, 25, 26), 0)
    with pytest.warns(sc.AmbiguityWarning, match="at rank 20"):
        model = sc.decompose(X)
    assert (model.rank, model.at_rank_limit, model.leftover) == (20, True, True)


def test_progress_is_shown_only_on_request(capsys):
    sc.decompose(X := planted_model()[0])
    assert not capsys.readouterr().err
    sc.decompose(X, progress=True)
    assert "rank 3" in capsys.readouterr().err


@pytest.mark.parametrize("share", [0, 0.05])
def test_amino_acids(share, data_file):
    file = data_file("claus.mat")
    model = quietly(sc.decompose, with_gross_errors(sc.load_tensor(file, "X"), share, rng=0, size=3))
    assert model.rank == 3
    assert planted.correlations(model.factors[0], sc.load_tensor(file, "y")).min() > 0.99


def test_amino_acids_with_errors_that_overlap_the_peaks(data_file):
    X, known = (sc.load_tensor(data_file("claus.mat"), name) for name in "Xy")
    rng = np.random.default_rng(0)
    model = quietly(sc.decompose, X + (rng.random(X.shape) < 0.05) * rng.uniform(0, 5 * X.max(), X.shape))
    assert planted.correlations(model.factors[0], known).min() > 0.99


@pytest.mark.parametrize("rng", range(3))
def test_dorrit(rng, data_file):
    data_file("dorrit.mat")
    X, known = dorrit()
    model, ordinary = sc.decompose(X, 4, rng=rng), np.setdiff1d(range(27), [1, 2, 4, 9])
    assert planted.correlations(model.factors[0][ordinary], known[ordinary]).min() > 0.95
    assert {1, 2, 4} <= set(np.argsort(-model.outlyingness(X, 0))[:5])


def test_dorrits_default_components_include_its_four_compounds(data_file):
    data_file("dorrit.mat")
    X, known = dorrit()
    model, ordinary = quietly(sc.decompose, X), np.setdiff1d(range(27), [1, 2, 4, 9])
    assert 4 <= model.rank <= 10  # Scattered light replicates too.
    assert planted.correlations(model.factors[0][ordinary], known[ordinary]).min() > 0.95


def test_parking_is_predicted_at_a_high_rank_through_gross_errors(data_file):
    X = sc.load_tensor(data_file("birmingham_parking.mat"), missing=0)
    seen = planted.with_gaps(X, 0.2)
    model = quietly(sc.decompose, with_gross_errors(seen, 0.02, rng=0, size=3), 20)
    assert np.sqrt(np.nanmean((model.to_tensor() - X)[np.isnan(seen)] ** 2)) < 1.1 * 28  # Masked parafac gets 28.
