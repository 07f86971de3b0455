"""Split a CSV file or an Excel sheet into the header and the cells of a long table."""

import csv
import re
import unicodedata
from functools import partial
from pathlib import Path
from typing import Any

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.cells import is_value, typed_labels, typed_values
from spikecore.loading.choosing import Unusable, listing
from spikecore.loading.long_tables import LAYOUT, pivot, value_column

_TOP = 2**16  # The header is looked for in this many characters.


def read_csv(file: Path, variable: str | None, marker: str | None = None) -> tuple[Array, Labels]:
    # A byte-order mark is tried before these.
    decoded = optional_module("bs4", "CSV files").UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "cp1252"])
    if "\0" in (text := decoded.unicode_markup or "") or not re.match("utf|cp1252", decoded.original_encoding or "utf"):
        raise Unusable("is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    return _read_text(text, variable, marker)


def read_excel(file: Path, variable: str | None, marker: str | None = None) -> tuple[Array, Labels]:
    """`variable` may start with a sheet's name, as in "2024" or "2024/rain"."""
    pd, _ = (optional_module(name, "Excel files") for name in ("pandas", "openpyxl"))
    sheets = pd.read_excel(file, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    names = [name for name, sheet in sheets.items() if not sheet.empty]
    if variable is not None and (name := variable.partition("/")[0]) in names:
        names, variable = [name], variable.partition("/")[2] or None
    if len(names) > 1:
        raise Unusable(f"has several sheets; choose one with variable, as SHEET or SHEET/COLUMN: {listing(names)}")
    return _read_text("".join(sheets[name].to_csv(header=False, index=False) for name in names), variable, marker)


def _read_text(text: str, variable: str | None, marker: str | None) -> tuple[Array, Labels]:
    above, separator, header = _header(text)
    table = _cells(text, above, separator, len(header), value_last=variable in (None, header[-1]))
    table = table[[k for k in table if header[k] or table[k].notna().any()]]
    header = [unicodedata.normalize("NFC", header[k]) for k in table]
    if not header[0] and table.iloc[:, 0].str.fullmatch(r"\d+").all() and table.iloc[:, 0].is_unique:
        header, table = header[1:], table.iloc[:, 1:]  # The row numbers that pandas and R write.
    if not all(header):
        raise Unusable(f"has no name for column {header.index('') + 1} in its header; {LAYOUT}")
    if variable is None and is_value(header[-1]):
        raise Unusable(f"has the value {header[-1]!r} where the last column's name should be; {LAYOUT}")
    table.columns, name = header, value_column(header, variable and unicodedata.normalize("NFC", variable))
    values = typed_values(table.pop(name), separator, marker)
    return pivot(table, name, values, partial(typed_labels, separator=separator))


def _header(text: str) -> tuple[int, str, list[str]]:
    """The number of lines above it, the separator and the names. It is the first line as wide as those below it."""
    lines = re.split(r"\r\n?|\n", text[:_TOP])
    for number, line in enumerate(lines[:30]):
        below = [other for other in lines[number + 1 : number + 9] if other.strip()]
        for separator in sorted("\t;,|", key=line.count, reverse=True):
            names, *rows = (
                next(csv.reader([one], delimiter=separator, skipinitialspace=True)) for one in [line, *below]
            )
            if sum(bool(name.strip()) for name in names) > 2 and (not rows or len(names) in map(len, rows)):
                return number, separator, [name.strip() for name in names]
    if (first := re.search(r"[^\r\n]*[^\s,;|][^\r\n]*", text)) is None:
        raise Unusable("holds no tensor: it is empty")
    raise Unusable(
        f"starts with {first[0][:60]!r}, and has no header of 3 or more columns that fits its rows; {LAYOUT}"
    )


def _cells(text: str, above: int, separator: str, width: int, *, value_last: bool) -> Any:
    """The cells as text, or NA if they are blank, indexed by row number."""
    pd, pa, arrow = (optional_module(name, "CSV files") for name in ("pandas", "pyarrow", "pyarrow.csv"))
    wrong: list[str] = []

    def set_aside(row: Any) -> str:
        """A row that only lacks its value is a missing entry."""
        excused = value_last and row.actual_columns == width - 1 and row.text.count('"') % 2 == 0
        wrong.extend([row.text] * (not excused and bool(row.text.strip(f"{separator} \t"))))
        return "skip"

    text = re.sub(f'(?<=[{separator}]) +"', '"', text) if ' "' in text else text
    names = list(map(str, range(width)))
    parsing = arrow.ParseOptions(
        delimiter=separator, newlines_in_values='"' in text, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    reading = arrow.ReadOptions(skip_rows=above + 1, column_names=names)
    converting = arrow.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    table = arrow.read_csv(
        pa.BufferReader((text if text.endswith("\n") else f"{text}\n").encode()), reading, parsing, converting
    )
    if wrong:
        line = text[: text.find(wrong[0])].count("\n") + 1
        raise Unusable(f"has a row that does not match its header of {width} columns: line {line}, {wrong[0][:60]!r}")
    table = table.to_pandas(types_mapper=pd.ArrowDtype).rename(columns=int)
    table.index += above + 2
    if any(space in text for space in {" ", "\t", "\u00a0", "\u3000"} - {separator}):
        table = table.apply(lambda column: column.str.strip().replace("", None))
    return table.dropna(how="all")
