"""Declare a claim, and judge it by its rule and its control."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

from spikecore.reproduce.catalogue import Registry, declared_name
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.plan import Plan
from spikecore.reproduce.summaries import span, where

Verdict: TypeAlias = Literal[
    "supported", "supported after correction", "contradicted", "undecided at these sizes", "undecided"
]

SUPPORTED: Verdict = "supported"
CORRECTED: Verdict = "supported after correction"
CONTRADICTED: Verdict = "contradicted"
UNDECIDED: Verdict = "undecided at these sizes"
OPEN: Verdict = "undecided"  # No larger run would settle it.

# With fewer replicates than this, and than the experiment declares, missing a rule decides nothing.
ENOUGH_REPLICATES = 20

CLAIMS: Registry["Claim"] = Registry("claim")


class RowSource(Protocol):
    """What a claim asks of a `Study`."""

    profile: str

    def plan(self, name: str, **part: Any) -> Plan: ...
    def changes(self, name: str) -> dict[str, Any]: ...
    def table(self, plan: Plan) -> pd.DataFrame: ...


class Evidence:
    """What was measured, and whether each clause of the rule is met. A clause may be an array of them."""

    def __init__(self, statistic: str, *clauses: Any) -> None:
        self.statistic = statistic
        self.clauses = [bool(met) for clause in clauses for met in np.ravel(clause)]
        self.holds = bool(self.clauses) and all(self.clauses)


class Control:
    """The same rule with one thing changed: an axis of the measurement, or else a keyword of the rule's function."""

    def __init__(self, description: str, **change: Any) -> None:
        if len(change) != 1:
            raise ValueError(f"a control changes one thing, not {list(change)}")
        self.description, self.change = description, change


