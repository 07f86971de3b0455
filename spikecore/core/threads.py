"""How many threads a loop that BLAS cannot share out may use."""

import os

_MOST = 8
# Below this many entries, starting threads costs more than it saves.
_WORTHWHILE = 2**22


def thread_count(entries: int) -> int:
    """One for each core, within `OMP_NUM_THREADS`, which joblib and Dask set for their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (
        max(min(os.cpu_count() or 1, int(limit) if limit.isdigit() else _MOST, _MOST), 1)
        if entries > _WORTHWHILE
        else 1
    )
