"""What every estimator must do, whatever it is given. New public estimators join by themselves."""

import inspect
import subprocess
import sys
import tracemalloc

import literal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spikecore as sc

PUBLIC = [getattr(sc, name) for name in sc.__all__ if inspect.isfunction(getattr(sc, name))]
ESTIMATORS = [f for f in PUBLIC if inspect.signature(f).return_annotation in (sc.Spike, sc.FittedSpike)]
TAKES_A_TENSOR = [*ESTIMATORS, sc.decompose, sc.denoise, sc.spectral_norm]
ROBUST = (sc.robust_hosvd, sc.robust_tensor_svd)

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
every_function = pytest.mark.parametrize("function", TAKES_A_TENSOR)


def spiked(shape=(14, 17, 19), dtype="float64"):
    return sc.simulate(shape, weight=12 * np.prod(shape) ** 0.25, noise=sc.noise.StudentT(4), rng=0, dtype=dtype).tensor


def dense(result):
    if isinstance(result, sc.Bracket):
        return sc.Spike(result.lower, result.factors).to_tensor()
    return result.tensor if isinstance(result, sc.Denoised) else result.to_tensor()


def assert_same(result, expected, tolerance=1e-5):
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_the_battery_finds_the_estimators():
    assert {sc.fit, sc.hosvd, sc.recursive_unfolding, *ROBUST} <= set(ESTIMATORS)


@every_function
@pytest.mark.parametrize("dtype", ["int64", "uint8", "bool", "float16", ">f8"])
def test_other_number_types(function, dtype):
    X = np.arange(24).reshape(3, 4, 2).astype(dtype)
    assert_same(dense(function(X)), dense(function(X.astype(float))), 1e-12)


@every_function
@pytest.mark.parametrize("shape", [(14, 17, 19), (70, 130, 120)])
def test_other_layouts(function, shape, tmp_path):
    X = spiked(shape)
    expected = dense(function(X))
    np.save(tmp_path / "x.npy", X)
    views = [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=2)[:, :, ::2],
        X[::-1].copy()[::-1],
        np.moveaxis(np.moveaxis(X, 1, 0).copy(), 0, 1),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        np.ma.masked_array(X),
    ]
    for view in views + [X.tolist()] * (X.size < 10**4):
        assert_same(dense(function(view)), expected)


@every_function
@pytest.mark.parametrize(
    ("dtype", "factor"),
    [("float64", c) for c in (1e-300, 1e-160, 3.7, 1e160, 1e300)] + [("float32", c) for c in (1e-30, 1e-9, 1e9, 1e30)],
)
def test_scale_only_changes_the_weight(function, dtype, factor):
    X = spiked(dtype=dtype)
    assert_same(dense(function(X * factor)) / factor, dense(function(X)), 1e-5 if dtype == "float64" else 1e-3)


