"""The rows that an experiment should have on one grid, and the draws that make them."""

import hashlib
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from spikecore.reproduce.parameters import Value
from spikecore.reproduce.storage import provenance
from spikecore.reproduce.storage.digest import UndescribableError, own_digest, running_digest

Point: TypeAlias = SimpleNamespace
Row: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[Any, ...]  # The axes, the replicate and the base seed.
Stamp: TypeAlias = tuple[int, ...]  # Digests of the library, of the estimator and of the experiment.
Replicate: TypeAlias = Callable[[Point, list[Point], int], Iterable[Iterable[Any]]]

STAMP_COLUMNS = ("sampler_revision", "estimator_revision", "experiment_revision")


@dataclass(frozen=True, eq=False)
class Task:
    """One draw, and the variants still wanted from it."""

    cell: Point
    variants: list[Point]
    seed: int
    keys: list[Key]


def _cubic_bytes(cell: Point) -> int:
    return 8 * getattr(cell, "d", 1) ** getattr(cell, "order", 3)


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """What an experiment draws and measures. See `experiment` for the fields."""

    replicate: Replicate
    cells: Mapping[str, Any]
    variants: Mapping[str, Any]
    measures: Sequence[str]
    replicates: int
    quick: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Value] = field(default_factory=dict)
    keep: Callable[[Point], bool] | None = None
    check: Callable[[Point], object] | None = None
    memory: Callable[[Point], int] = _cubic_bytes
    revision: int = 1
    needs_download: bool = False
    notebook: str = ""

    @property
    def name(self) -> str:
        return self.replicate.__name__

    @property
    def axes(self) -> dict[str, Any]:
        return {**self.options, **self.cells, **self.variants}

    @property
    def methods(self) -> Mapping[str, Any]:
        """The estimators' functions by name, if they were given so."""
        given = self.variants.get("estimator")
        return given if isinstance(given, Mapping) else {}

    @property
    def declared(self) -> dict[str, list[Value]]:
        points = expand(self.axes, {})
        return {name: list(dict.fromkeys(point[name] for point in points)) for name in self.axes}

    @cached_property
    def kinds(self) -> dict[str, type]:
        """Each axis holds text, whole numbers or reals."""
        kinds = {"U": str, "f": float}
        return {name: kinds.get(np.array(values).dtype.kind, int) for name, values in self.declared.items()}

    def stamps(self, estimators: Iterable[str], *, tell: bool = False) -> dict[str, Stamp]:
        """The revision columns of a row that is computed now, for each estimator whose code can be described."""
        design = tuple(sorted(self.cells)), tuple(sorted(self.options.items())), tuple(self.measures), self.revision
        shared, stamps = running_digest(self.replicate, provenance.versions()), dict[str, Stamp]()
        for name in estimators:
            method = self.methods.get(name)
            try:
                stamps[name] = running_digest(shared, method), own_digest(method), own_digest(self.replicate, design)
            except UndescribableError as error:
                if tell:
                    subject = f"{self.name}, {name}".removesuffix(", ")
                    logging.getLogger("spikecore").warning("%s is computed each time, and not kept: %s", subject, error)
        return stamps

    def cell_of(self, key: Key) -> Point:
        return Point(**dict(zip([*self.options, *self.cells], key, strict=False)))

    def tasks(self, keys: Iterable[Key]) -> Iterator[Task]:
        """Yield a whole replicate at a time, so that a stopped run leaves a balanced figure."""
        count, draws = len(self.options) + len(self.cells), dict[Key, list[Key]]()
        for key in sorted(keys, key=lambda key: key[-2]):
            draws.setdefault(key[:count] + key[-2:], []).append(key)
        for draw, own in draws.items():
            cell = self.cell_of(draw)
            drawn = sorted(item for item in vars(cell).items() if item not in self.options.items())
            seed = int.from_bytes(hashlib.sha256(repr((self.name, drawn, *draw[-2:])).encode()).digest()[:8])
            yield Task(cell, [Point(**dict(zip(self.variants, key[count:-2], strict=True))) for key in own], seed, own)


@dataclass(frozen=True, eq=False)
class Plan:
    """An experiment on checked `points`, for the replicates with these `numbers`."""

    experiment: Design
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

    def stamps(self, *, tell: bool = False) -> dict[str, Stamp]:
        return self.experiment.stamps(dict.fromkeys(map(estimator_of, self.points)), tell=tell)

    def cells(self) -> Iterator[tuple[Point, list[dict[str, Value]]]]:
        for cell, points in itertools.groupby(self.points, lambda p: self.experiment.cell_of(tuple(p.values()))):
            yield cell, list(points)

    def row_keys(self) -> list[Key]:
        return [(*point.values(), number, self.seed) for point in self.points for number in self.numbers]


def expand(axes: Mapping[str, Any], kinds: Mapping[str, type]) -> list[dict[str, Value]]:
    """Every point of a grid."""

    def along(name: str, point: dict[str, Value]) -> list[dict[str, Value]]:
        values = axes[name](Point(**point)) if callable(axes[name]) else axes[name]
        values = values if np.iterable(values) and not isinstance(values, str) else [values]
        return [point | {name: value} for value in dict.fromkeys(map(kinds[name], values) if kinds else values)]

    points: list[dict[str, Value]] = [{}]
    for name in axes:
        points = list(itertools.chain.from_iterable(along(name, point) for point in points))
    return points


def estimator_of(row: Row) -> str:
    return str(row.get("estimator", ""))
