"""What the things in a .mat file are called, whatever its version."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikecore.core.options import Array
from spikecore.loading.choosing import Skipped

_NAMED_ALIKE = ("double", "single", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
NUMBER_TYPES = {name: name for name in _NAMED_ALIKE} | {"logical": "bool"}
_NEVER_DATA = {"char", "string", "datetime", "duration", "calendarDuration", "categorical", "function_handle"}


@dataclass(frozen=True)
class Address:
    """An element of a 2 x 3 cell is ``c[1][2]`` by its subscripts, and ``c[5]`` when counted down the columns."""

    name: str
    linear: str

    def field(self, field: str) -> "Address":
        return Address(f"{self.name}.{field}", f"{self.linear}.{field}")

    def elements(self, container: Array) -> Iterator[tuple["Address", Any]]:
        container = np.asarray(container).squeeze()
        for count, backwards in enumerate(np.ndindex(container.shape[::-1])):
            index = backwards[::-1]
            subscripts = "".join(f"[{i}]" for i in index)
            yield Address(self.name + subscripts, self.linear + f"[{count}]" * bool(index)), container[index]


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(size) for size in shape if size != 1)


def wanted(names: Collection[str], variable: str | None) -> Collection[str]:
    """The variables to look into: the one asked for, or else all, so that they can be listed."""
    top = re.split(r"[.\[]", variable or "")[0]
    return [top] if top in names else names


def unread_object(name: str, matlab_class: str) -> Iterator[Skipped]:
    if matlab_class not in _NEVER_DATA:
        yield Skipped(name, f"a MATLAB {matlab_class} object")
