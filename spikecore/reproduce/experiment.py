"""Declare an experiment, and lay out its grid."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from spikecore.core.options import require_memory
from spikecore.reproduce.catalogue import Registry
from spikecore.reproduce.laws import law_of
from spikecore.reproduce.parameters import Value, as_value, as_values, require_known, require_storable
from spikecore.reproduce.plan import Design, Plan, Point, Replicate, expand

PROFILES = ("quick", "paper")
MAX_ROWS = 5_000_000

REGISTRY: Registry["Experiment"] = Registry("experiment")

log = logging.getLogger("spikecore")


class Experiment(Design):
    """A design that checks the values of a grid before it lays them out."""

    def plan(self, profile: str, **overrides: Any) -> Plan:
        """Return the profile's grid with `overrides` applied, after checking every value."""
        require_known("profile", profile, PROFILES)
        for name in overrides:
            require_known(f"parameter of {self.name}", name, [*self.axes, "replicates", "seed"])
        declared = self.declared
        asked = {name: self._checked(name, overrides[name], declared[name]) for name in self.axes if name in overrides}
        given = {"replicates": self.replicates, "seed": 0, **self.axes, **(self.quick if profile == "quick" else {})}
        given |= overrides | asked
        replicates, seed = as_value("replicates", given["replicates"], int, 1), as_value("seed", given["seed"], int)
        points = self._kept(expand({name: given[name] for name in self.axes}, self.kinds), asked)
        if (rows := replicates * len(points)) > MAX_ROWS:
            raise ValueError(f"{self.name} would have {rows:,} rows and the limit is {MAX_ROWS:,}; lower replicates")
        plan = Plan(self, points, range(replicates), seed)
        for name, values in plan.grid.items():
            for value in values if self.kinds[name] is str else ():
                require_storable(name, str(value))
        for cell, _ in plan.cells():
            if hasattr(cell, "law"):
                law_of(cell)
            if self.check:
                self.check(cell)
            require_memory(f"one replicate of {self.name} at {vars(cell)}", self.memory(cell))
        return plan

    def _checked(self, name: str, given: Any, declared: list[Any]) -> list[Value]:
        kind = self.kinds[name]
        floor = {"d": 2, "order": 2}.get(name, 0 if kind is str or min(declared) >= 0 else -np.inf)
        values = as_values(name, given, kind, at_least=floor)
        if kind is str and name != "law" and name not in self.options:
            for value in values:
                require_known(name, value, declared)
        if floor == 0 and 0 in values and 0 not in declared:
            raise ValueError(f"{name} must be positive, not 0")
        return list(values)

    def _kept(self, points: list[dict[str, Value]], asked: dict[str, list[Value]]) -> list[dict[str, Value]]:
        kept = [point for point in points if not self.keep or self.keep(Point(**point))]
        if not kept:
            raise ValueError(f"the `keep` of {self.name} leaves out every cell of this grid")
        if asked and len(kept) < len(points):
            log.warning("the `keep` of %s leaves out %s", self.name, [point for point in points if point not in kept])
        return kept


def by_order(*sizes: int) -> Callable[[Point], list[int]]:
    """Mode sizes for order 3. A higher order gets those with an eighth of the entries, so that it is quick to try."""
    return lambda cell: [d if cell.order <= 3 else max(round((d / 2) ** (3 / cell.order)), 3) for d in sizes]


def experiment(**declaration: Any) -> Callable[[Replicate], Replicate]:
    """Register ``function(cell, variants, seed)``, which yields one tuple of measures for each variant.

    An axis is a value, a list, or a function that gives either from the axes before it.

    Parameters
    ----------
    cells : dict
        The axes that decide what is drawn, at the paper's sizes. They enter the seed.
    variants : dict
        The axes that share one draw: weights, settings and `estimator`. They do not enter the seed. If `estimator`
        is a dictionary of functions, each variant has its own as ``variant.method``, and a row is tied to that alone.
    measures : list of str
        The names of what is measured.
    replicates : int
        Draws in each cell.
    quick : dict, optional
        What the quick profile changes.
    options : dict, optional
        More axes of the cell, each with one usual value. At that value an option leaves the seed as it is.
    keep, check, memory : callable, optional
        Whether a point of the grid belongs; a test that raises for a bad cell; the bytes that a cell needs.
    revision : int, optional
        Change it to compute the rows again although the code is the same, as when a data file has changed.
    needs_download : bool, optional
        Its stored rows are shown unless a notebook is asked to recompute them.
    notebook : str, optional
        A note of where it is shown.
    """

    def register(function: Replicate) -> Replicate:
        REGISTRY.declare(function, Experiment(replicate=function, **declaration))
        return function

    return register
