"""A row is tied to the code that made it."""

import dataclasses
import importlib
import os
import subprocess
import sys

import pandas as pd
import pytest
from IPython.core.compilerop import CachingCompiler

from spikecore.reproduce import paths, runner
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.storage import source, validity
from spikecore.reproduce.storage.digest import digest
from spikecore.reproduce.storage.store import Store

CELL = '''
import dataclasses, functools
import numpy as np
import spikecore as sc

LEVELS, TABLE, UNUSED = [1, 2], {"a": np.arange(3.0)}, 7

def doubled(function):
    @functools.wraps(function)
    def wrapper(x):
        return 2 * function(x)
    return wrapper

@functools.cache
@doubled
def deep(x):
    return x + 11

@dataclasses.dataclass
class Shift:
    by: float = 0.5
    def __call__(self, x):
        return x + self.by + self.extra
    @property
    def extra(self):
        return 13

def closing(step):
    return lambda x: x + step

shift, closed, fixed = Shift(0.25), closing(17), functools.partial(round, ndigits=3)

def helper(x, power=2):
    """Its docstring."""
    return [deep(x) ** power for _ in LEVELS] if x else helper(1)  # A comment.

def root(x):
    return helper(x), TABLE["a"], shift(x), closed(x), fixed(x), np.sum(x), sc.hosvd, lambda: 19
'''


def digest_in_a_kernel(cell):
    namespace = {"__name__": "__main__"}
    exec(compile(cell, CachingCompiler().cache(cell), "exec"), namespace)
    return digest(namespace["root"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x + 11", "x + 12"), ("2 * function", "3 * function"), ("[1, 2]", "[1, 3]"), ("arange(3.0)", "arange(1, 4.0)"),
        ("return 13", "return 14"), ("x + self.by", "x - self.by"), ("Shift(0.25)", "Shift(0.26)"),
        ("closing(17)", "closing(18)"), ("ndigits=3", "ndigits=4"), ("power=2", "power=3"), ("np.sum", "np.mean"),
        ("sc.hosvd", "sc.fit"), ("lambda: 19", "lambda: 20"), ("@doubled\n", ""),
    ],
)  # fmt: skip
def test_an_edit_anywhere_below_changes_it(old, new):
    assert CELL.count(old) == 1
    assert digest_in_a_kernel(CELL.replace(old, new)) != digest_in_a_kernel(CELL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A comment", "Another"),
        ("Its docstring", "Other"),
        ("def root(x)", "\n\ndef root(x: int) -> tuple"),
        (", 7", ", 8"),
    ],
)
def test_comments_layout_and_unused_names_do_not(old, new):
    assert CELL.count(old) == 1
    assert digest_in_a_kernel(CELL.replace(old, new)) == digest_in_a_kernel(CELL)


def test_code_without_source_is_told_apart():
    assert digest(eval("lambda: 1")) == digest(eval("lambda: 1")) != digest(eval("lambda: 2"))


SCRIPT = """
import sys, helpers
from spikecore.reproduce.experiment import experiment
from spikecore.reproduce.study import Study

estimators = {"first": lambda x: x + 1, "second": lambda x: x + 2}

@experiment(cells={"d": 2}, variants={"estimator": estimators}, measures=["value"], replicates=2)
def mine(cell, variants, seed):
    return [(variant.method(helpers.base()),) for variant in variants]

print(*Study(out="results").rows("mine")["value"].unique())
"""


def test_edits_between_processes_recompute_just_their_rows(tmp_path):
    def run(script, base):
        (tmp_path / "helpers.py").write_text(f"def base():\n    return {base}\n")
        (tmp_path / "script.py").write_text(script)
        printed = subprocess.check_output([sys.executable, "-B", "script.py"], cwd=tmp_path, text=True)
        return list(map(float, printed.split())), len(pd.read_csv(tmp_path / "results/figures/data/mine.csv"))

    assert run(SCRIPT, 10) == ([11, 12], 4)
    assert run(SCRIPT.replace("x + 2}", 'x + 5, "third": lambda x: -x}'), 10) == ([11, 15, -10], 8)
    assert run(SCRIPT, 20) == ([21, 22], 12)


def test_workers_never_run_another_version_of_a_helper(tmp_path, monkeypatch):
    """They outlive a reload, and would import an edit that this process has not seen."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(value):
        (tmp_path / "edited_helper.py").write_text(f"def body(cell, variants, seed):\n    yield ({value},)\n")

    def values():
        mine = dataclasses.replace(REGISTRY["gram_noise"], replicate=helper.body)
        return {row["ratio"] for row in runner.run(mine.plan("quick", replicates=1), tmp_path, jobs=2)}

    write(1)
    helper = importlib.import_module("edited_helper")
    write(22)
    assert values() == {1}
    importlib.reload(helper)
    assert values() == {22}
    write(333)
    importlib.reload(helper)
    assert values() == {333}


@pytest.mark.parametrize("name", REGISTRY.homes())
def test_the_stored_rows_are_complete_current_and_have_provenance(name, monkeypatch):
    """If this fails after an edit that changes no result, run `spikecore carry-over`."""
    for fragile in ("joblib.hash", "spikecore.reproduce.storage.source.as_compiled"):
        monkeypatch.setattr(fragile, lambda thing: pytest.fail(f"{thing} would differ between installations"))
    source._written.cache_clear()
    plan, store = REGISTRY[name].plan("paper"), Store(paths.STORED, REGISTRY[name])
    rows, runs = validity.current_rows(store, plan.stamps()), store.provenance()["runs"]
    assert len(set(plan.row_keys()) - rows.keys()) == 0
    for run in {row["run"] for row in rows.values()}:
        assert {"parameters", "versions", "blas", "cpu", "commit"} <= runs[run].keys()


@pytest.mark.parametrize("name", REGISTRY.homes())
def test_todays_code_gives_a_stored_row_of_each_estimator(name, data_file):
    if REGISTRY[name].needs_download:
        data_file("claus.mat")
    plan = REGISTRY[name].plan("paper")
    last = {point["estimator"]: point for point in next(plan.cells())[1]}
    sample = dataclasses.replace(plan, points=list(last.values()), numbers=plan.numbers[-1:])
    stored = validity.current_rows(Store(paths.STORED, plan.experiment), plan.stamps())
    assert validity.agree(plan.experiment, runner.run(sample, jobs=1), [stored[key] for key in sample.row_keys()])


def test_the_stamps_do_not_depend_on_the_process():
    code = "from spikecore.reproduce.experiment import REGISTRY\n"
    code += "print(sorted(REGISTRY['figure6'].plan('quick').stamps().items()))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert printed.strip() == str(sorted(REGISTRY["figure6"].plan("quick").stamps().items()))
