"""Output may not change under an unchanged revision number, or stored rows would pass for today's."""

import fingerprints
import numpy as np
import pytest

from spikecore.reproduce import paths
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.store import Store


def assert_as_filed(current, tolerance):
    filed = fingerprints.filed()
    for key, values in current.items():
        assert key in filed, f"{key} is new: run python tests/fingerprints.py"
        message = f"{key} changed: raise its revision number, then run python tests/fingerprints.py"
        np.testing.assert_allclose(values, filed[key], rtol=tolerance, atol=tolerance / 100, err_msg=message)


def test_the_sampler():
    assert_as_filed(fingerprints.of_sampler(), 1e-4)


@pytest.mark.parametrize("name", REGISTRY)
def test_each_experiment_and_its_estimators(name, data_file):
    if REGISTRY[name].needs_download:
        data_file("claus.mat")
    assert_as_filed(fingerprints.of_experiment(name), 1e-4)


@pytest.mark.parametrize("name", REGISTRY)
def test_the_stored_rows_are_complete_current_and_have_provenance(name):
    store = Store(paths.STORED, REGISTRY[name])
    rows, runs = store.read(), store.runs()
    assert set(REGISTRY[name].plan("paper").row_keys()) <= rows.keys()
    for run in {row["run"] for row in rows.values()}:
        assert {"parameters", "versions", "blas", "cpu", "commit"} <= runs[run].keys()
