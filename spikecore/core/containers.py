"""Take the array out of another library's container, with its mask and without importing that library."""

import math
from typing import Any

import numpy as np

from spikecore.core.labels import is_instance

_MOST_KEYS = 12
# Independent columns would repeat a key this many times, so keys that never repeat were laid out by design.
_TELLING_REPEATS = 10


def unwrap(data: Any) -> Any:
    """Return an array, masked if `data` hides entries. `np.asarray` alone would drop the mask."""
    if isinstance(data, list | tuple) and data and not np.isscalar(data[0]):
        parts = [unwrap(part) for part in data]
        return np.ma.stack(parts) if any(map(np.ma.isMaskedArray, parts)) else np.asarray(parts)
    if is_instance(data, "xarray", "DataArray") or is_instance(data, "pyttb", "tensor"):
        return unwrap(data.data)
    if is_instance(data, "dask.array", "Array"):
        return unwrap(data.compute())
    if is_instance(data, "scipy.io", "netcdf_variable"):
        return data[...]
    if is_instance(data, "pandas", "DataFrame") and _needs_a_common_type(data.dtypes):
        return data.to_numpy(np.float64, na_value=np.nan)
    return np.asanyarray(data)


def _needs_a_common_type(dtypes: Any) -> bool:
    """Nullable columns, or a mixture with booleans, would come out as Python objects."""
    kinds = set(dtypes)
    plain = len(kinds) == 1 and all(isinstance(kind, np.dtype) for kind in kinds)
    return not plain and all(kind.kind in "biuf" for kind in kinds)


def refuse_long_table(data: Any, name: str) -> None:
    """A data frame with a row for each entry of a grid is not the matrix that it looks like."""
    if not is_instance(data, "pandas", "DataFrame") or not 2 < data.shape[1] <= _MOST_KEYS + 1:
        return
    if not data.columns.is_unique or data.columns.inferred_type != "string":
        return
    levels, rows = data.nunique(dropna=False), len(data)
    for value in (data.columns[-1], levels.idxmax()):
        sizes = levels.drop(value)
        cells, keys = math.prod(sizes.tolist()), list(sizes.index)
        designed = rows == cells or rows**2 > 2 * _TELLING_REPEATS * cells
        if designed and 1 < sizes.max() <= rows / 2 and not data.duplicated(keys).any():
            raise ValueError(
                f"{name} looks like a long table; pivot it with {name}.set_index({keys})[{value!r}].to_xarray(), "
                f"or pass {name}.to_numpy() if it is a matrix"
            )
