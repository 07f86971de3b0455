"""Read a tensor from a file, without unpickling anything."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.choosing import Unusable
from spikecore.loading.csv_text import read_csv, read_excel
from spikecore.loading.gaps import number_or_marker, with_gaps
from spikecore.loading.long_tables import read_parquet
from spikecore.loading.matlab import read_mat
from spikecore.loading.netcdf_hdf5 import read_hdf5, read_netcdf
from spikecore.loading.numpy_files import read_numpy

if TYPE_CHECKING:
    import xarray

_READERS: dict[str, Callable[..., tuple[Array, Labels]]] = {
    ".npy": read_numpy, ".npz": read_numpy, ".mat": read_mat, ".nc": read_netcdf, ".nc4": read_netcdf,
    ".h5": read_hdf5, ".hdf5": read_hdf5, ".csv": read_csv, ".tsv": read_csv, ".parquet": read_parquet,
    ".xlsx": read_excel,
}  # fmt: skip


def load_tensor(path: str | os.PathLike[str], variable: str | None = None, missing: float | str | None = None) -> Array:
    """Return the tensor in a NumPy, MATLAB, netCDF or HDF5 file, or in a long table (CSV, Excel or Parquet).

    Parameters
    ----------
    path : str or path
        Its suffix gives the format. docs/files.md lists the formats, and the extra that each needs.
    variable : str, optional
        Which array, as in ``"X"``, ``"EEM.data"``, ``"trials[2]"`` (counting from 0) or ``"run1/counts"``, or a
        struct or group that holds just one. By default, the only numeric array of order 3 or more, or else the
        only matrix; there is no default if part of the file cannot be read. In a long table it is the column of
        values, by default the last, and the other columns are the modes; in a workbook, ``"sheet/column"``.
    missing : float or str, optional
        A value that stands for a missing entry, such as 0 or -999. In a CSV file it may be text.

    Returns
    -------
    ndarray
        Missing entries are NaN. A .npy file is mapped read-only, not loaded, unless `missing` is given.
        An array from a .mat file loses its axes of length 1.

    Examples
    --------
    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/survey.npz", counts=[[1, -999], [3, 4]])
    ...     load_tensor(f"{folder}/survey.npz", missing=-999)
    array([[ 1., nan],
           [ 3.,  4.]])
    """
    return read(path, variable, missing)[0]


def load_labelled(
    path: str | os.PathLike[str], variable: str | None = None, missing: float | str | None = None
) -> "xarray.DataArray":
    """Return the tensor of `load_tensor` with the file's names and coordinates. This needs xarray.

    Parameters
    ----------
    path, variable, missing
        As in `load_tensor`.

    Returns
    -------
    xarray.DataArray
        Its name is that of the variable that was read, or None for a .npy file. Modes that the file does not
        name are ``mode_0``, ``mode_1``, ...

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "rain.csv")
    ...     _ = file.write_text("city,year,mm\\nBern,2020,1037\\nBern,2021,1129\\nChur,2020,936\\n")
    ...     X = load_labelled(file)
    >>> X.name, X.dims, X.sel(city="Chur").values
    ('mm', ('city', 'year'), array([936.,  nan]))
    """
    optional_module("xarray", "load_labelled")  # Before a long read, not after it.
    array, labels = read(path, variable, missing)
    return labels.tensor(array)


def read(path: str | os.PathLike[str], variable: str | None, missing: float | str | None) -> tuple[Array, Labels]:
    """Return the tensor of `load_tensor` and its labels, without importing xarray for them."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    if (reader := _READERS.get(file.suffix.lower())) is None:
        raise ValueError(f"{file} must be a .npy, .npz or .mat file, or one of {', '.join(list(_READERS)[3:])}")
    if not isinstance(variable, str | None):
        raise TypeError(f"variable must be a name in quotes, not {variable!r}")
    number, marker = number_or_marker(missing)
    if marker is not None and reader not in (read_csv, read_excel):
        raise ValueError(f"missing must be a number for a {file.suffix} file, not {missing!r}")
    with _one_line_errors(file):
        array, labels = reader(file, variable, *([] if marker is None else [marker]))
        return (array if number is None else with_gaps(array, number)), labels


@contextmanager
def _one_line_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError, PermissionError):
        raise
    except Unusable as error:
        raise ValueError(" ".join(f"{file} {error}".splitlines())) from None
    except Exception as error:  # The libraries raise a dozen types for a damaged file.
        detail = str(error).strip().partition("\n")[0]
        raise ValueError(f"{file} cannot be read: it is truncated, damaged or of another format ({detail})") from error
