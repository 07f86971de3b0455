"""Read the text in a column of a CSV file as numbers or dates, where only one reading is possible."""

import re
import unicodedata
import warnings
from typing import Any

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.options import Array
from spikecore.loading.choosing import Unusable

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
    compute = optional_module("pyarrow.compute", "CSV files")
    readings, content = [], _joined(texts)
    for point in ".," if separator == ";" or "," in content else ".":
        pattern = f"^{_number_pattern(point)}$"
        if not any(compute.match_substring_regex(piece, pattern).false_count for piece in _pieces(texts)):
            plain = dict.fromkeys(_grouping_marks(point), "") | {"−": "-", point: "."}
            readings.append(_translated(texts, plain, content).astype("float64[pyarrow]").astype(np.float64))
    return readings


def _narrowed(texts: Any) -> Any:
    return _translated(texts, _FULL_WIDTH, _joined(texts))


def _translated(texts: Any, table: dict[str, str], content: str) -> Any:
    """Like `str.translate`, which would make a Python object of each cell. `content` is the cells' joined text."""
    for old, new in table.items():
        if old != new and old in content:
            texts = texts.str.replace(old, new, regex=False)
    return texts


def _joined(texts: Any) -> str:
    """A character is found far sooner in one long text than cell by cell."""
    pa, compute = (optional_module(name, "CSV files") for name in ("pyarrow", "pyarrow.compute"))
    lists = (pa.ListArray.from_arrays([0, len(piece)], piece) for piece in _pieces(texts))
    return "".join(compute.binary_join(cells, "")[0].as_py() for cells in lists)


def _pieces(texts: Any) -> list[Any]:
    """The Arrow arrays that hold a column, so that a search can stop at the first that fails."""
    pa = optional_module("pyarrow", "CSV files")
    return pa.chunked_array(pa.array(texts)).chunks


def typed_labels(dim: str, labels: Any, separator: str) -> Any:
    """Return distinct labels as numbers or dates, unless that would change one (007) or merge two (1.1 and 1.10)."""
    pd = optional_module("pandas", "CSV files")
    texts = _narrowed(labels.to_series())
    # Text keeps its wide digits, unless it occurs without them too.
    labels = pd.Index(texts.where(texts.isin(labels), labels.to_series()))
    blank = texts.str.lower().isin(_BLANKS) | texts.str.fullmatch(r"#[A-Z/0]+[!?]")
    if blank.any() and not blank.all() and _readings(texts[~blank], separator):
        raise Unusable(f"has {blank.idxmax()!r} among the numbers that label {dim!r}; correct or remove those rows")
    if texts.str.fullmatch(r"-?(?:0|[1-9][0-9]{0,17})").all():
        return pd.Index(texts).astype(np.int64)
    if not texts.str.contains(r"^[-+]?0[0-9]|^\+|^-?[0-9]{16}|[iI]nf").any() and (found := _readings(texts, separator)):
        return pd.Index(found[0]) if found[0].nunique() == texts.nunique() and found[0].equals(found[-1]) else labels
    dates = _dates(pd.Index(texts.tolist()))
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
