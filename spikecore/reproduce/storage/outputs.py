"""Results inside executed notebooks."""

import glob
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

KEY = "spikecore"


def attach(name: str, table: "pd.DataFrame", caption: str) -> None:
    """Show `caption`, and carry the table along. Its rows go in the metadata, which nbval does not compare."""
    from IPython.display import display

    data = {"application/json": {KEY: name, "rows": len(table)}, "text/markdown": caption}
    kinds = {column: "str" for column in table if table[column].dtype.kind not in "biuf"}
    rows = {"csv": table.to_csv(index=False, lineterminator="\n"), "text_columns": kinds}
    display(data, metadata={KEY: rows}, raw=True)


def collect(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], name: str) -> "pd.DataFrame":
    """Gather one experiment's rows, or the verdicts, from executed notebooks.

    Parameters
    ----------
    paths : path, pattern or iterable of them
        Notebooks, as in ``"runs/*.ipynb"``.
    name : str
        An experiment, such as ``"figure4"``, or ``"claims"``.

    Returns
    -------
    DataFrame
        The rows, with the notebook's `path` and a column for each parameter that papermill gave it. Where a
        parameter has the name of an axis, the column holds each row's own value.

    Examples
    --------
    >>> from spikecore.reproduce.paths import NOTEBOOKS
    >>> verdicts = collect(NOTEBOOKS / "0[34]_*.ipynb", "claims")
    >>> {"id", "verdict", "path"} <= set(verdicts.columns)
    True
    """
    import pandas as pd

    files: list[str] = []
    for given in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not (found := [given] if Path(given).is_file() else sorted(glob.glob(given))):
            raise FileNotFoundError(f"there is no notebook {given}")
        files += found
    if not files:
        raise ValueError("collect needs at least one notebook")
    return pd.concat([_rows_of(file, name) for file in dict.fromkeys(files)], ignore_index=True)


def _rows_of(file: str, name: str) -> "pd.DataFrame":
    import nbformat
    import pandas as pd

    try:
        notebook = nbformat.read(file, as_version=4)
    except (ValueError, AttributeError) as error:
        raise ValueError(f"{file} is not a notebook ({error})") from None
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    described = [(output, output.get("data", {}).get("application/json")) for output in outputs]
    carried = [(output, about) for output, about in described if isinstance(about, dict) and KEY in about]
    if not (tables := [_table(output, about) for output, about in carried if about[KEY] == name]):
        held = ", ".join(dict.fromkeys(about[KEY] for _, about in carried)) or "nothing"
        stopped = "; it stopped with an error" if any(output.output_type == "error" for output in outputs) else ""
        raise ValueError(f"{file} has no rows of {name!r}: it carries {held}{stopped}")
    table = pd.concat(tables).drop_duplicates(ignore_index=True)
    given = notebook.metadata.get("papermill", {}).get("parameters", {})
    scalars = {key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in given.items()}
    return table.assign(**{key: value for key, value in (scalars | {"path": file}).items() if key not in table})


def _table(output: Any, about: dict[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    if rows := output.metadata.get(KEY):
        text = io.StringIO(rows["csv"])
        return pd.read_csv(text, dtype=dict(rows["text_columns"]), keep_default_na=False, na_values=[""])
    # The notebooks that come with spikecore leave their rows to the store that comes with it.
    from spikecore.reproduce.study import stored_rows

    return stored_rows(about[KEY])
