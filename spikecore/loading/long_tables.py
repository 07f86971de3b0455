"""Pivot a long table, with one row for each entry, into a tensor."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.choosing import Unusable, listing, require_room

LAYOUT = "a long table starts with one header row, and has a column for each of 2 or more modes and one of values"
# In fewer rows, a column may look superfluous by chance.
_ENOUGH_ROWS = 20


def read_parquet(file: Path, variable: str | None) -> tuple[Array, Labels]:
    pd = optional_module("pandas", "Parquet files")
    optional_module("pyarrow", "Parquet files")
    table = pd.read_parquet(file, engine="pyarrow")
    table = table.reset_index([name for name in table.index.names if name is not None]).rename(columns=str)
    table.index = range(1, len(table) + 1)
    name = value_column(list(table), variable)
    values = table.pop(name)
    if values.dtype.kind not in "biuf" and pd.api.types.infer_dtype(values) != "decimal":
        raise Unusable(f"has {values.dtype}, not numbers, in column {name!r}; name the column of values with variable")
    precision = np.float32 if values.dtype == np.float32 else np.float64
    return pivot(table, name, values.to_numpy(precision, na_value=np.nan), lambda _, labels: labels)


def value_column(columns: list[str], variable: str | None) -> str:
    if len(columns) < 3:
        raise Unusable(f"has only the columns {columns}; {LAYOUT}")
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise Unusable(f"has several columns named {repeated[0]!r}; {LAYOUT}")
    if variable is not None and variable not in columns:
        raise Unusable(f"has no column named {variable!r}; choose one with variable: {listing(columns)}")
    return columns[-1] if variable is None else variable


def pivot(keys: Any, name: str, values: Array, interpret: Callable[[str, Any], Any]) -> tuple[Array, Labels]:
    """`keys` is indexed by row number. `interpret` gives a column's distinct labels their type, and so their order."""
    if keys.empty:
        raise Unusable("holds no tensor: it has a header and no rows")
    if np.isnan(values).all():
        raise Unusable(f"has no numbers in column {name!r}; name the column of values with variable")
    codes, coords = [], {}
    for dim, column in keys.items():
        code, labels = column.factorize()
        if (code < 0).any():
            raise Unusable(f"has no label in column {dim!r} of row {keys.index[code.argmin()]}; fill or remove the row")
        rank, labels = interpret(dim, labels).factorize(sort=True)
        codes.append(rank[code])
        coords[dim] = _coordinate(labels)
    shape = tuple(map(len, coords.values()))
    advice = f"every column but {name!r} is a mode, so remove any that is not"
    require_room(f"the grid of {listing(coords)}", shape, values.itemsize, advice)
    if _has_repeats(codes, shape):
        _refuse_repeats(keys, np.ravel_multi_index(codes, shape))
    if (spare := _superfluous_mode(codes, shape)) is not None:
        raise Unusable(f"has a column {keys.columns[spare]!r} that looks like a note or a measurement; {advice}")
    array = np.full(shape, np.nan, values.dtype)
    array[tuple(codes)] = values
    return array, Labels(tuple(coords), coords, name)


def _coordinate(labels: Any) -> Array:
    """Numbers, dates (in UTC if they have a zone) or text: the types that a netCDF file of results can hold."""
    pd = optional_module("pandas", "long tables")
    labels = pd.Index(labels.tolist())
    if labels.inferred_type in ("date", "datetime", "datetime64"):
        return pd.to_datetime(labels, utc=True).tz_localize(None).to_numpy()
    return labels.to_numpy() if labels.dtype.kind in "biufm" else labels.map(str).to_numpy(object)


def _has_repeats(codes: list[Array], shape: tuple[int, ...]) -> bool:
    taken = np.zeros(shape, bool)
    taken[tuple(codes)] = True
    return bool(np.count_nonzero(taken) < len(codes[0]))


def _refuse_repeats(keys: Any, cells: Array) -> NoReturn:
    distinct, counts = np.unique(cells, return_counts=True)
    first, second = keys.index[cells == distinct[counts.argmax()]][:2]
    key = ", ".join(f"{dim}={label}" for dim, label in keys.loc[first].items())
    raise Unusable(
        f"has repeated keys: rows {first} and {second} both have {key}; "
        "average the duplicates, or add a column that tells them apart"
    )


def _superfluous_mode(codes: list[Array], shape: tuple[int, ...]) -> int | None:
    """Find a column that is new in every row, or without which the rows already fill most of a grid, once each."""
    if (rows := len(codes[0])) < _ENOUGH_ROWS:
        return None
    for mode in reversed(range(len(shape))):
        others, sizes = codes[:mode] + codes[mode + 1 :], shape[:mode] + shape[mode + 1 :]
        if math.prod(sizes) > 1 and shape[mode] == rows:
            return mode
        filled = shape[mode] > 1 and rows <= math.prod(sizes) < 2 * rows and rows not in sizes
        if filled and not _has_repeats(others, sizes):
            return mode
    return None
