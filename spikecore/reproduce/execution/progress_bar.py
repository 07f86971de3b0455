"""Show how far a run has come."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")

_LOG_SECONDS = 120


def track(items: Iterable[T], label: str, total: int, unit: str) -> Iterable[T]:
    """A moving bar for a reader; for a log file, a line every two minutes."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    pace = (
        {"delay": 1} if watched else {"mininterval": _LOG_SECONDS, "maxinterval": _LOG_SECONDS, "delay": _LOG_SECONDS}
    )
    return tqdm(items, label, total, unit=unit, smoothing=0.02, **pace)
