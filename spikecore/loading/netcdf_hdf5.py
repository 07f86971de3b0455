"""netCDF and HDF5 files. Each library lists its variables as they are stored, and both follow the CF conventions."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.choosing import Skipped, Stored, pieced_together, read_chosen
from spikecore.loading.gaps import nan_where

_PACKING = {"scale_factor", "add_offset", "_Unsigned", "dtype"}
_LINKS = ("coordinates", "bounds", "cell_measures", "formula_terms")  # Attributes that name auxiliary variables.
# These describe the stored values, and would garble a result that inherited them.
_DROPPED = {"_FillValue", "missing_value", "valid_range", "valid_min", "valid_max", *_PACKING, *_LINKS}
_INTERNAL = {
    "CLASS",
    "NAME",
    "DIMENSION_LIST",
    "DIMENSION_LABELS",
    "REFERENCE_LIST",
    "_Netcdf4Coordinates",
    "_Netcdf4Dimid",
}


@dataclass(frozen=True)
class _Variable:
    """`axes` has each dimension's name, if any, and the path of its coordinate. Unwritten entries hold `fill`."""

    stored: Any
    attrs: dict[str, Any]
    axes: Callable[[], list[tuple[str, str]]]
    fill: Any = None


def read_netcdf(file: Path, variable: str | None) -> tuple[Array, Labels]:
    netcdf4 = optional_module("netCDF4", "netCDF files")

    def walk(group: Any) -> Iterator[tuple[str, _Variable]]:
        for name, stored in group.variables.items():
            # Bytes have no value to spare for a default fill.
            code = np.dtype(stored.dtype).str[1:]
            fill = None if code[1:] == "1" or "_FillValue" in vars(stored) else netcdf4.default_fillvals.get(code)
            axes = [(dim.name, _joined(dim.group().path, dim.name)) for dim in stored.get_dims()]
            yield _joined(group.path, name), _Variable(stored, vars(stored), axes.copy, fill)
        for inner in group.groups.values():
            yield from walk(inner)

    with netcdf4.Dataset(file.resolve()) as root:
        if root.data_model.startswith("NETCDF3"):
            try:
                _require_whole(netcdf4, file)
            except PermissionError:  # So it calls reading past the end.
                raise EOFError("its header is cut short") from None
        root.set_auto_maskandscale(False)
        root.set_auto_chartostring(False)
        return _read(dict(walk(root)), variable)


def _require_whole(netcdf4: Any, file: Path) -> None:
    """From a file, netCDF4 reads an absent end as zeros. From memory it fails, but may look past a short file's end."""
    content, ends = np.memmap(file, mode="r"), []
    for buffer in [content] if content.size > 2**20 else [bytes(content) + pad * 2**13 for pad in (b"\0", b"\1")]:
        with netcdf4.Dataset("memory", memory=buffer) as root:
            root.set_auto_maskandscale(False)
            ends.append([np.array(v[(-1,) * v.ndim]).tobytes() for v in root.variables.values() if v.size])
    if ends[0] != ends[-1]:
        raise EOFError("its last values are absent")


def read_hdf5(file: Path, variable: str | None) -> tuple[Array, Labels]:
    h5py = optional_module("h5py", "HDF5 files")

    def axes(stored: Any) -> list[tuple[str, str]]:
        paths = [axis[0].name.strip("/") if len(axis) else "" for axis in stored.dims]
        return [(axis.label or PurePosixPath(path).name, path) for axis, path in zip(stored.dims, paths, strict=True)]

    def walk(group: Any, path: str, above: list[Any]) -> Iterator[tuple[str, _Variable]]:
        for name in group:
            stored = group.get(name)  # None for a link that leads nowhere.
            if isinstance(stored, h5py.Group) and stored not in above:
                yield from walk(stored, _joined(path, name), [*above, stored])
            elif isinstance(stored, h5py.Dataset) and b"not a netCDF variable" not in _bytes(stored.attrs.get("NAME")):
                attrs = {key: _plain(stored.attrs[key]) for key in stored.attrs if key not in _INTERNAL}
                # Zero is the default fill, and usually data.
                fill = stored.fillvalue or None if stored.dtype.kind in "iuf" else None
                yield _joined(path, name), _Variable(stored, attrs, partial(axes, stored), fill)

    with h5py.File(file) as root:
        return _read(dict(walk(root, "", [root])), variable)


def _joined(group: str, name: str) -> str:
    return f"{group}/{name}".strip("/")


def _bytes(value: Any) -> bytes:
    return value if isinstance(value, bytes) else b""


