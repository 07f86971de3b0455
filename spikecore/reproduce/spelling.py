"""A name among a notebook's parameters, as it was typed."""

from contextlib import suppress
from typing import Any

import psutil


def as_typed(parameter: str, given: Any) -> str | None:
    """papermill's ``-p`` turns ``1.10`` into 1.1 and ``007`` into 7. Only its command line still has the spelling."""
    if given is None or isinstance(given, str):
        return given or None
    with suppress(psutil.Error, ValueError):
        words = psutil.Process(psutil.Process().ppid()).cmdline()
        triples = zip(words, words[1:], words[2:], strict=False)
        typed = [text for flag, name, text in triples if flag in ("-p", "--parameters") and name == parameter]
        if typed and str(type(given)(typed[-1])) == str(given):
            return str(typed[-1])
    if isinstance(given, float):
        raise ValueError(f"{parameter} came as the number {given}, which has many spellings; pass it as text, with -r")
    return str(given)
