"""Declare an experiment, and turn it into the rows it should have."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

from spikecore.core.options import require_memory
from spikecore.reproduce import revisions
from spikecore.reproduce.laws import law_named
from spikecore.reproduce.parameters import Value, as_value, as_values, require_known

Point: TypeAlias = SimpleNamespace
Row: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[Value, ...]
Measured: TypeAlias = Iterable[Iterable[Any]]
Replicate: TypeAlias = Callable[[Point, list[Point], int], Measured]

PROFILES = ("quick", "paper")
REVISION_COLUMNS = ("sampler_revision", "estimator_revision", "experiment_revision")
MAX_ROWS = 5_000_000

REGISTRY: dict[str, "Experiment"] = {}


def _cubic_bytes(cell: Point) -> int:
    return 8 * getattr(cell, "d", 1) ** getattr(cell, "order", 3)


@dataclass(frozen=True, eq=False)
class Experiment:
    """See `experiment` for the fields."""

    replicate: Replicate
    notebook: str
    cells: Mapping[str, Any]
    variants: Mapping[str, Any]
    measures: Sequence[str]
    replicates: int
    quick: Mapping[str, Any]
    keep: Callable[[Point], bool] | None = None
    check: Callable[[Point], object] | None = None
    memory: Callable[[Point], int] = _cubic_bytes
    revision: int = 1
    needs_download: bool = False

    @property
    def name(self) -> str:
        return self.replicate.__name__

    @property
    def axes(self) -> dict[str, list[Value]]:
        declared = {**self.cells, **self.variants}
        return {name: list(values) if isinstance(values, list) else [values] for name, values in declared.items()}

    @property
    def key_types(self) -> dict[str, type]:
        """The columns that identify a row."""
        kinds = {name: type(values[0]) for name, values in self.axes.items()}
        return kinds | dict.fromkeys(("replicate", "seed", *REVISION_COLUMNS), int)

    def revisions_for(self, estimator: str) -> tuple[int, int, int]:
        return revisions.SAMPLER, revisions.of_estimator(estimator), self.revision

    def plan(self, profile: str, **overrides: Any) -> "Plan":
        """Return the profile's grid with `overrides` applied, after checking every value."""
        require_known("profile", profile, PROFILES)
        axes = self.axes
        for name in overrides:
            require_known(f"parameter of {self.name}", name, [*axes, "replicates", "seed"])
        given = {**axes, "replicates": self.replicates, "seed": 0, **(self.quick if profile == "quick" else {})}
        given |= overrides
        grid = {name: _checked_axis(name, given[name], declared) for name, declared in axes.items()}
        replicates, seed = as_value("replicates", given["replicates"], int, 1), as_value("seed", given["seed"], int)
        if (rows := replicates * math.prod(map(len, grid.values()))) > MAX_ROWS:
            raise ValueError(f"{self.name} would have {rows:,} rows and the limit is {MAX_ROWS:,}; lower replicates")
        plan = Plan(self, grid, replicates, seed)
        cells = [cell for cell, _ in plan.points()]
        if not cells:
            raise ValueError(f"{self.name} leaves out every cell of this grid: {grid}")
        for cell in cells:
            if hasattr(cell, "law"):
                law_named(cell.law, cell.d)
            if self.check:
                self.check(cell)
            require_memory(f"one replicate of {self.name} at {vars(cell)}", self.memory(cell))
        return plan


def _checked_axis(name: str, given: Any, declared: list[Value]) -> tuple[Value, ...]:
    kind = type(declared[0])
    values = as_values(name, given, kind, at_least={"d": 2, "order": 2}.get(name, 0))
    if kind is str and name != "law":
        for value in values:
            require_known(name, value, map(str, declared))
    if 0 in values and 0 not in declared:
        raise ValueError(f"{name} must be positive, not 0")
    return values


def experiment(**declaration: Any) -> Callable[[Replicate], Replicate]:
    """Register ``function(cell, variants, seed)``, which yields one tuple of measures for each variant.

    Parameters
    ----------
    notebook : str
        The notebook that shows it.
    cells : dict
        The axes that decide what is drawn, each a value or a list, at the paper's sizes. They enter the seed.
    variants : dict
        The axes that share one draw: `estimator`, weights and settings. They do not enter the seed.
    measures : list of str
        The names of what is measured.
    replicates : int
        Draws in each cell.
    quick : dict
        What the quick profile changes.
    keep, check, memory : callable, optional
        Whether a point of the grid belongs; a test that raises for a bad cell; the bytes that a cell needs.
    revision : int
        Raise it when the function's output changes.
    needs_download : bool
        Its stored rows are shown unless a notebook is asked to recompute them.
    """

    def register(function: Replicate) -> Replicate:
        REGISTRY[function.__name__] = Experiment(function, **declaration)
        return function

    return register


@dataclass(frozen=True, eq=False)
class Task:
    """One draw, and the variants still wanted from it."""

    replicate: Replicate
    cell: Point
    variants: list[Point]
    seed: int
    keys: list[Key]


@dataclass(frozen=True, eq=False)
class Plan:
    """An experiment on a checked grid."""

    experiment: Experiment
    grid: dict[str, tuple[Value, ...]]
    replicates: int
    seed: int

    @property
    def parameters(self) -> dict[str, Any]:
        grid = {name: list(values) for name, values in self.grid.items()}
        return {**grid, "replicates": self.replicates, "seed": self.seed}

    def points(self) -> Iterator[tuple[Point, list[Point]]]:
        keep = self.experiment.keep or (lambda point: True)
        variants = self._product(self.experiment.variants)
        for cell in self._product(self.experiment.cells):
            if kept := [variant for variant in variants if keep(Point(**vars(cell), **vars(variant)))]:
                yield cell, kept

    def tasks(self, done: Mapping[Key, Row]) -> Iterator[Task]:
        """Yield what `done` lacks, a whole replicate at a time, so that a stopped run leaves a balanced figure."""
        points = list(self.points())
        for number, (cell, variants) in itertools.product(range(self.replicates), points):
            keys = [self._key(cell, variant, number) for variant in variants]
            if missing := [index for index, key in enumerate(keys) if key not in done]:
                description = repr((self.experiment.name, sorted(vars(cell).items()), number, self.seed))
                seed = int.from_bytes(hashlib.sha256(description.encode()).digest()[:8])
                wanted = [variants[index] for index in missing]
                yield Task(self.experiment.replicate, cell, wanted, seed, [keys[index] for index in missing])

    def row_keys(self) -> list[Key]:
        return [
            self._key(cell, variant, number)
            for cell, variants in self.points()
            for variant in variants
            for number in range(self.replicates)
        ]

    def _key(self, cell: Point, variant: Point, number: int) -> Key:
        stamps = self.experiment.revisions_for(variant.estimator)
        return (*vars(cell).values(), *vars(variant).values(), number, self.seed, *stamps)

    def _product(self, names: Iterable[str]) -> list[Point]:
        combinations = itertools.product(*(self.grid[name] for name in names))
        return [Point(**dict(zip(names, values, strict=True))) for values in combinations]
