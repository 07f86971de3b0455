"""Bring a store up to a plan, computing only the rows that it lacks."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from spikecore.reproduce import execution
from spikecore.reproduce.experiment import Key, Plan, Row
from spikecore.reproduce.store import Store, rounded


def run(
    plan: Plan,
    folder: Path | None = None,
    *,
    reuse: Path | None = None,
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
    jobs : int, optional
        Local workers; by default one for each core.
    client : distributed.Client, optional
        A Dask cluster to use in their place.
    progress : bool
        Show a bar with the time left.
    """
    keys = plan.row_keys()
    source = Store(reuse, plan.experiment) if reuse else None
    known = source.read() if source else {}
    if folder is None:
        for rows, _ in _compute(plan, known, jobs, client, progress):
            known |= rows
        return [known[key] for key in keys]

    store = Store(folder, plan.experiment)
    with store.writing() as saved:
        if source and (borrowed := {key: known[key] for key in keys if key in known and key not in saved}):
            for name, record in source.runs().items():
                store.register(record, name)
            store.append(borrowed.values())
            saved |= borrowed
        for rows, environment in _compute(plan, saved, jobs, client, progress):
            name = store.register({"parameters": plan.parameters, **environment})
            rows = {key: row | {"run": name} for key, row in rows.items()}
            store.append(rows.values())
            saved |= rows
    return [saved[key] for key in keys]


def _compute(
    plan: Plan, done: dict[Key, Row], jobs: int | None, client: Any, progress: bool
) -> Iterator[tuple[dict[Key, Row], dict[str, Any]]]:
    experiment, tasks = plan.experiment, list(plan.tasks(done))
    if not tasks:
        return
    if client is None:
        workers = execution.worker_count(jobs, max(experiment.memory(cell) for cell, _ in plan.points()))
        outcomes: Any = execution.run_locally(tasks, workers)
    else:
        outcomes = execution.run_on_cluster(tasks, client)
    columns = [*experiment.key_types, *experiment.measures]
    with closing(outcomes):
        for outcome in tqdm(outcomes, experiment.name, len(tasks), unit="draw", smoothing=0.02, disable=not progress):
            rows = {
                key: dict(zip(columns, (*key, *map(rounded, values)), strict=True))
                for key, values in outcome.measures.items()
            }
            yield rows, outcome.environment
