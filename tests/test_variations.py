"""Each notebook with parameters and edits that a reader might try."""

import nbformat
import pandas as pd
import pytest
from papermilling import run, text_of
from PIL import Image

from spikecore.reproduce import collect, paths

# For each notebook: its parameters, and for each experiment what its rows must then hold.
VARIATIONS = {
    "00": ({"law": "Gumbel", "d": 9, "order": 4}, {}),
    "01": ({"d": 50, "alpha": "inf", "order": 5, "weight": 20}, {}),
    "02": (
        {"laws": "LogNormal(1)", "sizes": 6, "order": 5},
        {name: {"law": ["LogNormal(1)"], "d": [6], "order": [5]} for name in ("norm_scaling", "norm_growth")},
    ),
    "03": (
        {"laws": "Cauchy", "sizes": 9, "order": 4, "nu": 3},
        {"rates": {"law": ["Cauchy"], "d": [9], "order": [4]}, "svd_threshold": {"nu": [3], "order": [4]}},
    ),
    "04": ({"laws": "Logistic", "sizes": 30, "order": 2}, {"gram_noise": {"law": ["Logistic"], "order": [2]}}),
    "05": ({"law": "Mixture(1)", "d": 9, "order": 4}, {"heavy_rate": {"law": ["Mixture(1)"], "d": [9], "order": [4]}}),
    "06": (
        {"law": "StudentT(2.5)", "order": 4, "d": 10, "sizes": 9},
        {"figure4": {"law": ["StudentT(2.5)"], "d": [10], "order": [4], "xi": [1]}, "figure5": {"d": [9]}},
    ),
    "07": (
        {"law": "Gumbel", "order": 2, "d": 30, "sizes": 20, "amplitude": "1,2", "theme": "journal"},
        {"figure6": {"law": ["Gumbel"], "order": [2]}},
    ),
    "08": ({"law": "StudentT(3)", "order": 6, "sizes": 4}, {"unfolding_threshold": {"order": [6], "d": [4]}}),
    "09": (
        {"shape": "6x7x8x9", "weights": "9+12+20", "law": "Pareto(3)", "sigmas": 0.3, "sizes": 6},
        {"poster_curves": {"shape": ["6x7x8x9"], "rank": [3, 12]}, "recovery_bound": {"d": [6]}},
    ),
    "10": ({"law": "StudentT(3)", "sigmas": 200, "rank": 4}, {"amino_errors": {"law": ["StudentT(3)"], "rank": [4]}}),
    "11": ({"laws": "Pareto(3)", "d": 10, "order": 4}, {"fit_accuracy": {"law": ["Pareto(3)"], "order": [4]}}),
    "12": ({"theme": "slides", "only": "your_factors", "rank": 2}, {}),
    "13": (
        {"laws": "Pareto(3)", "ranks": 3, "d": 8, "order": 5, "only": "cp_accuracy,cp_rivals"},
        {name: {"law": ["Pareto(3)"], "rank": [3], "order": [5]} for name in ("cp_accuracy", "cp_rivals")},
    ),
    "14": (
        {"laws": "Cauchy", "sigmas": 0.2, "shape": "6x7x8x9", "weights": "9+12+20", "only": "heavy_denoising"},
        {"heavy_denoising": {"law": ["Cauchy"], "shape": ["6x7x8x9"], "rank": [3]}},
    ),
    "15": (
        {"laws": "Cauchy,Mixture(1)", "shape": "9x8x7x6", "nu": 3, "only": "critical_by_tail,critical_by_size"},
        {
            "critical_by_tail": {"law": ["Cauchy", "Mixture(1)"], "shape": ["9x8x7x6"]},
            "diagonal_threshold": {"nu": [3]},
        },
    ),
}


