"""Checks on the options of the public functions."""

import math
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spikecore.core.machine import memory_limit

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = "int | list[int] | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None"


def real(name: str, value: Any, *, above: float = -math.inf, at_least: float = -math.inf) -> float:
    """Return `value` as a float, if it is a finite number in range."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    if number <= above:
        raise ValueError(f"{name} must be greater than {above:g}, not {number:g}")
    if number < at_least:
        raise ValueError(f"{name} must be at least {at_least:g}, not {number:g}")
    return number


def integer(name: str, value: Any, *, at_least: int = 1) -> int:
    """Return `value` as an int, if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < at_least:
        raise ValueError(f"{name} must be at least {at_least}, not {value}")
    return int(value)


def sizes_of(shape: Any) -> tuple[int, ...]:
    if not np.iterable(shape) or len(list(shape)) < 2:
        raise ValueError(f"shape must list at least 2 mode sizes, not {shape!r}")
    return tuple(integer("each size in shape", size) for size in shape)


def generator(rng: Seed) -> np.random.Generator:
    """Return `np.random.default_rng(rng)`, naming the argument if it is refused."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a non-negative integer, a NumPy Generator or None, not {rng!r}") from error


def require_memory(what: str, size: int) -> None:
    """Refuse a job of `size` bytes that cannot fit, before the system starts to swap or kills the process."""
    if size > (limit := memory_limit()):
        raise ValueError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory and this process may use {limit / 2**30:,.1f} GiB; "
            "use a smaller shape"
        )
