"""A .mat file up to version 7, through SciPy, one variable at a time."""

import io
import os
import struct
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from spikecore.core.machine import memory_limit
from spikecore.core.options import Array
from spikecore.loading.choosing import SPARSE, Skipped, Stored, pieced_together
from spikecore.loading.matlab.naming import NUMBER_TYPES, Address, squeezed, unread_object, wanted

# Codes of the MAT-file format: an element's type, and two classes of array.
_COMPRESSED, _SPARSE_CLASS, _OPAQUE_CLASS = 15, 5, 17
_HEADER_BYTES = 128
_PEEK_BYTES = 2**16


@dataclass(frozen=True)
class _Heading:
    name: str
    shape: tuple[int, ...]
    matlab_class: str
    nbytes: int = 0
    compressed_at: range | None = None


def classic_contents(handle: IO[bytes], major: int, variable: str | None) -> Iterator[Stored | Skipped]:
    from scipy.io import whosmat

    found = _headings(handle) if major else (_Heading(name, shape, kind) for name, shape, kind in whosmat(handle))
    headings = {heading.name: heading for heading in found if not heading.name.startswith("__")}
    for name in wanted(headings, variable):
        heading = headings[name]
        shape, matlab_class = squeezed(heading.shape), heading.matlab_class
        if matlab_class in NUMBER_TYPES:
            yield Stored(name, shape, np.dtype(NUMBER_TYPES[matlab_class]).itemsize, partial(_read, handle, heading))
        elif matlab_class == "sparse":
            yield from [Skipped(name, SPARSE)] * (len(shape) > 1)
        elif matlab_class not in ("struct", "cell", "object", "function"):
            yield from unread_object(name, matlab_class)
        elif heading.nbytes > memory_limit():
            yield Skipped(name, f"a {matlab_class} of {heading.nbytes / 2**30:,.1f} GiB, too large for memory")
        else:
            yield from _container(handle, heading)


def _headings(handle: IO[bytes]) -> Iterator[_Heading]:
    """SciPy's `whosmat` gives no sizes and fails on a file with any classdef object, so it gets one head at a time."""
    from scipy.io import loadmat, whosmat

    end = handle.seek(0, os.SEEK_END)
    handle.seek(0)
    header = handle.read(_HEADER_BYTES)
    order = "<" if header.endswith(b"IM") else ">"
    while tag := handle.read(8):
        element, length = struct.unpack(f"{order}2I", tag)
        if (following := handle.tell() + length) > end:
            raise EOFError(f"it lacks {following - end:,} bytes")
        head = handle.read(min(length, _PEEK_BYTES))
        head = zlib.decompressobj().decompress(head, _PEEK_BYTES) if element == _COMPRESSED else tag + head
        handle.seek(following)
        _, nbytes, _, _, flags = struct.unpack_from(f"{order}5I", head)
        if flags & 0xFF == _OPAQUE_CLASS:
            ((key, value),) = [item for item in loadmat(io.BytesIO(header + head)).items() if item[0][0] != "_"]
            name = value["s0"].item().decode() if "s0" in value.dtype.names else key
            yield _Heading(name, (), _opaque_class(value), nbytes)
        else:
            ((name, shape, matlab_class),) = whosmat(io.BytesIO(header + head))
            span = range(following - length - len(tag), following) if element == _COMPRESSED else None
            yield _Heading(name, shape, "sparse" if flags & 0xFF == _SPARSE_CLASS else matlab_class, nbytes, span)


def _opaque_class(value: Any) -> str:
    """SciPy 1.18 renamed the field."""
    return value["s2"].item().decode() if "s2" in value.dtype.names else str(value["_Class"].item())


def _load(handle: IO[bytes], heading: _Heading, *, mat_dtype: bool) -> Any:
    from scipy.io import loadmat

    if span := heading.compressed_at:  # On its way here, SciPy would inflate a block of every earlier variable.
        handle.seek(0)
        header = handle.read(_HEADER_BYTES)
        handle.seek(span.start)
        handle = io.BytesIO(header + handle.read(len(span)))
    return loadmat(handle, variable_names=[heading.name], mat_dtype=mat_dtype, chars_as_strings=False)[heading.name]


def _read(handle: IO[bytes], heading: _Heading) -> Array:
    """MATLAB stores whole numbers in the smallest type that holds them, whatever their class."""
    array = _load(handle, heading, mat_dtype=False).squeeze()
    return array if array.dtype.kind == "c" else array.astype(NUMBER_TYPES[heading.matlab_class], copy=False)


def _container(handle: IO[bytes], heading: _Heading) -> Iterator[Stored | Skipped]:
    address = Address(heading.name, heading.name)
    with warnings.catch_warnings(record=True, action="always") as caught:
        typed = _load(handle, heading, mat_dtype=True)
    # `mat_dtype` restores the classes but discards imaginary parts.
    lossy = any(warning.category is np.exceptions.ComplexWarning for warning in caught)
    return _walk(typed, _load(handle, heading, mat_dtype=False) if lossy else typed, address)


def _walk(typed: Any, raw: Any, address: Address) -> Iterator[Stored | Skipped]:
    from scipy.io.matlab import MatlabFunction, MatlabOpaque
    from scipy.sparse import issparse

    if issparse(typed):
        yield from [Skipped(address.name, SPARSE)] * (len(squeezed(typed.shape)) > 1)
    elif isinstance(typed, MatlabOpaque):
        yield from unread_object(address.name, _opaque_class(typed))
    elif isinstance(typed, MatlabFunction) or not isinstance(typed, np.ndarray):
        return
    elif typed.dtype.names:
        yield from pieced_together(address.name, f"{address.name}.", typed.dtype.names)
        for field in typed.dtype.names:
            yield from _walk(np.asarray(typed)[field], np.asarray(raw)[field], address.field(field))
    elif typed.dtype == object:
        for (inner, element), (_, raw_element) in zip(address.elements(typed), address.elements(raw), strict=True):
            yield from _walk(element, raw_element, inner)
    elif typed.dtype.kind in "biufc":
        array = raw if raw.dtype.kind == "c" else typed
        yield Stored(address.name, squeezed(array.shape), array.itemsize, array.squeeze, address.linear)
