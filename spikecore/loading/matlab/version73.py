"""A .mat file of version 7.3 is HDF5 with the axes reversed, and with references for cells and struct arrays."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from spikecore.core.options import Array
from spikecore.loading.choosing import SPARSE, Skipped, Stored, pieced_together
from spikecore.loading.matlab.naming import NUMBER_TYPES, Address, squeezed, unread_object, wanted


def hdf5_contents(root: Any, variable: str | None) -> Iterator[Stored | Skipped]:
    for name in wanted([name for name in root if not name.startswith("#")], variable):
        yield from _walk(root[name], Address(name, name))


def _walk(node: Any, address: Address) -> Iterator[Stored | Skipped]:
    matlab_class = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
    if "MATLAB_empty" in node.attrs or matlab_class == "function_handle":
        return
    if "MATLAB_sparse" in node.attrs:
        if len(squeezed((node.attrs["MATLAB_sparse"], len(node["jc"]) - 1))) > 1:
            yield Skipped(address.name, SPARSE)
    elif hasattr(node, "keys"):
        yield from pieced_together(address.name, f"{address.name}.", node)
        for field in node:
            yield from _walk(node[field], address.field(field))
    elif node.dtype == object:
        for inner, reference in address.elements(node[...].T):
            yield from _walk(node.file[reference], inner)
    elif matlab_class in NUMBER_TYPES or not matlab_class:
        read = partial(_read, node, matlab_class)
        yield Stored(address.name, squeezed(node.shape[::-1]), node.dtype.itemsize, read, address.linear)
    else:
        yield from unread_object(address.name, matlab_class)


def _read(dataset: Any, matlab_class: str) -> Array:
    array = dataset[...].T.squeeze()
    if array.dtype.names:
        return array["real"] + 1j * array["imag"]
    return array.astype(NUMBER_TYPES.get(matlab_class, array.dtype), copy=False)
