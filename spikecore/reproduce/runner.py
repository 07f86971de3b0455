"""Bring a store up to a plan, computing only the rows that it lacks."""

from collections.abc import Container, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from spikecore.reproduce.execution import cluster, progress_bar, workers
from spikecore.reproduce.plan import STAMP_COLUMNS, Key, Plan, Row, Stamp, estimator_of
from spikecore.reproduce.storage import validity
from spikecore.reproduce.storage.store import Store, rounded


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
    keys, stamps = plan.row_keys(), plan.stamps()
    compute = partial(_compute, plan, stamps, jobs=jobs, client=client, progress=progress)
    source = Store(Path(reuse), plan.experiment) if reuse else None
    found = validity.current_rows(source, stamps) if source else {}
    if folder is None:
        found |= {k: row for k, row in (known or {}).items() if validity.stamp_of(row) == stamps.get(estimator_of(row))}
        for rows, _ in compute(found):
            found |= rows
        return [dict(found[key]) for key in keys]

    store = Store(Path(folder), plan.experiment)
    with store.writing():
        if numbered := validity.unsettled(store, stamps):
            validity.carry_over(store, numbered, plan, partial(run, jobs=jobs, client=client))
        saved = validity.current_rows(store, stamps)
        if source and (borrowed := {key: found[key] for key in keys if key in found and key not in saved}):
            record = source.provenance()
            for name, entry in record["runs"].items():
                store.note("runs", name, entry)
            store.append(borrowed.values())
            saved |= borrowed
        for rows, environment in compute(saved):
            name = store.register({"parameters": plan.parameters, **environment})
            rows = {key: row | {"run": name} for key, row in rows.items()}
            store.append(rows.values())
            saved |= rows
    return [dict(saved[key]) for key in keys]


def _compute(
    plan: Plan, stamps: Mapping[str, Stamp], done: Container[Key], jobs: int | None, client: Any, progress: bool
) -> Iterator[tuple[dict[Key, Row], dict[str, Any]]]:
    experiment, tasks = plan.experiment, list(plan.tasks(done))
    if not tasks:
        return
    task_bytes = max(experiment.memory(cell) for cell, _ in plan.cells())
    if client is None:
        outcomes: Any = workers.run_locally(tasks, workers.worker_count(jobs, task_bytes))
    else:
        outcomes = cluster.run_on_cluster(tasks, client, task_bytes)
    columns = [*experiment.axes, "replicate", "seed"]
    with closing(outcomes):
        for outcome in progress_bar.track(outcomes, experiment.name, len(tasks), "draw") if progress else outcomes:
            rows = {}
            for key, values in outcome.measures.items():
                if len(values) != len(experiment.measures):
                    raise ValueError(f"{experiment.name} gave {len(values)} values for {list(experiment.measures)}")
                row: Row = dict(zip([*columns, *experiment.measures], (*key, *map(rounded, values)), strict=True))
                rows[key] = row | dict(zip(STAMP_COLUMNS, stamps[estimator_of(row)], strict=True))
            yield rows, outcome.environment