def _plain(value: Any) -> Any:
    value = value[0] if np.shape(value) == (1,) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _read(variables: dict[str, _Variable], variable: str | None) -> tuple[Array, Labels]:
    variable = variable and variable.strip("/")
    with warnings.catch_warnings(action="ignore"):  # xarray's are about conventions.
        array, chosen = read_chosen(_contents(variables, variable), variable)
        own, coords = variables[name := str(chosen.name)], {}
        names = [dim for dim, _ in own.axes()]
        # A dimension may serve twice, as in a covariance; its second use gets a number too.
        dims = tuple(dim if dim and dim not in names[:k] else f"mode_{k}" for k, dim in enumerate(names))
        for dim, size, (given, path) in zip(dims, array.shape, own.axes(), strict=True):
            if dim == given and path in variables and (found := _coordinate(variables[path], [dim])).shape == (size,):
                coords[dim] = found
        for path in _linked(name, own, ["coordinates"]) & variables.keys():
            if {*(found := _coordinate(variables[path], [])).dims} <= {*dims}:
                coords.setdefault(PurePosixPath(path).name, found)
    return array, Labels(dims, coords, name, {key: value for key, value in own.attrs.items() if key not in _DROPPED})


def _linked(path: str, variable: _Variable, links: Any) -> set[str]:
    words = " ".join(str(variable.attrs.get(link, "")) for link in links).split()
    return {_joined(path.rpartition("/")[0], word) for word in words}


def _contents(variables: dict[str, _Variable], wanted: str | None) -> Iterator[Stored | Skipped]:
    for group in dict.fromkeys(path.rpartition("/")[0] for path in variables):
        prefix = f"{group}/".lstrip("/")
        yield from pieced_together(group, prefix, [p.removeprefix(prefix) for p in variables if p.startswith(prefix)])
    orders = {path: min(len(one.stored.shape or ()), 3) for path, one in variables.items()}
    auxiliary = set().union(*(_linked(path, one, _LINKS) for path, one in variables.items())) - {wanted}
    highest = max((order for path, order in orders.items() if path not in auxiliary), default=0)
    for path, one in variables.items():
        if (dtype := np.dtype(one.stored.dtype)).kind in "biufc" and orders[path] > highest * (path in auxiliary):
            yield Stored(path, one.stored.shape, dtype.itemsize, partial(_values, one))
        elif dtype.names and orders[path] > 1:
            yield Skipped(path, "an array of records")


def _values(variable: _Variable) -> Array:
    """Unpacked, with NaN in the gaps. Their markers are compared in the stored type, whatever type they have."""
    xr, attrs = optional_module("xarray", "netCDF and HDF5 files"), variable.attrs
    raw, hidden = np.asarray(variable.stored[...]), np.zeros((), bool)

    def as_stored(value: Any) -> Array:
        value = np.asarray(value).astype(raw.dtype) if raw.dtype.kind == "f" else np.asarray(value)
        unsigned = attrs.get("_Unsigned") == "true" and value.dtype.kind == "i"
        return value.view(value.dtype.str.replace("i", "u")) if unsigned else value

    if raw.dtype.kind in "iuf":
        markers: list[Any] = [attrs.get("_FillValue"), attrs.get("missing_value"), variable.fill]
        for marker in (one for given in markers for one in np.ravel(given) if np.ravel(given).dtype.kind in "iuf"):
            hidden = hidden if np.isnan(marker) else hidden | (raw == np.asarray(marker).astype(raw.dtype))
        bounds = (
            np.ravel(attrs["valid_range"]) if "valid_range" in attrs else map(attrs.get, ("valid_min", "valid_max"))
        )
        # The range of packed integers is in packed units only if it is given as integers.
        kinds = "iu" if raw.dtype.kind != "f" and {"scale_factor", "add_offset"} & {*attrs} else "iuf"
        for bound, beyond in zip(bounds, (np.less, np.greater), strict=False):
            hidden = (
                hidden | beyond(as_stored(raw), as_stored(bound)) if np.asarray(bound).dtype.kind in kinds else hidden
            )
    packing = {key: attrs[key] for key in _PACKING & {*attrs}}
    if packing:
        raw = xr.decode_cf(xr.Dataset({"v": ([f"d{k}" for k in range(raw.ndim)], raw, packing)}))["v"].to_numpy()
    return nan_where(raw, hidden) if hidden.any() else raw


def _coordinate(variable: _Variable, dims: list[str]) -> Any:
    xr, values = optional_module("xarray", "netCDF and HDF5 files"), _values(variable)
    if values.dtype == "S1" and values.ndim > len(dims):  # netCDF 3 keeps text as characters along a further axis.
        values = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
    if values.dtype.kind in "SO":
        values = np.array([_plain(text) for text in values.flat], object).reshape(values.shape)
    dims = [*dims, *(dim or f"unnamed_{k}" for k, (dim, _) in enumerate(variable.axes()) if k >= len(dims))]
    attrs = {key: value for key, value in variable.attrs.items() if key not in _DROPPED | {"_Encoding"}}
    plain = xr.Variable(dims[: values.ndim], values, attrs)
    try:
        return xr.coders.CFDatetimeCoder().decode(plain).load().drop_encoding()
    except ValueError:  # "months since 1960" has no exact dates, so it stays a number with its units.
        return plain
