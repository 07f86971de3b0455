"""What a notebook works with: its parameters, the rows of experiments, and a place for figures."""

import ast
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from spikecore.reproduce import catalogue, paths, runner, style
from spikecore.reproduce.claims import CLAIMS, Finding
from spikecore.reproduce.experiment import PROFILES, REGISTRY
from spikecore.reproduce.parameters import as_value, as_values, is_unset, require_known
from spikecore.reproduce.plan import Key, Plan, Row
from spikecore.reproduce.publishing import images
from spikecore.reproduce.storage import outputs, validity
from spikecore.reproduce.synopsis import synopsis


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


def _is_watched() -> bool:
    """A reader's front end takes input; papermill and nbval do not."""
    return bool(getattr(get_ipython(), "parent_header", {}).get("content", {}).get("allow_stdin"))


class Study:
    """Serves stored rows where today's code made them, and computes the rest.

    Parameters
    ----------
    profile : "paper" or "quick"
        The sizes. Only the paper profile reuses the rows that come with spikecore.
    out : path, optional
        Where to keep new rows (``figures/data``) and figures (``figures``). Without it nothing is written.
    replicates : int, optional
        Draws in each cell. By default the profile's count; but the quick profile's where one of spikecore's own
        experiments, with your grid or your code, is not stored.
    grids : dict or JSON text, optional
        For each experiment, the parameters to change.
    only : names, optional
        The figures or experiments that are wanted. By default, all.
    theme : "page", "slides" or "journal"
        The look of the figures.
    """

    def __init__(
        self,
        profile: str = "paper",
        out: Any = None,
        replicates: Any = None,
        grids: Any = None,
        only: Any = None,
        theme: str = "page",
    ) -> None:
        _refuse_unknown_parameters()
        require_known("profile", profile, PROFILES)
        style.apply(theme)
        self.profile = profile
        self.figures = None if is_unset(out) else Path(str(out)).expanduser() / "figures"
        self._common = {} if is_unset(replicates) else {"replicates": as_value("replicates", replicates, int, 1)}
        self._only = set() if is_unset(only) else set(as_values("only", only, str))
        self._wanted, self._offered = set(self._only), set[str]()
        self._grids: dict[str, dict[str, Any]] = {}
        self._computed: dict[str, dict[Key, Row]] = {}
        grids = {} if is_unset(grids) else json.loads(grids) if isinstance(grids, str) else grids
        if not isinstance(grids, Mapping) or not all(isinstance(grid, Mapping) for grid in grids.values()):
            raise ValueError(f'grids must look like {{"figure4": {{"d": 100}}}}, not {grids!r}')
        for name, grid in grids.items():
            require_known("experiment", name, REGISTRY.names())
            self._grids[name] = dict(grid)
        if profile == "quick" and get_ipython():
            say(
                "**This run is at small sizes.** The text describes the results at the papers' sizes, which may differ."
            )
        self._given = {name: dict(grid) for name, grid in self._grids.items()}

    def vary(self, *names: str, **parameters: Any) -> None:
        """Apply a notebook's own parameters to the experiments `names`. One that is None keeps its default."""
        for name in names:
            kept = {key: value for key, value in self._grids.get(name, {}).items() if key not in parameters}
            given = {key: value for key, value in parameters.items() if not is_unset(value)}
            self._grids[name] = self._given.get(name, {}) | kept | given

    def changes(self, name: str) -> dict[str, Any]:
        """How this study departs from the profile."""
        return self._common | self._grids.get(name, {})

    def plan(self, name: str, **part: Any) -> Plan:
        require_known("experiment", name, [name] if name in REGISTRY else REGISTRY.names())
        return REGISTRY[name].plan(self.profile, **(part | self.changes(name)))

    def wants(self, *names: str) -> bool:
        """Whether `only` asks for any of `names`: a figure, and the experiments that it shows."""
        self._offered.update(names)
        if self._only and self._only.isdisjoint(names):
            return False
        self._wanted.update(names)
        return True

    def rows(self, name: str, **parameters: Any) -> pd.DataFrame:
        """The experiment's rows on this study's grid, with `parameters` as in `vary`. The notebook carries them."""
        self.vary(name, **parameters)
        return _carried(name, self.table(self.plan(name)))

    def table(self, plan: Plan) -> pd.DataFrame:
        """The rows of any plan."""
        name, folder = plan.experiment.name, self.figures / "data" if self.figures else None
        reuse = paths.STORED if self.profile == "paper" else None
        if reuse and "replicates" not in self.changes(name) and name in REGISTRY.homes():
            plan = _affordable(plan, [reuse, *filter(None, [folder])])
        known = self._computed.setdefault(name, {})
        rows = runner.run(plan, folder, reuse=reuse, known=known, progress=_is_watched())
        known |= {key: row for key, row in zip(plan.row_keys(), rows, strict=True) if "run" not in row}
        return outputs.frame(plan, rows)

    def stored(self, name: str) -> pd.DataFrame:
        """The paper-size rows that come with spikecore, whatever the profile. Nothing is computed."""
        return _carried(name, outputs.shipped_rows(name))

    def fresh(self, name: str) -> pd.DataFrame:
        """The experiment's rows, computed now. Nothing is read or written."""
        return _carried(name, outputs.frame(plan := self.plan(name), runner.run(plan)))

    def recheck(self, *names: str) -> None:
        """Compute a few of the stored draws again, and fail if this machine's libraries give other numbers."""
        checked = 0
        for plan in map(self.plan, names if self.profile == "paper" else ()):
            stored = runner.stored(plan, paths.STORED)
            rows = {key: stored[key] for key in plan.row_keys() if key in stored}
            keys = validity.a_few(plan.experiment, list(rows))
            if found := validity.difference(plan.experiment, runner.again(plan.experiment, keys, plan.stamps()), rows):
                raise AssertionError(f"{plan.experiment.name} no longer gives its stored rows: {found}")
            checked += len(keys)
        if checked:
            say(f"*{checked} stored measurements were computed again just now, and agree.*")

    def show(self, figure: Figure, name: str) -> None:
        """Show a figure that is wanted, and save it as PNG and PDF if there is a place for it."""
        if self.wants(name) or name in self._wanted:
            png = images.as_png(figure)
            if self.figures:
                images.save(figure, png, self.figures, name)
            display(Image(png, alt=name.replace("_", " ")))
        plt.close(figure)

    def verdicts(self, notebook: str | None = None) -> list[Finding]:
        """Judge the claims of one notebook, or all."""
        names = list(catalogue.outline(notebook).decorated("claim")) if notebook else CLAIMS.names()
        return [CLAIMS[name].judge(self) for name in names]

    def report(self, *ids: str) -> None:
        """Show the verdict on each claim, with its evidence. The notebook carries them as "claims"."""
        for name in ids:
            finding = CLAIMS[name].judge(self)
            outputs.attach("claims", pd.DataFrame([finding]), finding.as_note())

    def finish(self) -> None:
        """At a notebook's end: refuse a name in `only` that it never offered."""
        for name in sorted(self._only):
            require_known("figure or experiment", name, sorted(self._offered))


def _affordable(plan: Plan, folders: list[Path]) -> Plan:
    """The papers' counts take hours, which a reader must ask for."""
    if set(plan.row_keys()) <= set().union(*(runner.stored(plan, folder) for folder in folders)):
        return plan
    return dataclasses.replace(plan, numbers=plan.numbers[: plan.experiment.quick.get("replicates")])


def _carried(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if get_ipython():
        outputs.attach(name, table, synopsis(name, table, REGISTRY[name].measures))
    return table
