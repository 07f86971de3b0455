"""Read the text in a column of a CSV file as numbers or dates, where only one reading is possible."""

import re
import warnings
from typing import Any

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.options import Array
from spikecore.loading.choosing import Unusable

_BLANKS = ["na", "n/a", "#n/a", "<na>", "nan", "null", "none"]
_THIN_SEPARATORS = " '’\u00a0\u202f"


def _number_pattern(point: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_THIN_SEPARATORS}{',' if point == '.' else '.'}][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{point}][0-9]*)?|[{point}][0-9]+"
    return rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|[iI]nf)"


def is_value(text: str) -> bool:
    return text.lower() in _BLANKS or any(re.fullmatch(_number_pattern(point), text) for point in ".,")


def typed_values(column: Any, separator: str, marker: str | None) -> Array:
    """Return a column of values as floats, with NaN for blanks and for `marker`."""
    texts = column.dropna()
    texts = texts[~texts.str.lower().isin(_BLANKS) & (texts != marker)]
    readings = _readings(texts, separator)
    if not readings:
        fits = max((texts.str.fullmatch(_number_pattern(point)) for point in ".,"), key=lambda fits: fits.sum())
        row = fits.idxmin()
        cure = "name the column of values with variable" if not fits.any() else "correct it, or give it as missing"
        if fits.any() and is_value(texts[row]):
            cure = "use one decimal mark throughout"
        raise Unusable(f"has {texts[row]!r} in row {row} of column {column.name!r}, where a number should be; {cure}")
    if (differs := readings[0] != readings[-1]).any():
        row = differs.idxmax()
        raise Unusable(
            f"has {texts[row]!r} in row {row} of column {column.name!r}, which may be {readings[0][row]:g} or "
            f"{readings[-1][row]:g}; save it with commas between columns, decimal points and no thousands separators"
        )
    return readings[0].reindex(column.index).to_numpy(np.float64)


def _readings(texts: Any, separator: str) -> list[Any]:
    """The numbers under each decimal mark that fits every cell. Semicolons are a sign of decimal commas."""
    readings = []
    for point in ".," if separator == ";" or texts.str.contains(",", regex=False).any() else ".":
        if texts.str.fullmatch(_number_pattern(point)).all():
            bare = texts.str.replace(f"[{_THIN_SEPARATORS}{',' if point == '.' else '.'}]", "", regex=True)
            readings.append(bare.str.replace(",", ".").str.replace("−", "-").astype(np.float64))
    return readings


def typed_labels(dim: str, labels: Any, separator: str) -> Any:
    """Return distinct labels as numbers or dates, unless that would change one (007) or merge two (1.1 and 1.10)."""
    texts = labels.to_series()
    blank = texts.str.lower().isin(_BLANKS) | texts.str.fullmatch(r"#[A-Z/0]+[!?]")
    if blank.any() and not blank.all() and _readings(texts[~blank], separator):
        raise Unusable(f"has {blank.idxmax()!r} among the numbers that label {dim!r}; correct or remove those rows")
    if texts.str.fullmatch(r"-?(?:0|[1-9][0-9]{0,17})").all():
        return labels.astype(np.int64)
    if not texts.str.contains(r"^[-+]?0[0-9]|^\+|^-?[0-9]{16}|[iI]nf").any() and (found := _readings(texts, separator)):
        numbers = optional_module("pandas", "CSV files").Index(found[0])
        return numbers if numbers.is_unique and found[0].equals(found[-1]) else labels
    dates = _dates(labels)
    if len(dates) > 1 and not dates[0].equals(dates[1]):
        unclear = labels[dates[0] != dates[1]][0]
        raise Unusable(f"has the date {unclear!r} in column {dim!r}, with the day or the month first; write YYYY-MM-DD")
    return dates[0] if dates else labels


def _dates(labels: Any) -> list[Any]:
    """The dates under each format that fits every label."""
    pd = optional_module("pandas", "CSV files")
    if labels.str.match(r"[0-9]{4}([-/.][0-9]{1,2}){2}").all():
        formats = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):  # It warns where only the other order fits.
            guesses = [pd.tseries.api.guess_datetime_format(labels[0], dayfirst) for dayfirst in (True, False)]
        formats = [guess for guess in guesses if guess and "%d" in guess and "%Y" in guess]
        if formats and formats[0].startswith("%d.%m."):  # Nobody puts the month first with dots.
            formats = formats[:1]
    readings = [pd.to_datetime(labels, format=form, errors="coerce", utc=True) for form in formats]
    return [dates for dates in readings if not dates.hasnans]
