"""What an edit does to stored rows and to nbval: the reader's edits, the library's, and an upgrade."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbclient import NotebookClient

from spikecore.reproduce import paths
from spikecore.reproduce.execution.notebook_run import OwnKernel
from spikecore.reproduce.synopsis import synopsis

RELEASED = Path(__file__).with_name("released") / "362ec6e"
NBVAL = ["-m", "pytest", "--nbval", "--nbval-current-env", "-p", "no:cacheprovider"]


def python(*arguments, cwd, **environment):
    options = {"cwd": cwd, "env": os.environ | environment, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-B", *map(str, arguments)], **options)


def replace(file, old, new):
    text = file.read_text("utf-8")
    assert old in text
    file.write_text(text.replace(old, new), "utf-8")


def test_nbval_fails_when_a_readers_estimator_is_broken(tmp_path):
    notebook = nbformat.read(paths.NOTEBOOKS / "06_pareto_noise.ipynb", 4)
    edits = {"only = None": 'only = "figure4"', "\nd = None": "\nd = 20", "nu = None": "nu = 2.1"}
    edits["estimators = {\n"] = 'estimators = {\n    "mine": lambda X: sc.hosvd(X.clip(-1, 1)),\n'
    for cell in notebook.cells:
        for old, new in edits.items():
            cell.source = cell.source.replace(old, new)
    NotebookClient(notebook, kernel_manager_class=OwnKernel).execute(cwd=tmp_path)
    nbformat.write(notebook, file := tmp_path / "mine.ipynb")
    assert python(*NBVAL, file, cwd=tmp_path, OPENBLAS_CORETYPE="Nehalem").returncode == 0
    replace(file, "X.clip(-1, 1)", "abs(X)")
    broken = python(*NBVAL, file, cwd=tmp_path)
    assert broken.returncode == 1
    assert "mismatch 'text/markdown'" in broken.stdout


@given(st.integers(-2000, 2000), st.integers(-6, 3))
def test_the_synopsis_ignores_rounding_even_at_a_round_number(thousandths, power):
    def shown(value):
        return synopsis("mine", pd.DataFrame({"replicate": [0], "x": [value], "zero": [value * 1e-16]}), ["x", "zero"])

    value = thousandths * 5 * 10.0**power
    assert shown(value * (1 - 1e-6)) == shown(value * (1 + 1e-6))
    assert shown(value) != shown(value * 1.15) or value == 0


@pytest.fixture
def reader(tmp_path):
    """Run a reader's script on the store that the release wrote for it; give its messages and its stored rows."""
    shutil.copytree(RELEASED, data := tmp_path / "figures/data")
    script = shutil.copy(RELEASED / "reader.py", tmp_path)

    def run():
        done = python(script, tmp_path, cwd=tmp_path, LOKY_MAX_CPU_COUNT="1")
        assert done.returncode == 0, done.stderr
        return done.stderr, {file.name: file.read_text() for file in data.glob("*.csv")}

    return run


def test_a_released_store_is_reused_whole_until_the_library_changes_a_result(reader, tmp_path):
    def agreed():
        return json.loads((tmp_path / "figures/data/my_boxes.provenance.json").read_text())["agrees"]

    released = {file.name: file.read_text() for file in RELEASED.glob("*.csv")}
    assert reader() == ("", released)
    first = agreed()

    # Beside the script, this copy is the spikecore that it imports.
    library = shutil.copytree(paths.ROOT / "spikecore", tmp_path / "spikecore")
    (tmp_path / "notebooks").symlink_to(paths.NOTEBOOKS)
    replace(library / "papers/unfolding.py", "tensor = ", "tensor = renamed = ")
    assert reader() == ("", released)
    assert agreed() != first

    replace(library / "noise.py", "math.sqrt(6)", "math.sqrt(9)")  # Only the Gumbel law, which is not the first.
    message, now = reader()
    assert "Rows of my_boxes are computed again" in message
    assert "law = Gumbel" in message
    assert now["my_boxes.csv"].count("\n") == 1 + 2 * 24
    assert now["figure4.csv"] == released["figure4.csv"]


@pytest.mark.parametrize(("level", "kept"), [("1 + 1", True), ("2 if len(X) == 100 else 1", False)])
def test_carrying_over_samples_the_points_that_the_reader_stored(level, kept, reader, tmp_path):
    rows = reader()[1]
    replace(script := tmp_path / "reader.py", "X.clip(-2, 2)", f"X.clip(-2, {level})")
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(script.read_text())]), tmp_path / "a.ipynb"
    )
    done = python("-m", "spikecore", "carry-over", "--out", ".", "--notebook", "a.ipynb", cwd=tmp_path)
    outcome = "agree, so all are kept" if kept else "must be computed again, since overlap was"
    assert done.stdout.startswith(f"my_boxes, clipped: 12 rows {outcome}"), done.stderr
    assert (reader()[1] == rows) == kept
