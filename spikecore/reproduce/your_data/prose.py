"""Names, numbers and tables as Markdown."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate


def one_line(text: Any) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", str(text))


def literal(text: Any) -> str:
    """A user's text, in which nothing is taken for markup."""
    return re.sub(r"([\\`*_$|<>\[\]&~#])", r"\\\1", one_line(text))


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "unknown"
    rounded = f"{value + 0.0:.{digits}g}"
    return f"{float(rounded):,.9g}" if 100 <= abs(float(rounded)) < 1e9 else rounded


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count or 'no':{',' if count else ''}} {one if count == 1 else many or one + 's'}"


def series(items: Iterable[Any], most: int = 8) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    texts = list(map(str, items))
    if len(texts) > most + 1:
        texts = [*texts[:most], f"{len(texts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def runs(numbers: Iterable[int]) -> list[list[int]]:
    """Whole numbers in order, in groups without a break."""
    groups = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The cells are Markdown already."""
    return str(tabulate(list(rows), header, "pipe", disable_numparse=True))
