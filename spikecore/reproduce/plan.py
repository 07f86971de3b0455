"""The rows that an experiment should have on one grid, and the draws that make them."""

import hashlib
import itertools
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

from spikecore.reproduce.parameters import Value

if TYPE_CHECKING:
    from spikecore.reproduce.experiment import Experiment

Point: TypeAlias = SimpleNamespace
Row: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[Value, ...]  # The axes, the replicate and the base seed.
Stamp: TypeAlias = tuple[int, ...]

STAMP_COLUMNS = ("sampler_revision", "estimator_revision", "experiment_revision")


@dataclass(frozen=True, eq=False)
class Task:
    """One draw, and the variants still wanted from it."""

    replicate: Callable[[Point, list[Point], int], Iterable[Iterable[Any]]]
    cell: Point
    variants: list[Point]
    seed: int
    keys: list[Key]


@dataclass(frozen=True, eq=False)
class Plan:
    """An experiment on checked `points`, for the replicates with these `numbers`."""

    experiment: "Experiment"
    points: list[dict[str, Value]]
    numbers: range
    seed: int

    @property
    def replicates(self) -> int:
        return len(self.numbers)

    @property
    def grid(self) -> dict[str, list[Value]]:
        return {name: list(dict.fromkeys(point[name] for point in self.points)) for name in self.experiment.axes}

    @property
    def parameters(self) -> dict[str, Any]:
        """The grid as JSON can hold it, which has no infinity."""
        grid = {name: ["inf" if v == float("inf") else v for v in values] for name, values in self.grid.items()}
        return {**grid, "replicates": self.replicates, "seed": self.seed}

    def stamps(self) -> dict[str, Stamp]:
        return self.experiment.stamps({estimator_of(point) for point in self.points})

    def cells(self) -> Iterator[tuple[Point, list[dict[str, Value]]]]:
        names = [*self.experiment.options, *self.experiment.cells]
        for values, points in itertools.groupby(self.points, lambda point: [point[name] for name in names]):
            yield Point(**dict(zip(names, values, strict=True))), list(points)

    def row_keys(self) -> list[Key]:
        return [(*point.values(), number, self.seed) for point in self.points for number in self.numbers]

    def tasks(self, done: Container[Key]) -> Iterator[Task]:
        """Yield what `done` lacks, a whole replicate at a time, so that a stopped run leaves a balanced figure."""
        experiment = self.experiment
        for number, (cell, points) in itertools.product(self.numbers, list(self.cells())):
            keyed = (((*point.values(), number, self.seed), point) for point in points)
            if missing := {key: point for key, point in keyed if key not in done}:
                drawn = sorted(item for item in vars(cell).items() if item not in experiment.options.items())
                description = repr((experiment.name, drawn, number, self.seed))
                seed = int.from_bytes(hashlib.sha256(description.encode()).digest()[:8])
                yield Task(experiment.replicate, cell, list(map(self._variant, missing.values())), seed, list(missing))

    def _variant(self, point: dict[str, Value]) -> Point:
        variant = Point(**{name: point[name] for name in self.experiment.variants})
        if self.experiment.methods:
            variant.method = self.experiment.methods[variant.estimator]
        return variant


def estimator_of(row: Row) -> str:
    return str(row.get("estimator", ""))
