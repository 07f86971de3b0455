"""Perform one draw of an experiment, here or in a worker that is sent the code."""

import functools
import io
import pickle
import sys
import uuid
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from spikecore.reproduce.plan import Key, Point, Replicate, Task
from spikecore.reproduce.storage import provenance
from spikecore.reproduce.storage.digest import running_digest


class UnsendableError(ValueError):
    """A worker cannot be given the code that this process holds."""


class Code(NamedTuple):
    replicate: Replicate
    methods: Mapping[str, Any]


class Outcome(NamedTuple):
    """A task's measures by row key, and where they were computed."""

    measures: dict[Key, tuple[float, ...]]
    environment: dict[str, Any]


def perform(code: Code, task: Task) -> Outcome:
    variants = [Point(**vars(v), method=code.methods[v.estimator]) if code.methods else v for v in task.variants]
    measured = [tuple(map(float, values)) for values in code.replicate(task.cell, variants, task.seed)]
    if len(measured) != len(task.keys):
        raise ValueError(f"{code.replicate.__name__} gave {len(measured)} results for {len(task.keys)} variants")
    return Outcome(dict(zip(task.keys, measured, strict=True)), provenance.environment())


_CACHED = type(functools.cache(print))
_opened: dict[uuid.UUID, Code] = {}


class Parcel:
    """Code that is packed once, and opened once in each worker."""

    def __init__(self, code: Code) -> None:
        pickler = _Pickler(packed := io.BytesIO())
        try:
            pickler.dump(code)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise UnsendableError(f"its code cannot be sent to the workers ({error})") from None
        # As an array, a large one reaches local workers through one shared file.
        self._content, self._name = np.frombuffer(packed.getvalue(), np.uint8), uuid.uuid4()
        self._imported, self._digest = cloudpickle.dumps(pickler.imported), running_digest(*pickler.imported)

    def perform(self, task: Task) -> Outcome:
        if (code := _opened.get(self._name)) is None:
            try:
                code, imported = pickle.loads(self._content.data), pickle.loads(self._imported)
            except Exception as error:
                raise UnsendableError(f"the workers cannot load its code ({type(error).__name__}: {error})") from None
            if running_digest(*imported) != self._digest:
                raise UnsendableError("a worker runs other code: it has another version of Python, or of a module")
            _opened.clear()
            _opened[self._name] = code
        return perform(code, task)


class _Pickler(cloudpickle.Pickler):
    """It lists what goes by name, since a worker imports that itself and may find another version."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.imported: list[Any] = []

    def reducer_override(self, thing: Any) -> Any:
        # cloudpickle sends a notebook's functions whole, but one under `functools.cache` by a name that no worker has.
        if type(thing) is _CACHED:
            home = None if thing.__module__ == "__main__" else sys.modules.get(thing.__module__)
            if getattr(home, getattr(thing, "__name__", ""), None) is not thing:
                return _cached, (thing.__wrapped__, thing.cache_parameters())
        reduced = super().reducer_override(thing)
        if reduced is NotImplemented and isinstance(thing, (FunctionType, type, ModuleType, _CACHED)):
            self.imported.append(thing)
        return reduced


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
