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


def measured(value: float, error: float) -> str:
    """With as many digits as show two of the error's."""
    if not 1e-12 * abs(value) < error < math.inf:
        return number(value, 6) + " ± unknown" * bool(error == math.inf)
    places = 1 - math.floor(math.log10(error))
    if -6 < places < 8:
        return " ± ".join(f"{round(one, places):,.{max(places, 0)}f}" for one in (value, error))
    return f"{value:.{max(math.floor(math.log10(abs(value) or error)) + places, 0)}e} ± {error:.1e}"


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


def components(numbers: Iterable[int]) -> str:
    groups = runs(numbers)
    spans = [span for run in groups for span in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
    return f"component{'s' * (sum(map(len, groups)) > 1)} {series(spans, 20)}"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The cells are Markdown already."""
    rows = list(rows)
    return str(tabulate(rows, header[: len(rows[0])], "pipe", disable_numparse=True))
