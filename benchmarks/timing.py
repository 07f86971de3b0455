"""Time a call, and print Markdown tables."""

import time
import tracemalloc
import warnings

_REPEATS = 3
# A call is repeated until this many seconds are spent, but not once the second figure is passed.
_LEAST, _MOST = 0.05, 0.6
# Long enough for another library's BLAS threads to go idle.
_PAUSE = 0.05


def once(call):
    """Return the seconds that a call took, and its result."""
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        result = call()
        return time.perf_counter() - start, result


def timed(call):
    """Return the best time and the last result. A slow call is repeated less; a quick one more."""
    times = []
    time.sleep(_PAUSE)
    while sum(times) < _MOST and (len(times) < _REPEATS or sum(times) < _LEAST):
        result = None  # Free the last result first, so that memory is reused.
        spent, result = once(call)
        times.append(spent)
    return min(times), result


def seconds(call):
    return timed(call)[0]


def peak_bytes(call):
    tracemalloc.start()
    once(call)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
