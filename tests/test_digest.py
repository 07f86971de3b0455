"""A row is tied to the code that made it."""

import dataclasses
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from IPython.core.compilerop import CachingCompiler

from spikecore.reproduce import paths, runner
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.storage import source, validity
from spikecore.reproduce.storage.digest import UndescribableError, own_digest, running_digest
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


def digest_in_a_kernel(cell, digest=own_digest):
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
    assert own_digest(eval("lambda: 1")) == own_digest(eval("lambda: 1")) != own_digest(eval("lambda: 2"))


PREAMBLE = """
import collections, contextlib, dataclasses, enum, functools, operator, re, threading, types, typing
import numpy as np, pandas as pd, scipy.sparse, scipy.stats
import spikecore as sc
def root():
    return it
"""
# Ways to hold code or data. In each, N stands for the number that is edited.
HOLDERS = [
    "it = np.vectorize(lambda x: x + N)",
    "it = functools.singledispatch(lambda x: x + N)",
    "it = functools.singledispatch(lambda x: x); it.register(int, lambda x: N)",
    "@contextlib.contextmanager\ndef it():\n    yield N",
    "@dataclasses.dataclass(slots=True, frozen=True)\nclass A:\n    x: int\nit = A(N)",
    "@dataclasses.dataclass(slots=True)\nclass it:\n    x: int = N",
    "@dataclasses.dataclass\nclass it:\n    x: list = dataclasses.field(default_factory=lambda: [N])",
    "it = collections.defaultdict(lambda: N)",
    "it = types.SimpleNamespace(f=lambda: N)",
    "it = types.MappingProxyType({'f': lambda: N})",
    "it = np.full((2, 2), N).dot",
    "it = np.array([lambda: N])",
    "it = np.ma.masked_equal([1, 2], N)",
    "it = pd.DataFrame({'a': [1, N], 'b': ['x', 'y'], 'c': [0.5, 1.5]})",
    "it = scipy.sparse.eye_array(3, k=N).tocsr()",
    "it = scipy.stats.t(N)",
    "it = np.random.RandomState(N)",
    "it = np.random.default_rng(N)",
    "it = operator.itemgetter(N), re.compile('a')",
    "it = {frozenset({'a', N}), 'b'}",
    "it = [np.median, np.ma.median][N - 1]",
    "it = sc.noise.StudentT(2 + N)",
    "def it(): return it.level\nit.level = N",
    "def it():\n    @functools.lru_cache(N)\n    def inner(): pass",
    "class it:\n    @staticmethod\n    def f(): return N",
    "class it:\n    @classmethod\n    def f(cls): return N",
    "class it:\n    x = property(None, lambda self, value: N)",
    "class it:\n    __call__ = functools.partialmethod(round, N)",
    "class it(metaclass=type('Meta', (type,), {'x': N})): pass",
    "class A:\n    def __getstate__(self): return {}\nit = A(); it.x = N",
    "class A(typing.NamedTuple):\n    x: int = 0\n    def f(self): return N\nit = A()",
    "class A(float):\n    def f(self): return N\nit = A(3)",
    "class it(enum.Enum):\n    A = N",
    "class A(enum.IntEnum):\n    B = 5\n    def f(self): return N\nit = A.B",
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_edit_shows_however_the_code_is_held(holder):
    first, same, edited = (digest_in_a_kernel(PREAMBLE + re.sub(r"\bN\b", n, holder)) for n in "112")
    assert first == same != edited


def test_the_digests_do_not_depend_on_the_process():
    cells = [PREAMBLE + re.sub(r"\bN\b", "1", holder) for holder in HOLDERS]
    code = f"from test_digest import *\nprint([digest_in_a_kernel(cell) for cell in {cells!r}])\n"
    code += "print(REGISTRY['figure6'].plan('quick').stamps())"
    options = {"env": os.environ | {"PYTHONHASHSEED": "7"}, "text": True, "cwd": Path(__file__).parent}
    assert subprocess.check_output([sys.executable, "-c", code], **options).splitlines() == [
        str(list(map(digest_in_a_kernel, cells))),
        str(REGISTRY["figure6"].plan("quick").stamps()),
    ]


def test_an_enum_is_described_without_what_python_adds_to_it():
    cell = PREAMBLE + "class it(enum.Enum):\n    A = 1\n"
    assert digest_in_a_kernel(cell) == digest_in_a_kernel(cell + "it._added_in_a_later_version_ = [1]")


@pytest.mark.parametrize("holder", ["it = 1 + N * 1e-15", "it = np.array([1 + N * 1e-12])"])
def test_an_edit_within_rounding_calls_for_a_check(holder):
    cells = [PREAMBLE + holder.replace("N", n) for n in "12"]
    assert len({digest_in_a_kernel(cell) for cell in cells}) == 1
    assert len({digest_in_a_kernel(cell, running_digest) for cell in cells}) == 2


@pytest.mark.parametrize(
    ("holder", "cause"),
    [
        ("it = np.frompyfunc(lambda x: x, 1, 1)", "ufunc"),
        ("it = (x for x in [1])", "generator"),
        ("it = types.SimpleNamespace(guard=threading.Lock())", "lock"),
        ("def it(): return globals()['x']", "globals"),
        ("def it(): return eval('x')", "eval"),
        ("import importlib as lib\ndef it(): return lib.import_module('x')", "import_module"),
    ],
)
def test_what_cannot_be_described_is_named(holder, cause):
    with pytest.raises(UndescribableError, match=cause):
        digest_in_a_kernel(PREAMBLE + holder)


@pytest.mark.parametrize("line", ["from . import part", "from .part import value as part", "import mine.part as part"])
def test_an_import_inside_a_function_is_followed(line, tmp_path):
    (package := tmp_path / "mine").mkdir()
    (package / "__init__.py").write_text(f"def root():\n    {line}\n    return part\n")
    code, digests = "import mine, spikecore.reproduce.storage.digest as d; print(d.own_digest(mine.root))", set()
    for value in (1, 2):
        (package / "part.py").write_text(f"value = {value}\n")
        digests.add(subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path))
    assert len(digests) == 2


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


