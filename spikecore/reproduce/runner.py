"""Bring a store up to a plan, computing only the rows that it lacks."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from spikecore.reproduce.execution import cluster, progress_bar, workers
from spikecore.reproduce.execution.tasks import Code
from spikecore.reproduce.plan import STAMP_COLUMNS, Design, Key, Plan, Row, Stamp, estimator_of
from spikecore.reproduce.storage import validity
from spikecore.reproduce.storage.store import Store, rounded

# Rows that were computed to check stored ones, by experiment, stamp and key.
_checks: dict[tuple[str, Stamp, Key], Row] = {}


def run(
    plan: Plan,
    folder: Path | None = None,
    *,
    reuse: Path | None = None,
    known: Mapping[Key, Row] | None = None,
    jobs: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> list[Row]:
    """Return the plan's rows, in the order of its grid.

    Parameters
    ----------
    plan : Plan
        From ``Experiment.plan``.
    folder : Path, optional
        The store, which gets each row as it finishes. Without one nothing is written.
    reuse : Path, optional
        Another store to take rows from. It is only read.
    known : dict, optional
        Rows of an earlier call without a store, by key. Those of today's code are not computed again.
    jobs : int, optional
        Local workers; by default one for each core.
    client : distributed.Client, optional
        A Dask cluster to use in their place.
    progress : bool
        Show the time left.
    """
    experiment, keys, stamps = plan.experiment, plan.row_keys(), plan.stamps(tell=True)
    compute = partial(_compute, experiment, stamps, jobs=jobs, client=client, progress=progress)
    check = partial(again, experiment, stamps=stamps, client=client, progress=progress)

    def borrowed(have: Mapping[Key, Row]) -> dict[Key, Row]:
        wanted = [key for key in keys if key not in have]
        found = validity.current_rows(Store(Path(reuse), experiment), stamps, wanted, check) if reuse and wanted else {}
        return {key: found[key] for key in wanted if key in found}

    if folder is None or not stamps:
        have = {k: row for k, row in (known or {}).items() if validity.stamp_of(row) == stamps.get(estimator_of(row))}
        have |= borrowed(have)
        for rows, _ in compute(key for key in keys if key not in have):
            have |= rows
        return [dict(have[key]) for key in keys]

    store = Store(Path(folder), experiment)
    with store.writing():
        have = validity.current_rows(store, stamps, keys, check)
        if reuse and (rows := borrowed(have)):
            for name, entry in Store(Path(reuse), experiment).provenance()["runs"].items():
                store.note("runs", name, entry)
            store.append([_stamped(row, stamps) for row in rows.values()])
            have |= rows
        for rows, environment in compute([key for key in keys if key not in have]):
            name = store.register({"parameters": plan.parameters, **environment})
            kept = {key: row | {"run": name} for key, row in rows.items() if estimator_of(row) in stamps}
            store.append(kept.values())
            have |= rows | kept
    return [dict(have[key]) for key in keys]


def stored(plan: Plan, folder: Path) -> dict[Key, Row]:
    """The rows in a store that today's code gives, the plan's among them. Nothing is written."""
    check = partial(again, plan.experiment, stamps=(stamps := plan.stamps()))
    return validity.current_rows(Store(folder, plan.experiment), stamps, plan.row_keys(), check)


def again(
    experiment: Design, keys: list[Key], stamps: Mapping[str, Stamp], jobs: int | None = 1, **options: Any
) -> dict[Key, Row]:
    """Compute stored rows again, once in a process. They are few, so by default no workers are started."""
    names = {key: estimator_of(dict(zip(experiment.axes, key, strict=False))) for key in keys}
    places = {key: (experiment.name, stamps[name], key) for key, name in names.items()}
    missing = [key for key in keys if places[key] not in _checks]
    for rows, _ in _compute(experiment, stamps, missing, jobs, **options):
        _checks.update({places[key]: row for key, row in rows.items()})
    return {key: _checks[place] for key, place in places.items()}


def _stamped(row: Row, stamps: Mapping[str, Stamp]) -> Row:
    return row | dict(zip(STAMP_COLUMNS, stamps.get(estimator_of(row), (0, 0, 0)), strict=True))


def _compute(
    experiment: Design, stamps: Mapping[str, Stamp], keys: Iterable[Key], jobs: int | None, client: Any = None,
    progress: bool = False,
) -> Iterator[tuple[dict[Key, Row], dict[str, Any]]]:  # fmt: skip
    if not (tasks := list(experiment.tasks(keys))):
        return
    needed = {getattr(variant, "estimator", None) for task in tasks for variant in task.variants}
    code = Code(experiment.replicate, {name: method for name, method in experiment.methods.items() if name in needed})
    task_bytes = max(experiment.memory(task.cell) for task in tasks)
    if client is None:
        outcomes: Any = workers.run_locally(code, tasks, workers.worker_count(jobs, task_bytes))
    else:
        outcomes = cluster.run_on_cluster(code, tasks, client, task_bytes)
    columns = [*experiment.axes, "replicate", "seed", *experiment.measures]
    with closing(outcomes):
        for outcome in progress_bar.track(outcomes, experiment.name, len(tasks), "draw") if progress else outcomes:
            rows = {}
            for key, values in outcome.measures.items():
                if len(values) != len(experiment.measures):
                    raise ValueError(f"{experiment.name} gave {len(values)} values for {list(experiment.measures)}")
                rows[key] = _stamped(dict(zip(columns, (*key, *map(rounded, values)), strict=True)), stamps)
            yield rows, outcome.environment
