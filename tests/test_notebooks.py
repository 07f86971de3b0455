"""The notebooks under papermill. nbval checks their outputs."""

import ast
import hashlib
import json
import re
from pathlib import Path

import nbformat
import numpy as np
import papermill
import papermilling
import pytest
import websites
from scipy import io

import spikecore as sc
from spikecore.cli import main
from spikecore.reproduce import collect, paths
from spikecore.reproduce.claims import CLAIMS, UNDECIDED


@pytest.fixture(autouse=True)
def figures_stay_as_they_are():
    def state():
        return {file: hashlib.sha256(file.read_bytes()).digest() for file in paths.STORED.parent.rglob("*.*")}

    before = state()
    yield
    assert state() == before


def run(name, folder, **parameters):
    return papermilling.text_of(papermilling.run(name, folder, **parameters))


@pytest.mark.parametrize("name", paths.notebook_names())
def test_committed_executed_portable_and_inspectable(name):
    path = paths.NOTEBOOKS / f"{name}.ipynb"
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert notebook.metadata.kernelspec.name == "python3"
    assert all(cell.metadata.keys() <= {"tags", "jupyter"} for cell in code)
    assert code[1].metadata.jupyter.source_hidden
    assert max(len(cell.source.splitlines()) for cell in code) <= 40
    assert path.stat().st_size < 500_000
    assert not any(output.get("name") == "stderr" for cell in code for output in cell.outputs)
    # JupyterLab would show any other media type, such as JSON, in place of the text.
    shown = {kind for cell in code for output in cell.outputs for kind in output.get("data", {})}
    assert shown <= {"text/markdown", "text/plain", "image/png"}
    assert code[0].metadata.tags == ["parameters"]
    declared = {
        n.id
        for n in ast.walk(ast.parse(code[0].source))
        if isinstance(getattr(n, "ctx", None), ast.Store) and isinstance(n, ast.Name)
    }
    assert set(papermill.inspect_notebook(str(path))) == declared


def test_a_committed_notebook_leaves_its_rows_to_the_store():
    assert len(collect(paths.NOTEBOOKS / "06_pareto_noise.ipynb", "figure4")) == 5 * 2 * 1000
    assert collect(paths.NOTEBOOKS / "00_start_here.ipynb", "claims")["id"].tolist() == list(CLAIMS.homes())


def test_a_notebook_that_the_release_executed_is_collected():
    path = Path(__file__).with_name("released") / "362ec6e/executed.json"
    rows = collect(path, "figure4")
    assert (len(rows), set(rows["d"]), set(rows["nu"])) == (4, {10}, {3})
    assert collect(path, "claims")["id"].tolist() == ["figure_4_robust"]


def test_parameters_as_text_compute_live(tmp_path):
    text = run("06_pareto_noise", tmp_path, d="30", nu="[2.2, 5]", sizes="20,24", replicates="3", out="my results")
    assert re.search(r"at \$\\nu = 2.2\$ and \S+ at \$\\nu = 5\$", text)
    assert "Figure 4, robust: undecided" in text
    assert (tmp_path / "my results/figures/figure4.pdf").exists()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"nuu": 3}, "did you mean 'nu'"),
        ({"nu": 1.5}, "greater than 2"),
        ({"only": "figur4"}, "did you mean 'figure4'"),
    ],
)
def test_bad_parameters_stop_the_run(parameters, message, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match=message):
        run("06_pareto_noise", tmp_path, **parameters)


def test_amino_acids_live(tmp_path, data_file):
    data_file("claus.mat")
    text = run("10_amino_acids", tmp_path, live="true", profile="quick", replicates=1)
    assert "Computed from the data" in text
    assert "Ranks (3, 3, 3)" in text


def test_your_data_saves_its_result_and_overwrites_nothing(tmp_path):
    sample = sc.simulate((20, 25, 30), weight=60, noise=sc.noise.StudentT(3), rng=0)
    sample.tensor[3, :5] = np.nan
    io.savemat(tmp_path / "my 'data'.mat", {"a": sample.tensor, "b": np.ones((2, 2, 2))})
    (tmp_path / "my 'data'_spike.npz").write_text("earlier")
    assert "signal detected: True" in run("12_your_data", tmp_path, path="my 'data'.mat", variable="a")
    saved = np.load(tmp_path / "my 'data'_spike_2.npz")
    np.testing.assert_allclose(saved["factor_2"], sc.fit(sample.tensor).factors[2], atol=1e-6)
    assert (tmp_path / "my 'data'_spike.npz").read_text() == "earlier"


def test_your_data_on_pure_noise(tmp_path):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).integers(-9, 10, (40, 50)))
    assert "No signal stands out" in run("12_your_data", tmp_path, path="noise.npy")


def test_the_quick_profile_from_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPIKECORE_DATA", str(tmp_path))
    (tmp_path / "claus.mat").write_text("refused, if it were looked for")
    assert main(["reproduce"]) == 0
    build = tmp_path / "build"
    index = (build / "index.html").read_text("utf-8")
    assert "small sizes" in index
    assert websites.broken_links(build) == []
    assert "As your run drew it" in (build / "notebooks/06_pareto_noise.html").read_text("utf-8")
    assert websites.verdicts(build) == [(row["source"], row["verdict"]) for row in websites.PUBLISHED]
    assert [f.name for f in build.glob("figures/*.pdf") if b"/Type3" in f.read_bytes()] == []
    for pattern in ("*.png", "*.pdf"):
        drawn = {f.name for f in paths.STORED.parent.glob(pattern)} - {"your_report.png"}  # That is a screenshot.
        assert {f.name for f in (build / "figures").glob(pattern)} == drawn
    rows = json.loads((build / "figures/data/claims.json").read_text("utf-8"))
    assert all(row["verdict"] in (CLAIMS[row["id"]].shows, UNDECIDED) for row in rows)
    assert sum(row["verdict"] != UNDECIDED for row in rows) > len(rows) / 2
