"""Read a tensor from a file, without unpickling anything."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spikecore.core.options import Array


def load_tensor(path: str | os.PathLike[str], variable: str | None = None) -> Array:
    """Return the tensor in a .npy, .npz or .mat file.

    Parameters
    ----------
    path : str or path
        A .npy file is mapped read-only, not loaded. A .mat file may be of version 5 to 7.3, and needs the
        ``mat`` extra; its axes of length 1 are dropped.
    variable : str, optional
        Which array, as in ``"X"``, ``"EEM.data"`` or ``"trials[2]"`` (counting from 0), or a struct that holds
        just one. By default, the only numeric array of order 3 or more, or else the only matrix.
    """
    file = Path(path).expanduser()
    readers = {".npy": _read_numpy, ".npz": _read_numpy, ".mat": _read_matlab}
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    if (reader := readers.get(file.suffix.lower())) is None:
        raise ValueError(f"{file} must be a .npy, .npz or .mat file")
    try:
        content = reader(file)
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # The readers raise a dozen types for a damaged file.
        if "pickle" in str(error) or "Python objects" in str(error):
            cause = "it holds Python objects, which are never unpickled, or it is truncated or not a NumPy file"
            raise ValueError(f"{file} cannot be read: {cause}") from None
        raise ValueError(f"{file} cannot be read: it is truncated, damaged or of another format ({error})") from error
    if isinstance(content, np.ndarray) and variable is not None:
        raise ValueError(f"{file} holds one unnamed array, so leave out variable")
    return _choose(file, dict(_arrays(content, "")), variable)


def _read_numpy(file: Path) -> Any:
    with file.open("rb") as handle:  # Given a path, NumPy leaves a damaged archive open.
        if handle.read(2) != b"PK":
            return np.load(file, mmap_mode="r", allow_pickle=False)
        handle.seek(0)
        archive, arrays = np.load(handle, allow_pickle=False), {}
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
        return arrays


def _read_matlab(file: Path) -> Any:
    try:
        import pymatreader
    except ImportError as error:
        raise ImportError("reading .mat files needs pymatreader: pip install pymatreader") from error
    with warnings.catch_warnings(action="ignore"):  # It warns about strings and classes that we do not need.
        return pymatreader.read_mat(file)


def _arrays(content: Any, name: str) -> Iterator[tuple[str, Array]]:
    """Walk structs, objects and cells for numeric arrays of order 2 or more."""
    if isinstance(content, dict):
        if not {"subs", "vals", "size"} <= content.keys():  # The subscripts of a sparse tensor are not data.
            for field, value in content.items():
                if not field.startswith(("__", "#")):
                    yield from _arrays(value, f"{name}.{field}" if name else field)
    elif isinstance(content, list) or (isinstance(content, np.ndarray) and content.dtype == object and content.ndim):
        for index, value in enumerate(content):
            yield from _arrays(value, f"{name}[{index}]")
    elif isinstance(content, np.ndarray) and content.dtype.kind in "biufc" and content.ndim >= 2 and content.size:
        yield name, content


def _choose(file: Path, arrays: dict[str, Array], variable: str | None) -> Array:
    if not arrays:
        raise ValueError(f"{file} holds no tensor: it has no dense numeric array with 2 or more dimensions")
    if variable in arrays:
        return arrays[variable]
    names = [name for name in arrays if variable is None or name.startswith((f"{variable}.", f"{variable}["))]
    names = [name for name in names if arrays[name].ndim > 2] or names
    if len(names) == 1:
        return arrays[names[0]]
    listing = ", ".join(f"{name} {arrays[name].shape}" for name in sorted(names or arrays))
    problem = "holds several tensors" if names else f"has no tensor named {variable!r}"
    raise ValueError(f"{file} {problem}; choose one with variable: {listing}")
