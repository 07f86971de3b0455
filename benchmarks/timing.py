"""Time a call, and print Markdown tables."""

import time
import tracemalloc
import warnings


def timed(call, repeats=3, patience=2.0):
    """Return the best time and the last result. A slow call is repeated less; a quick one more."""
    times = []
    with warnings.catch_warnings(action="ignore"):
        while not times or (sum(times) < patience and (len(times) < repeats or sum(times) < 0.1)):
            result = None  # Free the last result first, so that memory is reused.
            time.sleep(0.1 * (not times))  # Let the other library's BLAS threads go idle.
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
    return min(times), result


def seconds(call, **options):
    return timed(call, **options)[0]


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
