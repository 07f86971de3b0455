"""A number that changes whenever a function does, or anything that it calls or reads.

The walk enters the reader's code and spikecore's. Other installed packages count by name alone.
"""

import dataclasses
import hashlib
import importlib
import importlib.util
import pickle
import sys
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from pathlib import PurePath
from types import CodeType, EllipsisType, FunctionType, MethodType, ModuleType
from typing import Any, get_origin

import joblib
import numpy as np

from spikecore.reproduce.storage import source

# Nine digits: R reads them as integers, and they cannot be taken for a revision that was numbered by hand.
SMALLEST = 10**8


def digest(*things: Any) -> int:
    """The same on every machine and in every kernel, for the same source."""
    return _Walk(source.as_written).number(things)


def running_digest(*things: Any) -> int:
    """The same in two processes of one Python that hold the same code; it needs no source."""
    return _Walk(source.as_compiled).number(things)


def _exists(module: str) -> bool:
    return module in sys.modules or importlib.util.find_spec(module.partition(".")[0]) is not None


@cache
def _is_foreign(module: str) -> bool:
    if (package := module.partition(".")[0]) in ("spikecore", "__main__", ""):
        return False
    if package in sys.stdlib_module_names:
        return True
    spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
    places = [spec.origin or "", *(spec.submodule_search_locations or [])] if spec else []
    return any({"site-packages", "dist-packages"} & set(PurePath(place).parts) for place in places)


class _Walk:
    def __init__(self, read: Callable[[CodeType], str]) -> None:
        self._read = read
        self._met: list[Any] = []
        self._places: dict[int, int] = {}

    def number(self, thing: Any) -> int:
        hashed = hashlib.sha256(ascii(self._describe(thing)).encode())
        for met in self._met:  # It grows as we go.
            hashed.update(ascii(self._describe(self._parts(met))).encode())
        return SMALLEST + int.from_bytes(hashed.digest()[:8]) % (9 * SMALLEST)

    def _describe(self, thing: Any) -> Any:
        """A plain value as it is; any other by its place in the queue."""
        match thing:
            case float():
                return f"{thing:.12e}"  # The last digits of a computed constant differ between machines.
            case np.generic():
                return self._describe(thing.item())
            case None | int() | str() | bytes() | complex() | range() | EllipsisType():
                return thing
            case np.ndarray() if thing.dtype.kind == "f":
                fractions, powers = np.frexp(thing)
                return thing.shape, hashlib.sha256(fractions.astype("<f4").tobytes() + powers.tobytes()).hexdigest()
            case tuple():
                return [self._describe(item) for item in thing]
            case set() | frozenset():
                return [self._describe(item) for item in sorted(thing, key=repr)]
        if id(thing) not in self._places:
            self._places[id(thing)] = len(self._met)
            self._met.append(thing)
        return "object", self._places[id(thing)]

    def _parts(self, thing: Any) -> tuple[Any, ...]:
        match thing:
            case list():
                return tuple(thing)
            case Mapping():
                return tuple(thing.items())
            case partial():
                return thing.func, thing.args, tuple(sorted(thing.keywords.items()))
            case MethodType():
                return thing.__func__, thing.__self__
            case property():
                return (thing.fget,)
            case cached_property():
                return (thing.func,)
            case ModuleType() if not _is_foreign(thing.__name__):
                names = getattr(thing, "__all__", None) or [name for name in vars(thing) if name[:2] != "__"]
                return tuple((name, getattr(thing, name)) for name in sorted(names))
            case FunctionType() if not _is_foreign(thing.__globals__.get("__name__", "")):
                return self._function(thing)
            case type() if not _is_foreign(thing.__module__):
                return _members(thing)
        if not _is_foreign(type(thing).__module__):
            return type(thing), tuple(sorted(getattr(thing, "__dict__", {}).items()))
        return _foreign(thing)

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        chains, imports = source.references(function.__code__)
        used = []
        for name, *attributes in chains:
            value = function.__globals__.get(name)
            while attributes and isinstance(value, ModuleType) and not _is_foreign(value.__name__):
                value = getattr(value, attributes.pop(0), None)
            used.append(value)
        used += [importlib.import_module(name) for name in imports if _exists(name) and not _is_foreign(name)]
        enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
        defaults = function.__defaults__, tuple(sorted((function.__kwdefaults__ or {}).items()))
        return self._read(function.__code__), defaults, enclosed, tuple(used)


def _members(kind: type) -> tuple[Any, ...]:
    """A class's bases, fields and members, without those that Python adds."""
    generated = dataclasses.is_dataclass(kind)

    def is_written(name: str, member: Any) -> bool:
        if name[:2] != "__":
            return name != "_abc_impl"
        is_own = isinstance(member, FunctionType) and member.__globals__.get("__name__") not in sys.stdlib_module_names
        return is_own and not (generated and member.__code__.co_filename == "<string>") and "annotate" not in name

    fields = tuple(field.name for field in dataclasses.fields(kind)) if generated else ()
    return kind.__bases__, fields, tuple(item for item in sorted(vars(kind).items()) if is_written(*item))


def _foreign(thing: Any) -> tuple[Any, ...]:
    """The name of another package's function or class, with any of ours that it wraps; or an object's content."""
    if isinstance(thing, ModuleType):
        return (thing.__name__,)
    if get_origin(thing) or type(thing).__module__ == "typing":  # NumPy's aliases change from version to version.
        return ()
    if isinstance(name := getattr(thing, "__name__", None), str):
        wrapped = getattr(thing, "__wrapped__", None)
        return name, wrapped if wrapped and not _is_foreign(
            getattr(wrapped, "__module__", None) or "builtins"
        ) else None
    try:
        return (joblib.hash(thing),)
    except (pickle.PicklingError, TypeError, AttributeError):  # An open file, a lock: no data.
        return (type(thing).__name__,)
