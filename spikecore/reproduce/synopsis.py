"""A few numbers that stand for an experiment's rows. nbval compares them as text, so a changed result fails."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spikecore.reproduce.plots import markdown
from spikecore.reproduce.storage.validity import ROUNDING

# Moves the borders between printed values off the round numbers, such as 0.125, on which results do fall.
_NUDGE = 1.0000731


def synopsis(name: str, rows: pd.DataFrame, measures: Sequence[str]) -> str:
    count = rows["replicate"].nunique()
    groups = rows.groupby(rows.get("estimator", pd.Series("all", rows.index)), sort=False)[list(measures)]
    table = groups.mean().map(_two_digits) + " (" + groups.median().map(_two_digits) + ")"
    heading = f"`{name}`: {len(rows):,} rows, from {count:,} replicate{'s' * (count != 1)}."
    return f"*{heading} The mean (and the median) over the whole grid:*\n\n{markdown(table)}"


def _two_digits(value: float) -> str:
    if pd.isna(value) or abs(value) < ROUNDING:
        return "none" if pd.isna(value) else "0"
    return np.format_float_positional(float(f"{value * _NUDGE:.2g}"), 2, unique=False, fractional=False).removesuffix(
        "."
    )