@every_function
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.where(np.arange(60).reshape(3, 4, 5) == 7, np.inf, 1), r"inf.*\(0, 1, 2\)"),
        (np.ones((3, 4), complex), "complex"),
        (np.ones((3, 0, 4)), "empty"),
        (np.ones(5), "at least 2 dimensions"),
        (3.0, "at least 2 dimensions"),
        ([[1, 2], [3]], "ragged"),
        ([["a", "b"], ["c", "d"]], "real numbers"),
        (None, "real numbers"),
    ],
)
def test_bad_tensors_are_named(function, bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(bad)


@pytest.mark.parametrize("function", [*ESTIMATORS, sc.decompose, sc.denoise])
def test_all_zeros_is_refused(function):
    with pytest.raises(ValueError, match="all zeros"):
        function(np.zeros((3, 4, 5)))


@every_function
def test_gaps_are_honoured_or_refused(function):
    X = spiked()
    hidden = np.random.default_rng(0).random(X.shape) < 0.05
    masked = np.ma.masked_array(np.where(hidden, 1e3, X), hidden)
    for gappy, message in ((np.where(hidden, np.nan, X), "NaN"), (masked, "masked"), (list(masked), "masked")):
        if function in (sc.fit, sc.decompose, sc.denoise):
            assert_same(dense(function(gappy)), dense(function(np.where(hidden, np.nan, X))), 1e-12)
        else:
            with pytest.raises(ValueError, match=message):
                function(gappy)


@every_function
@given(shape=st.lists(st.integers(1, 7), min_size=2, max_size=5), constant=st.booleans(), seed=st.integers(0, 999))
@pytest.mark.filterwarnings("ignore::spikecore.NoSignalWarning")
def test_exact_rank_one_comes_back(function, shape, constant, seed):
    rng = np.random.default_rng(seed)
    X = -2.5 * literal.outer([np.ones(size) if constant else rng.standard_normal(size) for size in shape])
    if function is sc.denoise and sum(size > 1 for size in shape) < 2:
        with pytest.raises(ValueError, match="give sigma"):
            function(X)
    elif function is not sc.decompose or sum(size > 1 for size in shape) > 1:  # One vector could be noise.
        assert_same(dense(function(X)), X, 1e-9)


@every_estimator
def test_results_follow_the_conventions(estimator):
    X = -spiked()
    before = X.copy()
    first, again = estimator(X), estimator(X)
    assert isinstance(first.weight, float)
    assert first.weight > 0
    assert first.converged
    np.testing.assert_allclose([np.linalg.norm(factor) for factor in first.factors], 1)
    assert all(factor[np.abs(factor).argmax()] > 0 for factor in first.factors[:-1])
    np.testing.assert_array_equal(first.to_tensor(), again.to_tensor())
    np.testing.assert_array_equal(X, before)


@every_function
def test_options_are_keyword_only(function):
    first = 3 if function is sc.decompose else 1  # The rank and the sign constraint name the model.
    assert all(p.kind is p.KEYWORD_ONLY for p in list(inspect.signature(function).parameters.values())[first:])


def peak_memory(function, X):
    tracemalloc.start()
    try:
        function(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator", [*ESTIMATORS, sc.decompose])
@pytest.mark.parametrize("shape", [(100_000, 4, 5), (2, 200_000, 3), (4, 3, 100_000)])
def test_a_long_mode_needs_no_square_matrix(estimator, shape):
    X = spiked(shape)
    if estimator is sc.robust_hosvd or (estimator is sc.robust_tensor_svd and shape[-1] < 2048):
        with pytest.raises(ValueError, match="limit is 2048"):
            estimator(X)
    else:
        assert peak_memory(estimator, X) < 10 * X.nbytes


@pytest.mark.parametrize("estimator", [*ESTIMATORS, sc.decompose])
def test_memory_beyond_the_tensor_is_under_half(estimator):
    X = spiked((210, 210, 210))
    assert peak_memory(estimator, X) < X.nbytes / 2


def test_importing_the_library_loads_none_of_the_bundle():
    code = "import sys, spikecore; print({'matplotlib', 'pandas', 'IPython', 'joblib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@given(st.floats(1e-14, 1.5), st.sampled_from([-1e200, -1, 1e-200]))
def test_sin_angle_is_accurate_and_ignores_sign_and_length(angle, factor):
    turned = factor * np.array([np.cos(angle), np.sin(angle), 0])
    assert sc.sin_angle([1, 0, 0], turned) == pytest.approx(np.sin(angle), rel=1e-9, abs=0)


def test_sin_angle_of_spikes_is_that_of_the_worst_mode():
    east, north = np.eye(2)
    assert sc.sin_angle(sc.Spike(1, (east, east)), sc.Spike(5, (-east, 0.8 * east + 0.6 * north))) == pytest.approx(0.6)
    for bad in ([0, 0], [1, 2, 3], [1, np.nan], sc.Spike(1, (east, east))):
        with pytest.raises((ValueError, TypeError), match="b "):
            sc.sin_angle(east, bad)
