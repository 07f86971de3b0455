"""What a notebook works with: its parameters, the rows of experiments, and a place for figures."""

import ast
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from spikecore.reproduce import claims, paths, runner, style
from spikecore.reproduce.experiment import PROFILES, REGISTRY, Plan, Row
from spikecore.reproduce.parameters import as_value, is_unset, require_known
from spikecore.reproduce.store import Store

_RECHECKED_DRAWS = 2


def say(text: str) -> None:
    """Show prose that holds computed numbers."""
    display(Markdown(text))


def _refuse_unknown_parameters() -> None:
    """papermill only warns about a misspelt parameter, and the notebook would then run on the default."""
    cells = shell.user_ns["In"] if (shell := get_ipython()) else []

    def assigned(source: str) -> list[str]:
        return [n.id for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]

    if len(cells) > 2 and cells[2].startswith("# Parameters\n"):
        for name in assigned(cells[2]):
            require_known("parameter", name, assigned(cells[1]))


class Study:
    """Serves stored rows where there are any, and computes the rest.

    Parameters
    ----------
    profile : "paper" or "quick"
        The sizes. Only the paper profile reuses the rows that come with spikecore.
    out : path, optional
        Where to keep new rows (``figures/data``) and figures (``figures``). Without it nothing is written.
    replicates : int, optional
        Draws in each cell. By default the profile's count, or the quick profile's for a grid of your own.
    grids : dict or JSON text, optional
        For each experiment, the parameters to change.
    """

    def __init__(self, profile: str = "paper", out: Any = None, replicates: Any = None, grids: Any = None) -> None:
        _refuse_unknown_parameters()
        require_known("profile", profile, PROFILES)
        style.apply()
        self.profile = profile
        self.figures = None if is_unset(out) else Path(str(out)).expanduser() / "figures"
        self._common = {} if is_unset(replicates) else {"replicates": as_value("replicates", replicates, int, 1)}
        self._grids: dict[str, dict[str, Any]] = {}
        self._tables: dict[str, pd.DataFrame] = {}
        grids = {} if is_unset(grids) else json.loads(grids) if isinstance(grids, str) else grids
        if not isinstance(grids, Mapping) or not all(isinstance(grid, Mapping) for grid in grids.values()):
            raise ValueError(f'grids must look like {{"figure4": {{"d": 100}}}}, not {grids!r}')
        for name, grid in grids.items():
            require_known("experiment", name, REGISTRY)
            self._grids[name] = dict(grid)
            self.plan(name)

    def vary(self, *names: str, **parameters: Any) -> None:
        """Apply those of a notebook's own parameters that are set to the experiments `names`."""
        if given := {key: value for key, value in parameters.items() if not is_unset(value)}:
            for name in names:
                few = {} if self._common else {"replicates": REGISTRY[name].plan("quick").replicates}
                self._grids[name] = few | self._grids.get(name, {}) | given
                self.plan(name)

    def plan(self, name: str) -> Plan:
        return REGISTRY[name].plan(self.profile, **(self._common | self._grids.get(name, {})))

    def rows(self, name: str) -> pd.DataFrame:
        """The experiment's rows on this study's grid."""
        if name not in self._tables:
            folder = self.figures / "data" if self.figures else None
            rows = runner.run(self.plan(name), folder, reuse=paths.STORED if self.profile == "paper" else None)
            self._tables[name] = _table(name, rows)
        return self._tables[name].copy()

    def stored(self, name: str) -> pd.DataFrame:
        """The paper-size rows that come with spikecore, whatever the profile. Nothing is computed."""
        known = Store(paths.STORED, REGISTRY[name]).read()
        return _table(name, [known[key] for key in REGISTRY[name].plan("paper").row_keys()])

    def fresh(self, name: str) -> pd.DataFrame:
        """The experiment's rows, computed now. Nothing is read or written."""
        return _table(name, runner.run(self.plan(name)))

    def recheck(self, *names: str) -> None:
        """Compute a few stored draws again, and fail if today's code gives other numbers."""
        checked = 0
        for name in names if self.profile == "paper" else ():
            plan = self.plan(name)
            known, measures = Store(paths.STORED, plan.experiment).read(), plan.experiment.measures
            for cell, _ in list(plan.points())[:_RECHECKED_DRAWS]:
                single = plan.experiment.plan("paper", **(plan.parameters | vars(cell) | {"replicates": 1}))
                if all(key in known for key in single.row_keys()):
                    now = [[row[measure] for measure in measures] for row in runner.run(single, jobs=1)]
                    then = [[known[key][measure] for measure in measures] for key in single.row_keys()]
                    np.testing.assert_allclose(now, then, rtol=5e-3, atol=5e-3, err_msg=f"{name} has drifted")
                    checked += len(now)
        say(
            f"*{checked} stored rows were computed again just now, and agree.*"
            if checked
            else "*Computed for this run.*"
        )

    def show(self, figure: Figure, name: str) -> None:
        """Show a figure, and save it as PNG and PDF if there is a place for it."""
        image = io.BytesIO()
        figure.savefig(image, format="png", metadata={"Software": None})
        if self.figures:
            self.figures.mkdir(parents=True, exist_ok=True)
            (self.figures / f"{name}.png").write_bytes(image.getvalue())
            figure.savefig(self.figures / f"{name}.pdf", metadata={"CreationDate": None})
        plt.close(figure)
        display(Image(image.getvalue(), alt=name.replace("_", " ")))

    def verdicts(self, notebook: str | None = None) -> list[claims.Finding]:
        """Judge the claims of one notebook, or all."""
        chosen = [claim for claim in claims.CLAIMS.values() if notebook in (None, claim.notebook)]
        return [claim.judge(self.rows, self.plan) for claim in chosen]

    def report(self, *ids: str) -> None:
        """Show the verdict on each claim, with its evidence."""
        for name in ids:
            say(claims.as_note(claims.CLAIMS[name].judge(self.rows, self.plan)))


def _table(name: str, rows: list[Row]) -> pd.DataFrame:
    experiment = REGISTRY[name]
    return pd.DataFrame(rows, columns=[*experiment.axes, "replicate", *experiment.measures])
