"""What the commands write, and what they leave alone."""

import io
import json
import os
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from nbclient import NotebookClient
from PIL import Image

from spikecore.cli import main
from spikecore.reproduce import collect, from_notebook, paths, plots, style
from spikecore.reproduce.execution.notebook_run import OwnKernel
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.publishing import images, pages
from spikecore.reproduce.storage import provenance
from spikecore.reproduce.study import Study


def test_a_run_is_quiet_uses_our_python_and_keeps_the_users_files(tmp_path):
    out, other = tmp_path / "run{a}", tmp_path / "kernels/python3"
    other.mkdir(parents=True)
    (other / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "another", "language": "python"}))
    mine = {out / "index.html": "my page", out / "figures/figure2.png": "my figure"}
    for file, text in mine.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def reproduce():
        command = [sys.executable, "-m", "spikecore", "reproduce", "--only", "01", "--out", out]
        done = subprocess.run(command, env=os.environ | {"JUPYTER_PATH": str(tmp_path)}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert [line for line in done.stderr.splitlines() if "so it was kept" not in line] == []

    reproduce()
    edited = out / "notebooks/01_phase_diagrams.ipynb"
    mine[edited] = edited.read_text("utf-8").replace("Your own case", "My own case")
    edited.write_text(mine[edited], "utf-8")
    reproduce()
    assert {file: file.read_text("utf-8") for file in mine} == mine
    assert {file.name for file in out.rglob("*_[23].*")} == {"index_2.html", "figure2_2.png", f"{edited.stem}_2.ipynb"}


def test_a_notebook_that_was_handed_out_obeys_its_own_parameters(tmp_path):
    assert (
        main(["reproduce", "--only", "figure4", "--replicates", "2", "--theme", "slides", "--out", str(tmp_path)]) == 0
    )
    before = {file: file.read_bytes() for file in tmp_path.glob("figures/**/*.*")}
    notebook = nbformat.read(tmp_path / "notebooks/06_pareto_noise.ipynb", 4)
    (cell,) = (cell for cell in notebook.cells if any("parameters" in tag for tag in cell.metadata.get("tags", [])))
    cell.source = cell.source.replace("law = None", 'law = "Gumbel"').replace('only = ["figure4"]', 'only = "figure5"')
    NotebookClient(notebook, kernel_manager_class=OwnKernel).execute(cwd=tmp_path / "notebooks")
    nbformat.write(notebook, tmp_path / "again.ipynb")
    rows = collect(tmp_path / "again.ipynb", "figure5")
    assert (set(rows["law"]), rows["d"].max()) == ({"Gumbel"}, 90)  # The quick profile stays.
    assert {file: file.read_bytes() for file in tmp_path.glob("figures/**/*.*")} == before


def test_copied_notebooks_pass_nbval_and_their_links_lead_somewhere(tmp_path):
    (tmp_path / "03_tensor_svd.ipynb").write_text("mine")
    assert main(["notebooks", str(tmp_path)]) == main(["notebooks", str(tmp_path)]) == 0
    assert (tmp_path / "03_tensor_svd.ipynb").read_text() == "mine"
    assert len(list(tmp_path.glob("*.ipynb"))) == len(paths.notebook_names()) + 1
    for file in [*tmp_path.glob("*.ipynb"), *tmp_path.glob("docs/*.md")]:
        links = re.findall(r"\]\(([\w./]+\.(?:md|ipynb))", file.read_text("utf-8"))
        assert [link for link in links if not (file.parent / link).exists()] == []
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "04_power_iteration.ipynb"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)


def test_a_page_needs_no_network_and_keeps_text_as_text():
    table = plots.markdown(pd.DataFrame({"<b>a|b</b>": [1.0]}, index=["$x$ *y*"]))
    page = pages.render(nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(f"$x^2$\n\n{table}")]), "title")
    assert "<script" not in page
    assert page.count("<math") == 1
    assert "&lt;b&gt;a|b&lt;/b&gt;" in page
    assert "$x$ *y*" in page


def test_a_journal_figure_has_a_columns_width_no_title_and_a_legend_that_fits():
    style.apply("journal")
    try:
        for count, inches in {1: 3.4, 3: 7.0}.items():
            figure, axes = plots.panels(count)
            for number in range(5):
                axes[0].plot([0, 1], label=f"a rather long name, number {number}")
            plots.finish(figure, "title")
            assert (figure.get_figwidth(), figure.get_suptitle()) == (inches, "")
            assert figure.legends[0].get_window_extent().width <= figure.bbox.width
            plt.close(figure)
    finally:
        style.apply("page")


def test_titles_come_from_the_rows():
    rows = Study("quick", grids={"figure4": {"amplitude": 1, "xi": 0.6, "d": 9, "nu": 3, "replicates": 1}}).rows(
        "figure4"
    )
    assert from_notebook("06_pareto_noise", "headline")(rows) == r"Pareto(3) noise, order 3, $\lambda = 1\, d^{0.6}$"


def test_no_requested_size_is_left_out():
    assert REGISTRY["norm_growth"].plan("paper", order=3, d="10,40,160", law="Pareto(2.8)").grid["d"] == [10, 40, 160]


@pytest.mark.skipif(not (paths.ROOT / ".git").exists(), reason="this is not a checkout")
def test_a_checkout_without_git_installed(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert provenance._commit() is None


def test_pale_bands_keep_their_own_colours():
    figure = Figure(figsize=(3, 2))
    ax, pales = figure.subplots(), [(249, 231, 217), (251, 241, 217)]
    ax.imshow(np.random.default_rng(0).random((60, 60, 3)), extent=(0, 1, 0, 1))
    for k, pale in enumerate(pales):
        ax.axhspan(k / 3, (k + 1) / 3, color=np.divide(pale, 255))
    drawn = np.asarray(Image.open(io.BytesIO(images.as_png(figure))).convert("RGB"))
    assert all((drawn == pale).all(axis=2).mean() > 0.05 for pale in pales)


def test_a_figure_keeps_its_alternative_text(caplog):
    figure = nbformat.v4.new_output("display_data", {"image/png": "AAAA"}, metadata={"image/png": {"alt": 'a "b" <c>'}})
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("", outputs=[figure])])
    assert BeautifulSoup(pages.render(notebook, "title"), "html.parser").img["alt"] == 'a "b" <c>'
    assert not caplog.records
