"""Other libraries' containers go in, and their labels come out."""

import gc
import pickle
import subprocess
import sys
import weakref

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pytest
import pyttb
import tensorly
import xarray as xr
from scipy import sparse

import spikecore as sc
from spikecore.core.labels import Labels
from spikecore.core.tensor import as_real_array

X = sc.simulate((4, 5, 6), weight=40, rng=0).tensor
ESTIMATORS = [
    sc.hosvd, sc.square_unfolding, sc.recursive_unfolding, sc.power_iteration, sc.tensor_svd, sc.robust_hosvd,
    sc.robust_tensor_svd,
]  # fmt: skip


def labelled(values):
    coords = {"site": ["Zürich", "<b>", "$x$", "=1+1"], "nm": ("band", np.arange(5.0), {"units": "nm"}), "run": 7}
    return xr.DataArray(values, coords, ("site", "band", "time"), "glow", {"units": "lux"})


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_labels_go_through_and_change_no_number(estimator):
    data, spike = labelled(X), estimator(labelled(X))
    np.testing.assert_array_equal(spike.to_tensor(), estimator(X).to_tensor())
    result = spike.to_xarray()
    rebuilt = xr.dot(result.weight, *(result[f"factor_{dim}"] for dim in data.dims), dim="component")
    xr.testing.assert_allclose(rebuilt, data.copy(data=spike.to_tensor()))
    assert result.nm.units == "nm"


def test_labels_are_picklable_and_do_not_hold_the_data():
    values = X.copy()
    labels, alive = Labels.of(labelled(values), X.shape), weakref.ref(values)
    del values
    gc.collect()
    assert alive() is None
    xr.testing.assert_identical(pickle.loads(pickle.dumps(labels)).tensor(X), labelled(X))


@pytest.mark.parametrize("rank", [0, 2])
def test_our_names_give_way_to_the_users(rank):
    data = xr.DataArray(X[0], {"weight": np.arange(6)}, ("component", "weight"))
    factors = [np.ones((size, rank)) for size in data.shape]
    result = Labels.of(data, data.shape).components(np.ones(rank), factors, np.ones(rank), factors)
    assert result.weight.equals(data.weight)
    assert result.weight_.sizes == result.weight_stderr.sizes == {"component_": rank}
    assert result.stderr_component.sizes == {"component": 5, "component_": rank}


def test_frames_and_plain_arrays_get_labels():
    frame = pd.DataFrame(X[0], pd.Index(list("abcde"), name="who"), list("uvwxyz"))
    result = sc.hosvd(frame).to_xarray()
    assert (list(result.who), list(result.mode_1)) == (list(frame.index), list(frame))
    assert list(sc.Spike(1.0, (np.ones(1), np.ones(1))).to_xarray()) == ["weight", "factor_mode_0", "factor_mode_1"]


def test_lazy_arrays_keep_their_masks(tmp_path):
    masked = np.ma.masked_greater(X, 3)
    lazy = da.ma.masked_greater(da.from_array(X, 3), 3)
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        dims = [file.createDimension(f"d{size}", size) for size in X.shape]
        file.createVariable("sst", "f8", dims, fill_value=-999)[:] = masked
        for container in (file["sst"], lazy, list(lazy)):
            array, mask = as_real_array(container, "X")
            np.testing.assert_array_equal(mask, X > 3)
            np.testing.assert_array_equal(array[~mask], masked.compressed())
    np.testing.assert_array_equal(as_real_array(xr.DataArray(lazy), "X")[0], masked.filled(np.nan))


def test_containers_are_opened_without_a_copy():
    for container, values in ((X, X), (labelled(X), X), (tensor := pyttb.tensor(X), tensor.data)):
        array, mask = as_real_array(container, "X")
        assert (np.shares_memory(array, values), mask) == (True, None)
        np.testing.assert_array_equal(array, X)
    frame = pd.DataFrame({"a": pd.array([1.5, None], "Float64"), "b": [True, False]})
    np.testing.assert_array_equal(as_real_array(frame, "X")[0], [[1.5, 1], [np.nan, 0]])
    for other in (tensor.to_sptensor(), sparse.csr_array(X[0])):
        with pytest.raises(TypeError, match=f"dense array of real numbers, not {type(other).__name__}"):
            sc.hosvd(other)


def test_a_long_table_is_refused_with_a_line_that_pivots_it():
    data = xr.DataArray(X, {"i": list("abcd"), "j": range(5), "k": range(6)}, name="value")
    table = data.to_dataframe().reset_index()
    for frame in (table[["value", "i", "j", "k"]], table.sample(frac=0.6, random_state=0), table):
        with pytest.raises(ValueError, match="long table") as refusal:
            sc.hosvd(frame)
    line = str(refusal.value).partition("pivot it with ")[2].partition(", or pass")[0]
    xr.testing.assert_equal(eval(line, {"X": table}), data)


def test_a_matrix_of_counts_is_not_a_long_table():
    rng = np.random.default_rng(0)
    for _ in range(100):
        counts = rng.poisson(rng.choice([0.5, 3, 50]), (rng.integers(8, 60), rng.integers(3, 7)))
        np.testing.assert_array_equal(as_real_array(pd.DataFrame(counts).add_prefix("c"), "X")[0], counts)


@pytest.mark.parametrize("tensor", [X, X[0]])
def test_a_cp_tensor_of_rank_one_is_a_start(tensor):
    spike = sc.hosvd(tensor)
    weights, factors = spike.to_cp()
    expected = sc.power_iteration(tensor, init=spike).to_tensor()
    for init in (spike.to_cp(), factors, tensorly.cp_tensor.CPTensor(spike.to_cp()), pyttb.ktensor(factors, weights)):
        np.testing.assert_array_equal(sc.power_iteration(tensor, init=init).to_tensor(), expected)
    with pytest.raises(ValueError, match=r"one 1-D vector for each mode.*, 2\)"):
        sc.power_iteration(tensor, init=(np.ones(2), [np.ones((size, 2)) for size in tensor.shape]))


def test_no_extra_is_imported_until_it_is_used():
    extras = {"xarray", "pandas", "h5py", "netCDF4", "pyarrow", "bs4"}
    code = f"import sys, spikecore; spikecore.hosvd([[1, 2], [3, 4]]); print({extras} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