@dataclass(frozen=True)
class Finding:
    """A row of the claims table."""

    id: str
    source: str
    statement: str
    kind: str
    rule: str
    control: str
    statistic: str
    control_statistic: str | None
    verdict: Verdict
    control_failed: bool | None
    why_undecided: str | None
    notebook: str | None

    @property
    def heading(self) -> str:
        return f"{self.source}: {self.verdict}"

    def as_note(self) -> str:
        why = f" It is undecided because {self.why_undecided}." if self.why_undecided else ""
        outcome = "It misses the rule, as it should." if self.control_failed else "It meets the rule too."
        control = f" {outcome} {self.control_statistic}." if self.control_statistic else ""
        parts = [f"#### {self.heading}", f"{self.statistic}.{why}", f"*The claim.* {self.statement}"]
        parts += [
            f"*The rule{f' ({self.kind})' * (self.kind != 'measured')}.* {self.rule}",
            f"*The control.* {self.control}{control}",
        ]
        return "\n>\n".join(f"> {part}" for part in parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class Claim:
    """See `claim` for the fields."""

    check: Callable[..., Evidence]
    source: str
    statement: str
    rule: str
    control: Control | str
    uses: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    kind: Literal["measured", "exact calculation", "evaluated proof"] = "measured"
    shows: Verdict = SUPPORTED
    asymptotic: bool = False
    unstated: str | None = None
    held_out: range | None = None

    def plans(self, study: RowSource, *, control: bool = False) -> list[Plan]:
        """What the rule reads, or what it reads for the control."""
        change = self.control.change if control and isinstance(self.control, Control) else {}
        plans = []
        for name, part in self.uses.items():
            changed = {axis: value for axis, value in change.items() if axis in REGISTRY[name].axes}
            plan = study.plan(name, **{**part, **changed})
            if self.held_out and study.profile == "paper" and plan.seed == 0:
                chosen = plan.replicates if "replicates" in study.changes(name) else None
                plan = dataclasses.replace(plan, numbers=self.held_out[:chosen])
            plans.append(plan)
        return plans

    def applies_to(self, study: RowSource) -> bool:
        """Whether the study has the grid and the estimators that the rule was written for."""
        for name, part in self.uses.items():
            wanted, methods = np.ravel(part.get("estimator", [])).tolist(), REGISTRY[name].methods
            wanted += [self.control.change.get("estimator")] if isinstance(self.control, Control) else []
            if study.changes(name).keys() - {"replicates", "seed"} or (methods and {*wanted} - {*methods, None}):
                return False
        return True

    def judge(self, study: RowSource, enough: int = ENOUGH_REPLICATES) -> Finding:
        if not self.applies_to(study):
            return self._on_another_grid(study)
        tables = [study.table(plan) for plan in self.plans(study)]
        evidence, control = self.check(*tables), None
        if isinstance(self.control, Control):
            axes = {axis for name in self.uses for axis in REGISTRY[name].axes}
            keywords = {name: value for name, value in self.control.change.items() if name not in axes}
            control = self.check(*map(study.table, self.plans(study, control=True)), **keywords)
        finding = self._finding(evidence.statistic, control)
        if evidence.holds:
            why = "the control passes too, so the check has no power here" if control and control.holds else None
            return dataclasses.replace(finding, verdict=UNDECIDED if why else self.shows, why_undecided=why)
        needed = [min(enough, REGISTRY[name].replicates) for name in self.uses]
        ample = all(table["replicate"].nunique() >= count for table, count in zip(tables, needed, strict=True))
        full_size = not tables or (study.profile == "paper" and ample)
        if full_size and self.unstated:
            why = f"our rule is not met, but the paper does not state {self.unstated}"
            return dataclasses.replace(finding, verdict=OPEN, why_undecided=why)
        if full_size and self.shows != CONTRADICTED and not self.asymptotic:
            return dataclasses.replace(finding, verdict=CONTRADICTED)
        return dataclasses.replace(finding, why_undecided="the rule is not met, which at these sizes decides nothing")

    def _on_another_grid(self, study: RowSource) -> Finding:
        """Say what the reader's rows show: the rule's own statistic if they have its cells, or else their medians."""
        whole = {name: study.table(study.plan(name)) for name in self.uses}
        tables = [where(whole[name], **_axes_of(name, part)) for name, part in self.uses.items()]
        statistic = ". ".join(_medians(name, table) for name, table in whole.items())
        why = "this run is not on the grid that the rule was written for"
        if all(len(table) for table in tables):
            try:
                with np.errstate(all="ignore"):
                    statistic = self._for_each_setting(tables)
            except (LookupError, ValueError):
                why = "this run lacks cells that the rule reads"
        return dataclasses.replace(self._finding(statistic, None), why_undecided=why)

    def _for_each_setting(self, tables: list[pd.DataFrame]) -> str:
        """The rule would pool the values of an axis that it expects to have only one."""
        swept = {
            axis: table[axis].unique()
            for name, table in zip(self.uses, tables, strict=True)
            for axis, usual in REGISTRY[name].declared.items()
            if len(usual) == 1 < table[axis].nunique() and axis not in self.uses[name]
        }
        sentences = []
        for values in itertools.product(*swept.values()):
            setting = dict(zip(swept, values, strict=True))
            parts = [where(table, **{axis: setting[axis] for axis in setting if axis in table}) for table in tables]
            if all(len(part) for part in parts):
                label = ", ".join(f"{axis} = {value}" for axis, value in setting.items())
                sentences.append(f"For {label}: " * bool(label) + self.check(*parts).statistic)
        return ". ".join(sentences)

    def _finding(self, statistic: str, control: Evidence | None) -> Finding:
        name = declared_name(self.check.__name__)
        described = self.control.description if isinstance(self.control, Control) else f"None. {self.control}"
        return Finding(
            name, self.source, self.statement, self.kind, self.rule, described, statistic,
            control.statistic if control else None, UNDECIDED, not control.holds if control else None, None,
            CLAIMS.homes().get(name),
        )  # fmt: skip


def _axes_of(name: str, part: Mapping[str, Any]) -> dict[str, Any]:
    return {axis: value for axis, value in part.items() if axis in REGISTRY[name].axes}


def _medians(name: str, table: pd.DataFrame) -> str:
    measure = REGISTRY[name].measures[0]
    medians = table.groupby(list(REGISTRY[name].axes))[measure].median()
    return f"Over the cells of {name}, the median {measure} is {span(medians)}"


def claim(**description: Any) -> Callable[[Callable[..., Evidence]], Callable[..., Evidence]]:
    """Register ``rule(*tables) -> Evidence`` under the function's name.

    Parameters
    ----------
    source, statement, rule : str
        Where the claim is made, what it says, and how it is tested.
    uses : dict, optional
        For each table that the function takes: the experiment, and the values of its axes that are read.
    control : Control or str
        What is changed in the control, or why there can be none.
    kind : str, optional
        "measured", "exact calculation" or "evaluated proof".
    shows : str, optional
        The verdict that meeting the rule establishes; by default "supported".
    asymptotic : bool, optional
        The rule fits an exponent to small sizes, so a miss leaves the claim undecided.
    unstated : str, optional
        What the rule had to choose because the paper does not say. A miss then leaves the claim undecided.
    held_out : range, optional
        The replicates to judge at base seed 0, if the others were seen before the rule was written.
    """

    def register(check: Callable[..., Evidence]) -> Callable[..., Evidence]:
        CLAIMS.declare(check, Claim(check=check, **description))
        return check

    return register
