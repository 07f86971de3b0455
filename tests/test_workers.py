"""What a notebook defines must reach the workers."""

import json
import subprocess
import sys

# As in a notebook, the definitions are in a __main__ that the workers cannot import.
SCRIPT = """
import functools, json, os, uuid
from spikecore.reproduce import runner
from spikecore.reproduce.execution import workers
from spikecore.reproduce.experiment import REGISTRY, experiment

workers.worker_count = lambda *_: 2

{definitions}

@experiment(cells={{"d": 3}}, variants={{"weight": [1.0]}}, measures=["value", "mark", "process"], replicates=12)
def mine(cell, variants, seed):
    yield *helper(cell.d), os.getpid()

def run():
    rows = runner.run(REGISTRY["mine"].plan("paper"))
    print(json.dumps([(row["value"], row["mark"], row["process"] != os.getpid()) for row in rows]))

{calls}
"""

CACHED = """
BASE = 1

@functools.lru_cache(maxsize=8)
def factorial(n):
    return n * factorial(n - 1) if n else BASE

@functools.cache
def helper(n):
    return factorial(n), uuid.uuid4().int % 10**6
"""

BY_NAME = """
class Helper:
    def __call__(self, n):
        return n, 0

    def __reduce__(self):
        return "helper"

helper = Helper()
"""


def run(definitions, calls="run()"):
    script = SCRIPT.format(definitions=definitions, calls=calls)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [list(zip(*json.loads(line), strict=True)) for line in done.stdout.splitlines()], done.stderr


def test_a_cached_helper_runs_once_in_each_worker_until_it_is_edited():
    runs, _ = run(CACHED, "run(); BASE = 2; run()")
    for (values, marks, in_worker), expected in zip(runs, [6, 12], strict=True):
        assert set(values) == {expected}
        assert len(set(marks)) <= 2
        assert all(in_worker)


def test_what_the_workers_cannot_load_is_named_and_computed_here():
    ((values, _, in_worker),), warning = run(BY_NAME)
    assert values == (3,) * 12
    assert not any(in_worker)
    assert "mine runs on one core: the workers cannot load its code (AttributeError" in warning
    assert "'helper'" in warning


DATA = """
import numpy as np, pandas as pd, scipy.stats
held = np.arange(10**6), np.asfortranarray(np.ones((600, 600)))[::2], scipy.stats.t(3)
held += (pd.DataFrame({"a": [1], "b": "x"}),)
def helper(n):
    return held[0][n], len(held)
"""


def test_large_arrays_and_other_data_reach_the_workers():
    ((values, _, in_worker),), warning = run(DATA)
    assert (values, in_worker, warning) == ((3,) * 12, (True,) * 12, "")


def test_what_cannot_be_sent_is_named_and_computed_here():
    definitions = "import threading\nguard = threading.Lock()\nhelper = lambda n: (n, guard.locked())"
    ((values, _, in_worker),), warning = run(definitions)
    assert (values, any(in_worker)) == ((3,) * 12, False)
    assert "mine runs on one core: its code cannot be sent" in warning
