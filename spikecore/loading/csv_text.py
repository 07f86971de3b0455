"""Split a CSV file into the header and the cells of a long table."""

import csv
import io
import re
from functools import partial
from pathlib import Path
from typing import Any

from spikecore.core.extras import optional_module
from spikecore.core.labels import Labels
from spikecore.core.options import Array
from spikecore.loading.cells import is_value, typed_labels, typed_values
from spikecore.loading.choosing import Unusable
from spikecore.loading.long_tables import LAYOUT, pivot, value_column


def read_csv(file: Path, variable: str | None, marker: str | None = None) -> tuple[Array, Labels]:
    table, separator = _cells(_text(file))
    header, table = table.iloc[0].fillna("").tolist(), table.iloc[1:]
    if (
        not header[0]
        and all(header[1:])
        and table.iloc[:, 0].str.fullmatch(r"\d+").all()
        and table.iloc[:, 0].is_unique
    ):
        header, table = header[1:], table.iloc[:, 1:]  # The row numbers that pandas and R write.
    if not all(header):
        raise Unusable(f"has no name for column {header.index('') + 1} in its first row; {LAYOUT}")
    if variable is None and is_value(header[-1]):
        raise Unusable(f"has the value {header[-1]!r} where the last column's name should be; {LAYOUT}")
    table.columns, name = header, value_column(header, variable)
    values = typed_values(table.pop(name), separator, marker)
    return pivot(table, name, values, partial(typed_labels, separator=separator))


def _text(file: Path) -> str:
    decoder = optional_module("charset_normalizer", "CSV files")
    match = decoder.from_path(file, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9).best()
    if match is None or "\0" in (text := str(match)):
        raise Unusable("is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    return text


def _cells(text: str) -> tuple[Any, str]:
    """Return the cells as text, or NaN if they are blank, indexed by row number, and what separates them."""
    pd, pa = (optional_module(name, "CSV files") for name in ("pandas", "pyarrow"))
    if (first := re.search(r"[^\r\n]*[^\s,;|][^\r\n]*", text)) is None:
        raise Unusable("holds no tensor: it is empty")
    widths = {separator: len(next(csv.reader([first[0]], delimiter=separator))) for separator in "\t;,|"}
    separator = max(widths, key=widths.__getitem__)
    if widths[separator] < 3:
        raise Unusable(f"starts with {first[0][:60]!r}, which is not a header of 3 or more columns; {LAYOUT}")
    above = len(text[: first.start()].splitlines())
    content = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).encode()
    try:
        # In Arrow's strings no cell becomes a Python object, which would take most of the time.
        table = pd.read_csv(
            io.BytesIO(content), sep=separator, header=None, skiprows=above, dtype=pd.ArrowDtype(pa.string()),
            na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        raise Unusable(f"has a row that does not match its header: {str(error).split('error: ')[-1].strip()}") from None
    table.index += above + 1
    table = table.apply(lambda column: column.str.strip())
    return table.mask(table == "").dropna(how="all").dropna(how="all", axis=1), separator
