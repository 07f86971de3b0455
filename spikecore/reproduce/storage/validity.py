"""Which stored rows count as today's: those that today's code made, and those carried over to it.

Rows are carried over when a sample of them is computed again and agrees. The provenance then lists the two stamps
together, for that estimator. A stamp that is listed alone was compared, and differs.
"""

import dataclasses
import operator
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from spikecore.reproduce import paths
from spikecore.reproduce.experiment import Experiment
from spikecore.reproduce.plan import STAMP_COLUMNS, Key, Plan, Row, Stamp, estimator_of
from spikecore.reproduce.storage.store import Store

# Another BLAS stops an iteration one step sooner or later, which moves a result by about this much.
_RELATIVE, _ABSOLUTE = 5e-3, 5e-4

stamp_of = operator.itemgetter(*STAMP_COLUMNS)


def key_reader(experiment: Experiment) -> Callable[[Row], Key]:
    return operator.itemgetter(*experiment.axes, "replicate", "seed")


def _groups(store: Store, estimator: str) -> list[list[Stamp]]:
    listed = store.provenance()["same_rows"].get(estimator, [])
    return [[tuple(map(int, stamp.split("."))) for stamp in group] for group in listed]


def _known_groups(store: Store, estimator: str) -> list[list[Stamp]]:
    """What was carried over in the rows that come with spikecore holds for any store."""
    return _groups(store, estimator) + _groups(Store(paths.STORED, store.experiment), estimator)


def _equal_to(stamp: Stamp, groups: list[list[Stamp]]) -> set[Stamp]:
    equal = {stamp}
    while more := {each for group in groups if equal.intersection(group) for each in group} - equal:
        equal |= more
    return equal


def current_rows(store: Store, stamps: Mapping[str, Stamp]) -> dict[Key, Row]:
    valid = {name: _equal_to(stamp, _known_groups(store, name)) for name, stamp in stamps.items()}
    key = key_reader(store.experiment)
    return {key(row): row for row in reversed(store.read()) if stamp_of(row) in valid.get(estimator_of(row), ())}


def unsettled(store: Store, stamps: Mapping[str, Stamp]) -> dict[str, Stamp]:
    """For each estimator, the stamp of its rows that were numbered by hand, if they were never compared."""
    numbered = (1, 1, store.experiment.revision)
    present = {estimator_of(row) for row in store.read() if stamp_of(row) == numbered} & stamps.keys()
    return {name: numbered for name in present if not any(numbered in group for group in _known_groups(store, name))}


def outdated(store: Store, stamps: Mapping[str, Stamp]) -> dict[str, Stamp]:
    """For each estimator, the stamp of its latest row, if that does not count as today's."""
    latest = {estimator_of(row): stamp_of(row) for row in store.read()}
    return {
        name: latest[name]
        for name, stamp in stamps.items()
        if name in latest and latest[name] not in _equal_to(stamp, _known_groups(store, name))
    }


def agree(experiment: Experiment, now: Iterable[Row], then: Iterable[Row]) -> bool:
    first, second = ([[row[name] for name in experiment.measures] for row in rows] for rows in (now, then))
    return bool(np.allclose(first, second, rtol=_RELATIVE, atol=_ABSOLUTE, equal_nan=True))


def carry_over(
    store: Store, old: Mapping[str, Stamp], plan: Plan, compute: Callable[[Plan], list[Row]]
) -> dict[str, tuple[int, bool]]:
    """Compute the first replicate of each stored point of `plan` again, and record whose `old` rows agree.

    Return, for each estimator that had any, the number of rows compared and whether they agree. Hold the store's lock.
    """
    stored, stamps, key = current_rows(store, old), plan.stamps(), key_reader(plan.experiment)
    first = plan.numbers[:1]
    points = [point for point in plan.points if (*point.values(), first[0], plan.seed) in stored]
    again = compute(dataclasses.replace(plan, points=points, numbers=first)) if points else []
    outcome = {}
    for name in dict.fromkeys(map(estimator_of, again)):
        rows = [row for row in again if estimator_of(row) == name]
        outcome[name] = len(rows), (same := agree(plan.experiment, rows, [stored[key(row)] for row in rows]))
        groups = _groups(store, name)
        joined = _equal_to(old[name], groups) | (_equal_to(stamps[name], groups) if same else set())
        groups = [*(group for group in groups if not joined.intersection(group)), sorted(joined)]
        store.note("same_rows", name, [[".".join(map(str, stamp)) for stamp in group] for group in groups])
    return outcome
