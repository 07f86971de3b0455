"""Perform tasks on a Dask cluster."""

import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from spikecore.reproduce.execution.tasks import Code, Outcome, Parcel
from spikecore.reproduce.plan import Task

_CONNECT_SECONDS = 4
_POLL_SECONDS = 1
# Long enough for Dask to restart a worker.
_PATIENCE_SECONDS = 15
_TASKS_A_THREAD = 4
_SAVED = "The finished rows are saved; the same command goes on from there"


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """Yield a Dask client, or None without an address."""
    if address is None:
        yield None
        return
    import distributed

    for name in ("distributed", "distributed.client"):  # Each failure is reported below, in one line.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(f"no Dask scheduler answers at {address}; start one with `dask scheduler` ({error})") from None
    with client:
        yield client


def run_on_cluster(code: Code, tasks: Sequence[Task], client: Any, task_bytes: int) -> Iterator[Outcome]:
    """Yield outcomes as they finish. Dask itself reruns the tasks of a lost worker."""
    import distributed

    waiting, running, last_alive = iter(tasks), set[Any](), time.monotonic()
    parcel, left = Parcel(code), len(tasks)
    try:
        while left:
            if threads := _working_threads(client, task_bytes):
                last_alive = time.monotonic()
            elif time.monotonic() - last_alive > _PATIENCE_SECONDS:
                raise OSError(f"the Dask scheduler has no worker, or all are paused for lack of memory. {_SAVED}")
            batch = itertools.islice(waiting, max(_TASKS_A_THREAD * max(threads, 1) - len(running), 0))
            running |= {client.submit(parcel.perform, task, pure=False) for task in batch}
            finished = set()
            with suppress(TimeoutError):
                finished, running = distributed.wait(running, _POLL_SECONDS, "FIRST_COMPLETED")
            for future in finished:
                left -= 1
                yield future.result()
    except distributed.KilledWorker:
        raise OSError(f"the Dask workers keep dying on one draw, perhaps for lack of memory. {_SAVED}") from None
    except Exception as error:  # A lost scheduler shows as any of several errors, whichever call meets it first.
        if client.status == "running" and not isinstance(error, CancelledError | distributed.comm.CommClosedError):
            raise
        raise OSError(f"the Dask scheduler stopped answering. {_SAVED}") from None


def _working_threads(client: Any, task_bytes: int) -> int:
    described = client.sync(client.scheduler.identity, n_workers=-1)["workers"].values()
    if described and all(0 < (worker["memory_limit"] or 0) < task_bytes for worker in described):
        raise OSError(
            f"one draw needs {task_bytes / 2**20:,.0f} MiB of memory, which is above every Dask worker's limit"
        )
    return sum(worker["nthreads"] for worker in described if worker["status"] == "running")
