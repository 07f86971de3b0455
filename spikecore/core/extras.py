"""Import a library that spikecore does not require, at the moment it is needed."""

import importlib
from typing import Any


def optional_module(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"{name} is needed for {purpose}: pip install {name}") from error
