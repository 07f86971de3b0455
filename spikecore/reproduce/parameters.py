"""Read parameter values as papermill and the command line pass them, often as text."""

import difflib
import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import yaml

Value: TypeAlias = int | float | str


def require_known(kind: str, name: str, known: Iterable[str]) -> None:
    if name not in (known := list(known)):
        close = difflib.get_close_matches(str(name), known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
        raise ValueError(f"unknown {kind} {name!r}; {hint}")


def is_unset(given: Any) -> bool:
    return given is None or (isinstance(given, str) and given in ("", "None", "none", "null"))


def as_flag(name: str, given: Any) -> bool:
    if (text := str(given).lower()) not in ("true", "false", "1", "0"):
        raise ValueError(f"{name} must be True or False, not {given!r}")
    return text in ("true", "1")


def as_value(name: str, given: Any, kind: type, at_least: float = 0) -> Any:
    """Convert one value to `kind`: int, float or str."""
    if kind is str:
        return str(given)
    try:
        number = float(given) if isinstance(given, Real | str) and not isinstance(given, bool) else math.nan
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError(f"{name} must be a {'whole' if kind is int else 'finite'} number, not {given!r}")
    if number < at_least:
        raise ValueError(f"{name} must be at least {at_least:g}, not {given}")
    return kind(number)


def as_values(name: str, given: Any, kind: type, at_least: float = 0) -> tuple[Any, ...]:
    """Convert a value, a sequence, or text such as ``[1, 2]`` or ``1,2`` to a tuple without repeats."""
    if isinstance(given, str):
        inside = given.strip()[1:-1] if given.strip().startswith(("[", "(")) else given
        try:
            given = yaml.load(f"[{inside}]", Loader=yaml.BaseLoader)
        except yaml.YAMLError:
            raise ValueError(f"{name} must be a value or a list such as [1, 2], not {given!r}") from None
    items = given if np.iterable(given) else [given]
    if not (values := tuple(dict.fromkeys(as_value(name, item, kind, at_least) for item in items))):
        raise ValueError(f"{name} needs at least one value")
    return values


def require_storable(kind: str, text: str) -> None:
    """Check a name that goes into a CSV file, where a spreadsheet would run a formula and pandas would see a gap."""
    if text != text.strip() or text in ("", "NA") or text[0] in "=+-@" or not text.isprintable():
        raise ValueError(f"{kind} {text!r} cannot be stored as text; give it a name that starts with a letter")