def test_workers_never_run_another_version_of_a_helper(tmp_path, monkeypatch, caplog):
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
    assert "runs on one core: a worker runs other code" in caplog.text
    importlib.reload(helper)
    assert values() == {22}
    write(333)
    importlib.reload(helper)
    assert values() == {333}


@pytest.mark.parametrize("name", REGISTRY.homes())
def test_the_stored_rows_are_complete_and_have_provenance(name, monkeypatch):
    """If this fails after an edit to a notebook that changes no result, run `spikecore carry-over`."""
    plan, store = REGISTRY[name].plan("paper"), Store(paths.STORED, REGISTRY[name])
    stamps, runs = plan.stamps(), store.provenance()["runs"]
    rows = validity.unchecked_rows(store, stamps)
    assert len(set(plan.row_keys()) - rows.keys()) == 0
    assert len(rows) == len(store.read()), "some rows are superseded"
    for run in {row["run"] for row in rows.values()}:
        assert {"parameters", "versions", "blas", "cpu", "commit"} <= runs[run].keys()
    monkeypatch.setattr(source, "as_compiled", lambda code: pytest.fail(f"{code} differs between versions of Python"))
    source._written.cache_clear()
    own_digest(plan.experiment.replicate, plan.experiment.methods)


@pytest.mark.parametrize("name", REGISTRY.homes())
def test_todays_code_gives_a_stored_row_of_each_estimator(name, data_file):
    if REGISTRY[name].needs_download:
        data_file("claus.mat")
    plan = REGISTRY[name].plan("paper")
    last = {point["estimator"]: point for point in next(plan.cells())[1]}
    sample = dataclasses.replace(plan, points=list(last.values()), numbers=plan.numbers[-1:])
    stored = validity.unchecked_rows(Store(paths.STORED, plan.experiment), plan.stamps())
    now = dict(zip(sample.row_keys(), runner.run(sample, jobs=1), strict=True))
    assert now.keys() <= stored.keys()
    assert validity.difference(plan.experiment, now, stored) is None
