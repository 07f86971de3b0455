"""Run tasks on local cores with joblib, or on a Dask cluster."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import joblib
import psutil

from spikecore.reproduce import provenance, revisions
from spikecore.reproduce.experiment import REGISTRY, Key, Task

_CONNECT_SECONDS = 4
_FRUITLESS_RESTARTS = 3


@dataclass(frozen=True)
class Outcome:
    """A task's measures by row key, and where they were computed."""

    measures: dict[Key, tuple[float, ...]]
    environment: dict[str, Any]


def perform(task: Task) -> Outcome:
    # A worker on another machine may hold other code than the process that made the keys.
    declared = REGISTRY.get(task.replicate.__name__)
    for variant, key in zip(task.variants, task.keys, strict=True):
        own = (revisions.SAMPLER, revisions.of_estimator(variant.estimator), declared.revision if declared else key[-1])
        if key[-3:] != own:
            raise ValueError("a worker runs another revision of spikecore; install the same one on every machine")
    measured = task.replicate(task.cell, task.variants, task.seed)
    measures = {key: tuple(map(float, values)) for key, values in zip(task.keys, measured, strict=True)}
    return Outcome(measures, provenance.environment())


def worker_count(jobs: int | None, task_bytes: int) -> int:
    """All cores unless `jobs` says otherwise, but no more workers than have room for a task and its workspace."""
    return max(min(jobs or joblib.cpu_count(), psutil.virtual_memory().available // max(3 * task_bytes // 2, 1)), 1)


def run_locally(tasks: Sequence[Task], workers: int) -> Iterator[Outcome]:
    """Yield outcomes as they finish. joblib gives each worker its share of the BLAS threads."""
    pending = {task.keys[0]: task for task in tasks}
    restarts = 0
    while pending:
        pool = joblib.Parallel(n_jobs=workers if len(pending) > 1 else 1, return_as="generator_unordered")
        outcomes = pool(joblib.delayed(perform)(task) for task in list(pending.values()))
        try:
            for outcome in outcomes:
                del pending[next(iter(outcome.measures))]
                restarts = 0
                yield outcome
        except BrokenExecutor as error:
            if (restarts := restarts + 1) == _FRUITLESS_RESTARTS:
                raise OSError("the workers keep dying, perhaps for lack of memory; try --jobs 1") from error
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib reports the tasks that an early stop cancels.
                outcomes.close()


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """Yield a Dask client, or None without an address."""
    if address is None:
        yield None
        return
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address}; start one with `dask scheduler` ({error})") from None
    with client:
        yield client


def run_on_cluster(tasks: Sequence[Task], client: Any) -> Iterator[Outcome]:
    """Yield outcomes as they finish. Dask itself reruns the tasks of a lost worker."""
    import distributed

    futures = client.map(perform, tasks, pure=False)
    for _, outcome in distributed.as_completed(futures, with_results=True):
        yield outcome
