"""MATLAB's .mat files. Both layouts give an array the same name, shape and type."""

from pathlib import Path

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.choosing import read_chosen
from spikecore.loading.matlab.classic import classic_contents
from spikecore.loading.matlab.version73 import hdf5_contents


def read_mat(file: Path, variable: str | None) -> tuple[Array, Labels]:
    from scipy.io.matlab import matfile_version

    with file.open("rb") as handle:
        if (major := matfile_version(handle)[0]) < 2:
            return read_chosen(classic_contents(handle, major, variable), variable)
    with optional_module("h5py", "MATLAB files of version 7.3").File(file, "r") as root:
        return read_chosen(hdf5_contents(root, variable), variable)
