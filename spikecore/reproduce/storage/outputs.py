"""Results inside executed notebooks."""

import glob
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from spikecore.reproduce import paths as places
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.plan import Plan, Row
from spikecore.reproduce.storage import validity
from spikecore.reproduce.storage.store import Store

KEY = "spikecore"


def frame(plan: Plan, rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[*plan.experiment.axes, "replicate", "seed", *plan.experiment.measures])


def shipped_rows(name: str) -> pd.DataFrame:
    """The paper-size rows that come with spikecore. Nothing is computed, not even a check."""
    plan = REGISTRY[name].plan("paper")
    known = validity.unchecked_rows(Store(places.STORED, plan.experiment), plan.stamps())
    if not known.keys() >= set(keys := plan.row_keys()):
        raise ValueError(f"the stored rows of {name} come from other code than this, so they must be computed again")
    return frame(plan, [known[key] for key in keys])


def attach(name: str, table: pd.DataFrame, caption: str) -> None:
    """Show `caption`. The table goes in the output's metadata, which no front end shows and nbval does not compare."""
    from IPython.display import display

    kinds = {column: "str" for column in table if table[column].dtype.kind not in "biuf"}
    about = {"name": name, "csv": table.to_csv(index=False, lineterminator="\n"), "text_columns": kinds}
    display({"text/markdown": caption}, metadata={KEY: about}, raw=True)


def collect(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], name: str) -> pd.DataFrame:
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
    files: list[str] = []
    for given in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not (found := [given] if Path(given).is_file() else sorted(glob.glob(given))):
            raise FileNotFoundError(f"there is no notebook {given}")
        files += found
    if not files:
        raise ValueError("collect needs at least one notebook")
    return pd.concat([_rows_of(file, name) for file in dict.fromkeys(files)], ignore_index=True)


def _rows_of(file: str, name: str) -> pd.DataFrame:
    import nbformat

    try:
        notebook = nbformat.read(file, as_version=4)
    except (ValueError, AttributeError) as error:
        raise ValueError(f"{file} is not a notebook ({error})") from None
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    carried = [about for about in map(_carried_by, outputs) if about]
    if not (tables := [_table(about) for about in carried if about["name"] == name]):
        held = ", ".join(dict.fromkeys(about["name"] for about in carried)) or "nothing"
        stopped = "; it stopped with an error" if any(output.output_type == "error" for output in outputs) else ""
        raise ValueError(f"{file} has no rows of {name!r}: it carries {held}{stopped}")
    table = pd.concat(tables).drop_duplicates(ignore_index=True)
    given = notebook.metadata.get("papermill", {}).get("parameters", {})
    scalars = {key: json.dumps(value) if isinstance(value, list | dict) else value for key, value in given.items()}
    return table.assign(**{key: value for key, value in (scalars | {"path": file}).items() if key not in table})


def _carried_by(output: Any) -> dict[str, Any]:
    about = dict(output.get("metadata", {}).get(KEY, {}))
    # Notebooks that an earlier release executed have the name in a JSON output.
    named = output.get("data", {}).get("application/json")
    return about | {"name": named[KEY]} if isinstance(named, dict) and KEY in named else about


def _table(about: dict[str, Any]) -> pd.DataFrame:
    if "csv" not in about:  # The notebooks that come with spikecore leave their rows to the store that comes with it.
        return shipped_rows(about["name"])
    text = io.StringIO(about["csv"])
    return pd.read_csv(text, dtype=dict(about["text_columns"]), keep_default_na=False, na_values=[""])