@pytest.mark.parametrize("name", paths.notebook_names())
def test_other_parameters_are_computed_and_drawn(name, tmp_path, data_file):
    parameters, expected = VARIATIONS[name[:2]]
    if name[:2] == "10":
        data_file("claus.mat")
    if name[:2] not in ("00", "12"):
        parameters = parameters | {"profile": "quick", "replicates": 2}
    done = run(name, tmp_path, **parameters)
    outputs = [output for cell in nbformat.read(done, 4).cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert " nan" not in text_of(done)
    assert name[:2] == "00" or any("image/png" in output.get("data", {}) for output in outputs)
    for experiment, values in expected.items():
        rows = collect(done, experiment)
        assert {axis: rows[axis].unique().tolist() for axis in values} == values


def test_figure_4_with_student_noise_at_order_4_and_a_third_box(tmp_path):
    """Four changed lines, each as the notebook's own text gives it."""
    notebook = nbformat.read(paths.NOTEBOOKS / "06_pareto_noise.ipynb", 4)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    line = next(line for line in prose.splitlines() if line.startswith('"winsorised"'))
    edits = {"law = None": 'law = "StudentT"', "order = None": "order = 4", "only = None": 'only = "figure4"'}
    assert all(edit in prose for edit in edits.values())
    for cell in notebook.cells:
        for old, new in (edits | {"estimators = {\n": f"estimators = {{\n    {line}\n"}).items():
            cell.source = cell.source.replace(old, new)
    rows = collect(run(notebook, tmp_path, d=14, out="."), "figure4")
    assert rows.groupby(["law", "order", "estimator"]).size().to_dict() == {
        ("StudentT", 4, name): 5 * 20 for name in ("hosvd", "robust_tensor_svd", "winsorised")
    }
    means = rows.query("nu == 2.1").groupby("estimator")["overlap"].mean()
    assert means["winsorised"] > means["hosvd"]
    assert {file.name for file in tmp_path.glob("figures/**/*.[pc][ns][gv]")} == {"figure4.png", "figure4.csv"}


def test_a_sweep_is_collected_with_its_parameters(tmp_path):
    grids = '{"figure4": {"amplitude": 1, "xi": 0.6}}'
    for d in (20, 24):
        done = run(
            "06_pareto_noise", tmp_path, f"d{d}", only="figure4", d=d, nu=2.2, replicates=3, grids=grids, out="."
        )
    rows = collect(tmp_path / "d*.ipynb", "figure4")
    stored = pd.read_csv(tmp_path / "figures/data/figure4.csv")
    assert sorted(rows["overlap"]) == sorted(stored["overlap"])
    assert rows.groupby(["d", "replicates", "only"]).size().to_dict() == {(d, 3, "figure4"): 6 for d in (20, 24)}
    medians = rows.query("d == 24").groupby("estimator")["overlap"].median()
    assert collect(done, "claims")["statistic"].tolist() == [
        f"The median overlap is {medians['robust_tensor_svd']:.2f}",
        rf"The median overlap is {medians['hosvd']:.2f} at $\nu = 2.2$",
    ]
    with pytest.raises(ValueError, match="d20.ipynb has no rows of 'figure5': it carries figure4, claims"):
        collect([tmp_path / "d20.ipynb"], "figure5")


def test_a_sweep_of_the_weight_is_one_figure_whose_verdicts_pool_nothing(tmp_path):
    done = run(
        "06_pareto_noise", tmp_path, d=16, nu=2.5, xi="0.5,0.8,1.3", replicates=3, only="figure4,figure5", out="."
    )
    rows = collect(done, "figure4")
    assert set(rows["xi"]) == {0.5, 0.8, 1.3}
    assert set(collect(done, "figure5")["d"]) == {16}
    medians = rows.query("estimator == 'robust_tensor_svd'").groupby("xi")["overlap"].median()
    expected = ". ".join(f"For xi = {xi}: The median overlap is {median:.2f}" for xi, median in medians.items())
    assert collect(done, "claims")["statistic"].iloc[0] == expected
    width, height = Image.open(tmp_path / "figures/figure4.png").size
    assert height < width


def test_notebook_01_follows_an_edit_of_its_parameters_alone(tmp_path):
    notebook = nbformat.read(paths.NOTEBOOKS / "01_phase_diagrams.ipynb", 4)
    parameters, imports, table = [cell.source for cell in notebook.cells if cell.cell_type == "code"][:3]
    edited = parameters.replace("alpha = 3", "alpha = inf").replace("d = 400", "d = 50")
    notebook.cells = list(map(nbformat.v4.new_code_cell, [parameters, imports, edited, table]))
    assert "For d = 50, α = inf and order 3" in text_of(run(notebook, tmp_path))


def test_an_edit_in_the_same_kernel_shows(tmp_path):
    define = "def helper():\n    return {}"
    cells = [
        "from spikecore.reproduce.experiment import experiment\nfrom spikecore.reproduce.study import Study",
        "study = Study(out='results')",
        define.format(1),
        "@experiment(cells={'d': 2}, variants={'estimator': 'a'}, measures=['value'], replicates=3)\n"
        "def mine(cell, variants, seed):\n    yield (helper(),)",
        "assert set(study.rows('mine')['value']) == {1}",
        define.format(2),
        "assert set(study.rows('mine')['value']) == set(Study().rows('mine')['value']) == {2}",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata = nbformat.read(paths.NOTEBOOKS / "00_start_here.ipynb", 4).metadata
    run(notebook, tmp_path)
    assert pd.read_csv(tmp_path / "results/figures/data/mine.csv")["value"].tolist() == [1] * 3 + [2] * 3
