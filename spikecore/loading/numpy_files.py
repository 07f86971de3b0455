"""NumPy's .npy and .npz files."""

import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.choosing import Skipped, Stored, Unusable, pieced_together, read_chosen

_PICKLED = "Python objects, which are never unpickled"


def read_numpy(file: Path, variable: str | None) -> tuple[Array, Labels]:
    with file.open("rb") as handle:
        if handle.read(2) == b"PK":
            with np.lib.npyio.NpzFile(handle, allow_pickle=False) as archive:
                return read_chosen(_contents(archive), variable)
        handle.seek(0)
        shape, dtype = _header(handle)
    if dtype.hasobject:
        raise Unusable(f"cannot be read: it holds {_PICKLED}")
    if variable is not None:
        raise Unusable("holds one unnamed array, so leave out variable")
    if dtype.kind not in "biufc" or len(shape) < 2 or not all(shape):
        raise Unusable(f"holds no tensor: its array has shape {shape} and type {dtype}")
    return np.load(file, mmap_mode="r", allow_pickle=False), Labels.of(None, shape)


def _contents(archive: Any) -> Iterator[Stored | Skipped]:
    headers = dict(_headers(archive.zip))
    has_tensor = any(len(shape) > 2 and dtype.kind in "biufc" for shape, dtype in headers.values())
    yield from pieced_together("", "", headers)
    for name, (shape, dtype) in headers.items():
        if dtype.kind in "biufc":
            yield Stored(name, shape, dtype.itemsize, partial(archive.__getitem__, name))
        elif dtype.hasobject and not (has_tensor and len(shape) == 1):  # Beside a tensor, a list is its labels.
            yield Skipped(name, _PICKLED)
        elif dtype.names and len(shape) > 1:
            yield Skipped(name, "an array of records")


def _headers(archive: zipfile.ZipFile) -> Iterator[tuple[str, tuple[tuple[int, ...], np.dtype[Any]]]]:
    for member in archive.namelist():
        if member.endswith(".npy"):
            with archive.open(member) as handle:
                yield member.removesuffix(".npy"), _header(handle)


def _header(handle: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    # Version 3 differs from 2 only in the encoding of the names of a record's fields.
    read = npy.read_array_header_1_0 if npy.read_magic(handle) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(handle)
    return shape, dtype
