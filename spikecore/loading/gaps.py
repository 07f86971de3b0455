"""Turn whatever stands for a missing entry into NaN."""

from numbers import Real
from typing import Any

import numpy as np

from spikecore.core.options import Array
from spikecore.loading.choosing import require_room


def number_or_marker(missing: Any) -> tuple[float | None, str | None]:
    """Sort the option `missing` into a number or a text. A command line gives numbers as text too."""
    if missing is None:
        return None, None
    if isinstance(missing, bool) or not isinstance(missing, Real | str):
        raise TypeError(f"missing must be one number, or a text in a CSV file, not {missing!r}")
    try:
        return float(missing), None
    except ValueError:
        return None, str(missing)


def with_gaps(array: Array, number: float) -> Array:
    require_room("an array with gaps", array.shape, float_type(array).itemsize + 1)
    with np.errstate(over="ignore"):  # A Python float is compared in the array's precision, as it was stored.
        return nan_where(array, array == number)


def nan_where(array: Array, hidden: Array) -> Array:
    result = np.array(array, dtype=float_type(array))
    result[hidden] = np.nan
    return result


def float_type(array: Array) -> np.dtype[Any]:
    return array.dtype if array.dtype.kind in "fc" else np.dtype(np.float64)
