"""Send a notebook's cached functions to workers.

cloudpickle sends a notebook's plain functions whole, but one under `functools.cache` by a name that no worker has.
"""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

import cloudpickle

from spikecore.reproduce.storage.digest import running_digest

_received: dict[Hashable, Callable[..., Any]] = {}


def send_whole() -> None:
    """Teach cloudpickle, which both joblib and Dask use. Plain pickle stays as it is."""
    cloudpickle.Pickler.dispatch_table[type(functools.cache(print))] = _reduce


def _reduce(cached: Any) -> Any:
    home = None if cached.__module__ == "__main__" else sys.modules.get(cached.__module__)
    if getattr(home, getattr(cached, "__qualname__", ""), None) is cached:
        return cached.__reduce__()
    function, parameters = cached.__wrapped__, cached.cache_parameters()
    return _rebuild, ((cached.__module__, running_digest(function, parameters)), function, parameters)


def _rebuild(identity: Hashable, function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    """A worker keeps its cache from one task to the next, for as long as the code is the same."""
    return _received.setdefault(identity, functools.lru_cache(**parameters)(function))
