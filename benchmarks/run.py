"""Print timings as Markdown tables, each beside its rival's in the same run and the accuracy reached."""

import argparse
import math
import sys

import estimators
import interfaces
import models
import threadpoolctl
from timing import once

TABLES = [
    estimators.least_squares, models.huber, models.decompose, models.choosing,
    models.denoise, models.real, models.convex,
    estimators.unfoldings, estimators.robust, estimators.shapes, estimators.growth,
    interfaces.memmap, interfaces.loaders, interfaces.commands, interfaces.simulation, interfaces.predictions,
]  # fmt: skip
_SMALL_ENTRIES, _SHORTEST_MODE = 50_000, 5


def shrunk(shape):
    factor = min(_SMALL_ENTRIES / math.prod(shape), 1) ** (1 / len(shape))
    return tuple(max(round(size * factor), min(size, _SHORTEST_MODE)) for size in shape)


if __name__ == "__main__":
    by_name = {table.__name__: table for table in TABLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"{', '.join(by_name)} (default: all)")
    parser.add_argument("--small", action="store_true", help="shrink the tensors, only to check that the scripts run")
    options = parser.parse_args()
    if unknown := [name for name in options.tables if name not in by_name]:
        parser.error(f"there is no table {', '.join(unknown)}")
    print(f"BLAS threads: {max(library['num_threads'] for library in threadpoolctl.threadpool_info())}")
    for name in options.tables or by_name:
        print(f"\n### `{name}`\n\n{by_name[name].__doc__}")
        spent, _ = once(lambda table=by_name[name]: table(shrunk if options.small else tuple))
        print(f"{name} took {spent:.0f} s", file=sys.stderr)
