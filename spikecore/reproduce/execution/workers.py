"""Perform tasks, and share them out over local cores."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import joblib
import psutil
from joblib.externals.loky.process_executor import TerminatedWorkerError

from spikecore.core.machine import memory_limit
from spikecore.reproduce.execution import caches
from spikecore.reproduce.plan import Key, Task
from spikecore.reproduce.storage import provenance
from spikecore.reproduce.storage.digest import running_digest

_FRUITLESS_RESTARTS = 3

_confirmed: set[int] = set()

caches.send_whole()


class OtherCodeError(ValueError):
    """A worker imports other code than the process that stamps the rows holds."""


@dataclass(frozen=True)
class Outcome:
    """A task's measures by row key, and where they were computed."""

    measures: dict[Key, tuple[float, ...]]
    environment: dict[str, Any]


def _code_of(task: Task) -> tuple[Any, ...]:
    return task.replicate, *(getattr(variant, "method", None) for variant in task.variants)


def with_digests(tasks: Sequence[Task]) -> list[tuple[Task, int]]:
    """Pair each task with what a worker must find its code to be."""
    kinds = [tuple(map(id, _code_of(task))) for task in tasks]
    digests = {kind: running_digest(*_code_of(task)) for kind, task in dict(zip(kinds, tasks, strict=True)).items()}
    return [(task, digests[kind]) for kind, task in zip(kinds, tasks, strict=True)]


def perform(task: Task, expected: int | None = None) -> Outcome:
    if expected is not None and expected not in _confirmed:
        if running_digest(*_code_of(task)) != expected:
            raise OtherCodeError("a worker runs other code; install the same spikecore and Python on every machine")
        _confirmed.add(expected)
    measured = [tuple(map(float, values)) for values in task.replicate(task.cell, task.variants, task.seed)]
    if len(measured) != len(task.keys):
        raise ValueError(f"{task.replicate.__name__} gave {len(measured)} results for {len(task.keys)} variants")
    return Outcome(dict(zip(task.keys, measured, strict=True)), provenance.environment())


def worker_count(jobs: int | None, task_bytes: int) -> int:
    """All cores unless `jobs` says otherwise, but no more workers than have room for a task and its workspace."""
    room = min(psutil.virtual_memory().available, memory_limit())
    return max(min(jobs or joblib.cpu_count(), int(room // max(3 * task_bytes // 2, 1))), 1)


def pool(workers: int, **options: Any) -> joblib.Parallel:
    """Processes that share the BLAS threads, and end when this one does, even if it is killed."""
    options |= {"initializer": _follow, "initargs": (os.getpid(),)}
    return joblib.Parallel(workers, return_as="generator_unordered", **options)


def _follow(parent: int) -> None:
    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_locally(tasks: Sequence[Task], workers: int) -> Iterator[Outcome]:
    """Yield outcomes as they finish."""
    pending, restarts = {task.keys[0]: task for task in tasks}, 0
    while pending:
        outcomes: Generator[Outcome, None, None] = (perform(task) for task in list(pending.values()))
        if workers > 1 and len(pending) > 1:
            outcomes = pool(workers)(joblib.delayed(perform)(*job) for job in with_digests(list(pending.values())))
        try:
            for outcome in outcomes:
                del pending[next(iter(outcome.measures))]
                restarts = 0
                yield outcome
        except OtherCodeError:  # A module was edited or patched after it was imported, so only this process will do.
            workers = 1
        except TerminatedWorkerError as error:
            if (restarts := restarts + 1) == _FRUITLESS_RESTARTS:
                raise OSError("the workers keep dying, perhaps for lack of memory; try --jobs 1") from error
        except BrokenExecutor as error:  # A task could not be unpickled; the cause is the worker's traceback.
            cause = str(error.__cause__ or error).strip('"\n').splitlines()[-1]
            logging.getLogger(__name__).warning("The workers cannot load the experiment (%s); using one core", cause)
            workers = 1
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib reports the tasks that an early stop cancels.
                outcomes.close()
