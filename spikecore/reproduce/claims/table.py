"""How a claim is declared and judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from spikecore.reproduce.experiment import REGISTRY, Plan

Verdict: TypeAlias = Literal["supported", "supported after correction", "contradicted", "undecided at these sizes"]

SUPPORTED: Verdict = "supported"
CORRECTED: Verdict = "supported after correction"
CONTRADICTED: Verdict = "contradicted"
UNDECIDED: Verdict = "undecided at these sizes"

CLAIMS: dict[str, "Claim"] = {}


@dataclass(frozen=True)
class Evidence:
    """What was measured, whether it meets the rule, and whether the control wrongly meets it too."""

    statistic: str
    meets_rule: Any
    control_passes: Any


@dataclass(frozen=True)
class Finding:
    """A row of the claims table."""

    id: str
    source: str
    statement: str
    rule: str
    control: str
    statistic: str
    verdict: Verdict
    control_failed: bool | None
    why_undecided: str | None
    notebook: str


@dataclass(frozen=True, eq=False)
class Claim:
    """A statement and its test. `shows` is the verdict that meeting the rule establishes.

    `uses` names the experiments whose rows `check` receives, each with the part of its grid that is read.
    """

    check: Callable[..., Evidence]
    source: str
    statement: str
    rule: str
    control: str
    shows: Verdict
    notebook: str
    uses: Mapping[str, Mapping[str, Any]]

    @property
    def id(self) -> str:
        return self.check.__name__

    def judge(self, rows: Callable[[str], pd.DataFrame], plan: Callable[[str], Plan]) -> Finding:
        """Rules are calibrated at the paper profile. Elsewhere a miss decides nothing."""
        tables, at_full_size = [], True
        for name, part in self.uses.items():
            table, actual, full = rows(name), plan(name), REGISTRY[name].plan("paper", **part)
            at_full_size &= actual.replicates >= min(full.replicates, 20)
            at_full_size &= all(set(values) <= set(actual.grid[axis]) for axis, values in full.grid.items())
            covered = all(set(actual.grid[a]) >= set(v) for a, v in full.grid.items() if a not in _SIZE_AXES)
            if not covered or actual.replicates < min(REGISTRY[name].plan("quick").replicates, full.replicates):
                return self._finding("not computed", UNDECIDED, f"this run of {name} is smaller than the rule needs")
            read = {axis: values for axis, values in full.grid.items() if axis in part or axis not in _SIZE_AXES}
            tables.append(table[np.logical_and.reduce([table[axis].isin(values) for axis, values in read.items()])])
        try:
            evidence = self.check(*tables)
        except (KeyError, IndexError):
            if at_full_size:
                raise
            return self._finding("not computed", UNDECIDED, "this grid lacks cells that the rule reads")
        if evidence.control_passes:
            return self._finding(
                evidence.statistic, UNDECIDED, "the control passes too, so the check has no power here"
            )
        if evidence.meets_rule:
            return self._finding(evidence.statistic, self.shows)
        if at_full_size and self.shows != CONTRADICTED:
            return self._finding(evidence.statistic, CONTRADICTED)
        return self._finding(evidence.statistic, UNDECIDED, "the rule is not met, which at these sizes decides nothing")

    def _finding(self, statistic: str, verdict: Verdict, why: str | None = None) -> Finding:
        described = (self.id, self.source, self.statement, self.rule, self.control)
        return Finding(*described, statistic, verdict, None if why else True, why, self.notebook)


# The axes that the quick profile shrinks or thins.
_SIZE_AXES = ("d", "sigma", "rank")


def claim(*uses: str | tuple[str, Mapping[str, Any]], **description: Any) -> Callable[[Any], Any]:
    """Register ``check(*tables) -> Evidence`` under the function's name."""
    parts = dict((use, {}) if isinstance(use, str) else use for use in uses)

    def register(check: Callable[..., Evidence]) -> Callable[..., Evidence]:
        notebook = description.pop("notebook", None) or REGISTRY[next(iter(parts))].notebook
        CLAIMS[check.__name__] = Claim(check, **description, notebook=notebook, uses=parts)
        return check

    return register


def within(values: Any, low: float, high: float) -> bool:
    array = np.asarray(values, float)
    return bool(array.size and np.all((low <= array) & (array <= high)))


def span(values: Any, digits: int = 2) -> str:
    """The range of some numbers, as text."""
    array = np.asarray(values, float)
    if not array.size or np.isnan(array).any():
        return "not available"
    low, high = (f"{round(value, digits) + 0.0:.{digits}f}" for value in (array.min(), array.max()))
    return low if low == high else f"{low} to {high}"


def as_note(finding: Finding) -> str:
    why = f" ({finding.why_undecided})" if finding.why_undecided else ""
    return (
        f"> **{finding.source}: {finding.verdict}**{why}. {finding.statement}\n>\n"
        f"> *Rule:* {finding.rule} *Control:* {finding.control}\n>\n> *Measured:* {finding.statistic}."
    )
