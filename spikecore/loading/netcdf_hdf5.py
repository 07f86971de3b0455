"""netCDF and HDF5 files, through xarray."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.choosing import Skipped, Stored, pieced_together, read_chosen
from spikecore.loading.gaps import nan_where

# These are in the stored units, and would hide good entries of a result that inherited them.
_VALIDITY = {"valid_range", "valid_min", "valid_max"}


def read_netcdf(file: Path, variable: str | None) -> tuple[Array, Labels]:
    netcdf4 = optional_module("netCDF4", "netCDF files")
    with netcdf4.Dataset(file.resolve()) as root:
        if root.data_model in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"):
            from scipy.io import netcdf_file

            with file.open("rb") as handle:  # netCDF4 would read the absent end of a truncated file as zeros.
                netcdf_file(handle, mmap=True).close()
        return _read(file, variable, lambda name, _: _masked_values(root[name]), engine="netcdf4")


def read_hdf5(file: Path, variable: str | None) -> tuple[Array, Labels]:
    for module in ("h5py", "h5netcdf"):
        optional_module(module, "HDF5 files")
    return _read(file, variable, lambda _, array: array.to_numpy(), engine="h5netcdf", phony_dims="access")


def _masked_values(variable: Any) -> Array:
    """Unlike xarray, netCDF4 also hides unwritten entries, and those outside the valid range."""
    if variable.dtype.itemsize == 1 and not {"_FillValue", "missing_value", *_VALIDITY} & {*variable.ncattrs()}:
        variable.set_auto_mask(False)  # Bytes have no value to spare for a default fill.
    values = variable[...]
    return nan_where(values.data, values.mask) if np.ma.is_masked(values) else np.asarray(values)


def _read(file: Path, variable: str | None, values: Callable[[str, Any], Array], **engine: str) -> tuple[Array, Labels]:
    xr = optional_module("xarray", "netCDF and HDF5 files")
    # Its warnings are about conventions, in any variable of the file.
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        groups = xr.open_groups(file, decode_times=False, decode_timedelta=False, decode_coords="all", **engine)
        for group in groups.values():
            stack.callback(group.close)
        array, plain = read_chosen(_contents(groups, values), variable and variable.strip("/"))
        return array, _labels(xr, groups, str(plain.name))


def _contents(groups: dict[str, Any], values: Callable[[str, Any], Array]) -> Iterator[Stored | Skipped]:
    for path, group in groups.items():
        prefix = f"{path}/".lstrip("/")
        yield from pieced_together(path.strip("/"), prefix, group.variables)
        for key, array in group.data_vars.items():
            name = prefix + key
            if array.dtype.kind in "biufc":
                yield Stored(name, array.shape, array.dtype.itemsize, partial(values, name, array))
            elif array.dtype.names and array.ndim > 1:
                yield Skipped(name, "an array of records")


def _labels(xr: Any, groups: dict[str, Any], name: str) -> Labels:
    path = PurePosixPath("/", name)
    array = groups[str(path.parent)][path.name]
    for parent in path.parents[1:]:  # A group sees the dimensions of those above it.
        for dim, coordinate in groups[str(parent)].coords.items():
            if dim not in array.coords and coordinate.shape == (array.sizes.get(dim),):
                array = array.assign_coords({dim: coordinate.variable})
    coords = {key: _with_dates(xr, key, coordinate) for key, coordinate in array.coords.variables.items()}
    # A dimension may serve twice, as in a covariance; its second use gets a number too.
    dims = tuple(
        f"mode_{mode}" if dim.startswith("phony_dim_") or dim in array.dims[:mode] else dim
        for mode, dim in enumerate(array.dims)
    )
    coords = {key: coordinate for key, coordinate in coords.items() if {*coordinate.dims} <= {*dims}}
    attrs = {key: value for key, value in array.attrs.items() if key not in _VALIDITY}
    return Labels(dims, coords, name, attrs)


def _with_dates(xr: Any, key: str, coordinate: Any) -> Any:
    plain = xr.Variable(coordinate.dims, coordinate.to_numpy(), coordinate.attrs)
    try:
        return xr.coders.CFDatetimeCoder().decode(plain, key).load().drop_encoding()
    except ValueError:  # "months since 1960" has no exact dates, so it stays a number with its units.
        return plain
