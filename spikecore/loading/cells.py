"""Read the text in a column of a CSV file as numbers or dates, where only one reading is possible."""

import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.options import Array
from spikecore.loading.choosing import Unusable
from spikecore.loading.dates import as_times

_BLANKS = ["na", "n/a", "#n/a", "<na>", "nan", "null", "none"]
_THIN_SEPARATORS = " '’\u00a0\u202f"
# As East Asian keyboards type numbers and dates. Normalising all of Unicode would also read 10² as 102.
_FULL_WIDTH = {wide: unicodedata.normalize("NFKC", wide) for wide in "０１２３４５６７８９＋－．，／：ｅＥ"}


def _grouping_marks(point: str) -> str:
    return _THIN_SEPARATORS + ("," if point == "." else ".")


def _number_pattern(point: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_grouping_marks(point)}][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{point}][0-9]*)?|[{point}][0-9]+"
    return rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|[iI]nf)"


def is_value(text: str) -> bool:
    text = text.translate(str.maketrans(_FULL_WIDTH))
    return text.lower() in _BLANKS or any(re.fullmatch(_number_pattern(point), text) for point in ".,")


def typed_values(column: Any, separator: str, marker: str | None) -> Array:
    """Return a column of values as floats, with NaN for blanks and for `marker`."""
    texts = column.dropna()
    if separator != ";" and marker is None:
        with suppress(ValueError):  # Most columns hold nothing but plain numbers.
            return column.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    texts = _narrowed(texts[~texts.str.lower().isin(_BLANKS) & (texts != (marker or ""))])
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
            plain = texts.str.replace(f"[{_grouping_marks(point)}]", "", regex=True).str.replace(point, ".")
            readings.append(plain.str.replace("−", "-").astype("float64[pyarrow]").astype(np.float64))
    return readings


def _narrowed(texts: Any) -> Any:
    wide = texts.str.contains(f"[{''.join(_FULL_WIDTH)}]")
    return texts.mask(wide, texts[wide].str.translate(str.maketrans(_FULL_WIDTH))) if wide.any() else texts


def typed_labels(dim: str, labels: Any, separator: str) -> Any:
    """Return distinct labels as numbers or dates if nothing is lost. Otherwise they are text, in their own order."""
    pd = optional_module("pandas", "CSV files")
    given = pd.Series([unicodedata.normalize("NFC", label) for label in labels], dtype=labels.dtype)
    texts, order = _narrowed(given), None
    blank = texts.str.lower().isin(_BLANKS) | texts.str.fullmatch(r"#[A-Z/0]+[!?]")
    if blank.any() and not blank.all() and _readings(texts[~blank], separator):
        first = texts[blank].iloc[0]
        raise Unusable(f"has {first!r} among the numbers that label {dim!r}; correct or remove those rows")
    if texts.str.fullmatch(r"-?(?:0|[1-9][0-9]{0,17})").all():
        return pd.Index(texts).astype(np.int64)
    if found := _readings(texts, separator):
        order = found[-1]
        if found[0].equals(order) and all(map(_spells, texts, order)):
            return pd.Index(order)
    elif times := as_times(dim, pd.Series(texts.tolist(), dtype=object)):
        order, whole = times
        if whole:
            return pd.Index(order)
    given = texts.where(texts.isin(given), given).tolist()  # Text keeps its wide digits, unless it occurs without too.
    ordered = sorted(given) if order is None else [label for _, label in sorted(zip(order, given, strict=True))]
    return pd.CategoricalIndex(given, list(dict.fromkeys(ordered)))


def _spells(text: str, number: float) -> bool:
    """Whether a program would write the number so. 1.10, 007 and 1E2 are names."""
    text = text.replace(",", ".").replace("−", "-")
    if re.fullmatch(r"-?[1-9](\.[0-9]*[1-9])?[eE][-+][0-9]{2,3}", text):
        return True
    return math.isfinite(number) and text.removesuffix(".0") == np.format_float_positional(number, trim="-")
