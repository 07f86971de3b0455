"""The cores and the memory that this process may use, which can be less than the host has."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8
# Below this many entries, starting threads costs more than it saves.
_WORTHWHILE = 2**22


def thread_count(entries: int) -> int:
    """For a loop that BLAS cannot share out: one a core, within `OMP_NUM_THREADS`, which joblib and Dask set."""
    if entries <= _WORTHWHILE:
        return 1
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(cores, int(limit) if limit.isdigit() else _MOST_THREADS, _MOST_THREADS), 1)


def share_out(items: Sequence[Item], entries: int, work: Callable[[Sequence[Item]], Result]) -> list[Result]:
    """Give each core a run of the items, which cost as much as reading `entries` entries."""
    threads = min(thread_count(entries), len(items))
    own, *runs = (items[k * len(items) // threads : (k + 1) * len(items) // threads] for k in range(threads))
    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(work, runs)
        return [work(own), *others]


def memory_limit() -> float:
    """The least of the installed memory, the process's resource limits and its control group's limit, in bytes."""
    if sys.platform == "win32":  # Windows does not overcommit, so NumPy's own MemoryError comes at once.
        return float("inf")
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *control_group_limits()]
    return min(limit for limit in limits if limit > 0)


@cache
def control_group_limits(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> list[int]:
    """Containers and batch schedulers set a limit on the process's group, or on one above it."""
    files = []
    for line in Path(membership).read_text().splitlines() if Path(membership).exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Versions 1 and 2.
        own = Path(group.lstrip("/"))
        files += [Path(mount, controllers, level, name) for level in (own, *own.parents)]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]
