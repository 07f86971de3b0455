"""Perform tasks, and share them out over local cores."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any

import joblib
import psutil
from joblib.externals.loky.process_executor import TerminatedWorkerError

from spikecore.core.machine import memory_limit
from spikecore.reproduce.execution.tasks import Code, Outcome, Parcel, UnsendableError, perform
from spikecore.reproduce.plan import Task

_FRUITLESS_RESTARTS = 3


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


def run_locally(code: Code, tasks: Sequence[Task], workers: int) -> Iterator[Outcome]:
    """Yield outcomes as they finish."""
    pending, restarts = {task.keys[0]: task for task in tasks}, 0
    while pending:
        outcomes: Generator[Outcome, None, None] = (perform(code, task) for task in list(pending.values()))
        try:
            if workers > 1 and len(pending) > 1:
                parcel = Parcel(code)
                outcomes = pool(workers)(joblib.delayed(parcel.perform)(task) for task in list(pending.values()))
            for outcome in outcomes:
                del pending[next(iter(outcome.measures))]
                restarts = 0
                yield outcome
        except UnsendableError as error:
            logging.getLogger("spikecore").warning("%s runs on one core: %s", code.replicate.__name__, error)
            workers = 1
        except TerminatedWorkerError as error:
            if (restarts := restarts + 1) == _FRUITLESS_RESTARTS:
                raise OSError("the workers keep dying, perhaps for lack of memory; try --jobs 1") from error
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib reports the tasks that an early stop cancels.
                outcomes.close()
