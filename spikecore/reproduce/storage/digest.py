"""Numbers that change whenever a function does, or anything that it calls or reads."""

import copyreg
import dataclasses
import hashlib
import importlib.util
import inspect
import operator
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property
from pathlib import PurePath
from pickle import PicklingError, whichmodule  # type: ignore[attr-defined]
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from spikecore.reproduce.storage import source

# Nine digits: R reads them as integers, and they cannot be taken for a revision that was numbered by hand.
SMALLEST = 10**8
# What these reach is decided only when they run.
_BY_NAME = {"globals", "eval", "exec", "__import__", "get_ipython", "from_notebook", "import_module"}
_BY_NAME |= {"importlib.import_module", "sys.modules", "spikecore.reproduce.from_notebook"}


class UndescribableError(ValueError):
    """A change in this code might go unnoticed."""


def own_digest(*things: Any) -> int:
    """Of the reader's code as it is written, the same on any machine. spikecore and other packages count by name."""
    return _Walk(running=False).number(things)


def running_digest(*things: Any) -> int:
    """Of the reader's code and spikecore's, as this version of Python holds them. It needs no source."""
    return _Walk(running=True).number(things)


@cache
def _is_installed(package: str) -> bool:
    if package in sys.stdlib_module_names or package in ("spikecore", "__main__", ""):
        return package in sys.stdlib_module_names
    spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
    places = [spec.origin or "", *(spec.submodule_search_locations or [])] if spec else []
    return any({"site-packages", "dist-packages"} & set(PurePath(place).parts) for place in places)


