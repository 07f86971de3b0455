"""Pivot a long table, with one row for each entry, into a tensor."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels, storable
from spikecore.core.options import Array
from spikecore.loading.choosing import Unusable, listing, require_room

LAYOUT = "a long table starts with one header row, and has a column for each of 2 or more modes and one of values"
# In fewer rows, a column may look superfluous by chance.
_ENOUGH_ROWS = 20
_TOTAL = r"(?i)\b((sub)?totals?|sum|all|overall|gesamt|summe)\b"


def read_parquet(file: Path, variable: str | None) -> tuple[Array, Labels]:
    pd = optional_module("pandas", "Parquet files")
    optional_module("pyarrow", "Parquet files")
    table = pd.read_parquet(file, engine="pyarrow")
    table = table.reset_index([name for name in table.index.names if name is not None])
    table = table.rename(columns=lambda name: unicodedata.normalize("NFC", str(name)))
    table.index = range(1, len(table) + 1)
    name = value_column(list(table), variable)
    values = table.pop(name)
    if values.dtype.kind not in "biuf" and pd.api.types.infer_dtype(values) != "decimal":
        raise Unusable(f"has {values.dtype}, not numbers, in column {name!r}; name the column of values with variable")
    precision = np.float32 if values.dtype.kind == "f" and values.dtype.itemsize == 4 else np.float64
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
    found = [column.factorize() for _, column in keys.items()]
    advice = f"every column but {name!r} is a mode, so remove any that is not"
    if spare := _superfluous_modes([code for code, _ in found]):
        first, modes = keys.columns[spare[0]], keys.columns.delete(spare).tolist()
        cure = f"{advice}, or make the measurements one mode with pandas: table.melt({modes})"
        raise Unusable(f"has a column {first!r} that looks like a note or a measurement; {cure}")
    codes, coords = [], {}
    for dim, (code, labels) in zip(keys, found, strict=True):
        if (code < 0).any():
            raise Unusable(f"has no label in column {dim!r} of row {keys.index[code.argmin()]}; fill or remove the row")
        rank, labels = interpret(dim, labels).factorize(sort=True)
        codes.append(rank[code])
        coords[dim] = storable(labels)
    shape = tuple(map(len, coords.values()))
    require_room(f"the grid of {listing(coords)}", shape, values.itemsize, advice)
    if _has_repeats(codes, shape):
        _refuse_repeats(keys, np.ravel_multi_index(codes, shape))
    array = np.full(shape, np.nan, values.dtype)
    array[tuple(codes)] = values
    for mode, (dim, labels) in enumerate(coords.items()):
        if labels.dtype == object:
            _refuse_false_slices(dim, labels, np.moveaxis(array, mode, 0))
    return array, Labels(tuple(coords), coords, name)


def _refuse_false_slices(dim: str, labels: Array, slices: Array) -> None:
    """Two spellings of one label share out its entries. A total is the sum of the others, or stands nearly alone."""
    first: dict[Any, int] = {}
    for index, label in enumerate(labels):
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
        twin = first.setdefault(Decimal(plain) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", plain) else plain, index)
        if twin < index and np.isnan(slices[twin] + slices[index]).all():
            raise Unusable(f"has both {labels[twin]!r} and {label!r} in column {dim!r}; spell one label in one way")
        if len(labels) > 2 and re.search(_TOTAL, label) and (seen := ~np.isnan(own := slices[index])).any():
            alone = np.count_nonzero(~np.isnan(slices[:, seen])) == seen.sum()
            if alone or np.allclose(np.nansum(slices[:, seen], axis=0), 2 * own[seen], rtol=0.005, atol=0):
                raise Unusable(f"has the total {label!r} among the labels in column {dim!r}; remove those rows")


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


def _superfluous_modes(codes: list[Array]) -> list[int]:
    """Find columns without which the rows already fill most of a grid, once each; or one that is new in every row."""
    rows, modes, shape = len(codes[0]), range(len(codes)), [int(code.max()) + 1 for code in codes]
    trailing = [list(modes[kept:]) for kept in modes[2:-1]]
    for spare in trailing + [[mode] for mode in reversed(modes) if rows >= _ENOUGH_ROWS]:
        kept = [mode for mode in modes if mode not in spare]
        others, sizes = [codes[mode] for mode in kept], [shape[mode] for mode in kept]
        filled = rows <= math.prod(sizes) < 2 * rows and rows not in sizes and min(code.min() for code in others) >= 0
        if filled and min(shape[mode] for mode in spare) > 1 and not _has_repeats(others, tuple(sizes)):
            return spare
    return [mode for mode in modes if shape[mode] == rows >= _ENOUGH_ROWS and math.prod(shape) > rows]