class _Walk:
    def __init__(self, *, running: bool) -> None:
        self._running = running
        self._queue: list[Any] = []
        self._met: dict[int, tuple[Any, Any]] = {}  # It holds each object, so that no id is used twice.

    def number(self, things: Any) -> int:
        hashed = hashlib.sha256(ascii(self._describe(things)).encode())
        for code in self._queue:  # It grows as we go.
            hashed.update(self._hash(code))
        return SMALLEST + int.from_bytes(hashed.digest()[:8]) % (9 * SMALLEST)

    def _enters(self, module: str) -> bool:
        package = module.partition(".")[0]
        return self._running if package == "spikecore" else not _is_installed(package)

    def _describe(self, thing: Any) -> Any:
        """A plain value as it is, code by its place in the queue, and data by a hash of its parts."""
        if thing is None or type(thing) in (bool, int, str, bytes):
            return thing
        if type(thing) is float:  # The last digits of a computed constant differ between machines.
            return thing if self._running else (f"{thing:.12e}",)
        if type(thing) is tuple:
            return [self._describe(item) for item in thing]
        if id(thing) not in self._met:
            self._met[id(thing)] = thing, {"place": len(self._queue)}
            if isinstance(thing, FunctionType | type | ModuleType):
                self._queue.append(thing)
            else:
                self._met[id(thing)] = thing, self._hash(thing)
        return self._met[id(thing)][1]

    def _hash(self, thing: Any) -> bytes:
        try:
            described = self._describe(self._name(thing) or self._parts(thing))
        except (PicklingError, TypeError, AttributeError, RuntimeError) as error:
            if not self._running:
                raise UndescribableError(f"it reads a {type(thing).__name__}, which cannot be described") from error
            described = None
        return hashlib.sha256(ascii(described).encode()).digest()

    def _name(self, thing: Any) -> str | None:
        """The name under which a package that we do not enter offers it, if one does."""
        if isinstance(thing, ModuleType):
            return None if self._enters(thing.__name__) else thing.__name__
        home = getattr(thing, "__module__", None) or type(thing).__module__
        if self._enters(home) or (module := sys.modules.get(home)) is None:
            return None
        # Without the private part of its path, and all of spikecore's, since things move there.
        prefix = "spikecore" if home.startswith("spikecore") else home.lstrip("_").partition("._")[0]
        with suppress(AttributeError, TypeError):
            if isinstance(thing, type) or operator.attrgetter(thing.__qualname__)(module) is thing:
                return f"{prefix}.{thing.__qualname__}"
        return next((f"{prefix}.{name}" for name, value in list(vars(module).items()) if value is thing), None)

    def _parts(self, thing: Any) -> tuple[Any, ...]:
        match thing:
            case FunctionType():
                held = thing.__defaults__, thing.__kwdefaults__, thing.__closure__, vars(thing)
                entered = self._enters(thing.__globals__.get("__name__", ""))
                return (*held, *self._body(thing)) if entered else (*held, thing.__code__.co_qualname)
            case type():
                return type(thing), thing.__name__, thing.__bases__, *_members(thing)
            case ModuleType():
                offered = getattr(thing, "__all__", None) if thing.__name__.startswith("spikecore") else None
                return tuple((n, getattr(thing, n)) for n in sorted(offered or vars(thing)) if n[:2] != "__")
            case CellType():
                return () if thing == CellType() else (thing.cell_contents,)
            case MethodType():
                return thing.__func__, thing.__self__
            case staticmethod() | classmethod() | cached_property() | property():
                return type(thing), *(getattr(thing, n, None) for n in ("__func__", "func", "fget", "fset", "fdel"))
            case Enum():
                return type(thing), thing.name, thing.value, {k: v for k, v in vars(thing).items() if k[-1] != "_"}
            case MappingProxyType():
                return tuple(thing.items())
            case WeakKeyDictionary():  # The cache of `singledispatch`.
                return ()
        if type(thing) in (set, frozenset):
            return tuple(sorted(ascii(self._describe(item)) for item in sorted(thing, key=repr)))
        if type(thing) in (np.ndarray, np.memmap) or isinstance(thing, np.generic):
            return self._array(np.asarray(thing))
        return self._as_pickled(thing)

    def _array(self, array: Any) -> tuple[Any, ...]:
        if array.dtype.hasobject:
            return array.shape, array.tolist()
        if array.dtype.kind == "f" and not self._running:  # As for a float, but one of many is likelier to round apart.
            fractions, powers = np.frexp(array)
            content = fractions.astype("<f4").tobytes() + powers.tobytes()
        else:
            content = array.tobytes()
        return array.shape, str(array.dtype), hashlib.sha256(content).digest()

    def _as_pickled(self, thing: Any) -> tuple[Any, ...]:
        """Pickle's protocol gives all that is needed to build an object again."""
        reduced = copyreg.dispatch_table.get(type(thing), lambda _: thing.__reduce_ex__(4))(thing)
        is_own = self._enters(type(thing).__module__)
        if not isinstance(reduced, str):
            reduced = tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)
        elif not (is_own or hasattr(thing, "__wrapped__")) and self._enters(whichmodule(thing, reduced)):
            raise PicklingError("compiled code has only its name, and this is no installed package's")
        state = object.__getstate__(thing) if is_own else None  # A class's own __getstate__ may leave something out.
        return type(thing), reduced, state, getattr(thing, "__wrapped__", None)

    def _body(self, function: FunctionType) -> Iterator[Any]:
        yield (source.as_compiled if self._running else source.as_written)(function.__code__)
        chains, imports = source.references(function.__code__)
        used = {name for _, _, wanted in imports for name in wanted}
        for name, *attributes in chains:
            value = function.__globals__.get(name)
            used |= {name, f"{value.__name__}.{attributes[0]}" if attributes and inspect.ismodule(value) else name}
            # Also through spikecore's modules, into which a reader may have put a function.
            while attributes and inspect.ismodule(value) and not _is_installed(value.__name__.partition(".")[0]):
                value = getattr(value, attributes.pop(0), None)
            yield value
        for name, level, wanted in imports:
            with suppress(ImportError):
                if level or self._enters(name):
                    module = __import__(name, function.__globals__, None, wanted, level)
                    yield tuple(getattr(module, each, None) for each in wanted) or module
        if not self._running and (found := used & _BY_NAME):
            raise UndescribableError(f"{function.__name__} uses {min(found)}, which may reach anything")


def _members(kind: type) -> Iterator[Any]:
    """What was written in a class, without what Python adds, which differs between its versions."""
    if dataclasses.is_dataclass(kind):
        yield tuple((f.name, f.default, f.default_factory, f.compare) for f in dataclasses.fields(kind))
    yield dict(choices := getattr(kind, "__members__", {})), getattr(kind, "_field_defaults", None)
    for name, member in sorted(vars(kind).items()):
        if isinstance(function := inspect.unwrap(getattr(member, "__func__", member)), FunctionType):
            maker = function.__globals__.get("__name__", "")
            is_added = maker in ("enum", "dataclasses", "collections", "typing") or maker.startswith("namedtuple_")
            is_added |= "__create_fn__" in function.__code__.co_qualname or "annotate" in name
        else:
            is_special = name[:2] == name[-2:] == "__" or (issubclass(kind, Enum) and name[0] == name[-1] == "_")
            is_added = (is_special and name != "__call__") or name == "_abc_impl" or name in choices
        if not is_added:
            yield name, member
