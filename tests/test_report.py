"""`spikecore report`, and notebook 12 on a user's file."""

import csv
import html
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import papermilling
import pytest
import sentences
import xarray as xr

import spikecore as sc
from spikecore.cli import main
from spikecore.report import Findings, page, prose, save, sections
from spikecore.report.dimensions import Dimension
from spikecore.reproduce import paths
from spikecore.reproduce.spelling import as_typed

LABELS = ["<b>", "$x$", "=1+1", "Zürich", "1.10", "a|b", "*x*", "mean", r"$\bad{$", "![a](b)", "&amp;", "-c"]


def signal_in_noise(shape, weight=150):
    return sc.simulate(shape, weight=weight, noise=sc.noise.Gaussian(), rng=0).tensor.astype(float)


def text_of(file):
    return html.unescape(re.sub(r"<[^>]*>", "", file.read_text("utf-8").partition("<main>")[2]))


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """A long table with a gross error, a noisy site, a gap and an empty day; and the folder of its report."""
    values, folder = signal_in_noise((12, 20, 9)), tmp_path_factory.mktemp("survey")
    values[0] += 4 * np.random.default_rng(1).normal(size=(20, 9))
    values[2, 4, 3], values[3, 1, 1], values[:, 7] = 500, -999, -999
    coords = [("<i>km/h", LABELS), ("day", pd.date_range("2024-01-01", periods=20)), ("=depth", np.arange(9) - 4)]
    xr.DataArray(values, coords, name="a/b *v*").to_series().to_csv(folder / "<u>$x$.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["report", "<u>$x$.csv", "--missing", "-999", "--out", "run{a}"]) == 0
    assert {file.name for file in folder.iterdir()} == {"<u>$x$.csv", "run{a}"}
    return sc.load_labelled(folder / "<u>$x$.csv", missing=-999), folder / "run{a}"


def test_the_page_stands_alone_and_names_what_it_found(survey):
    markup, text = (survey[1] / "report.html").read_text("utf-8"), text_of(survey[1] / "report.html")
    assert re.findall(r"<(?:script|link|pre|code|math|a|b|i|u)\b", markup) == []
    assert re.findall(r'src="(.{22})', markup) == ["data:image/png;base64,"] * markup.count("<img") != []
    assert not re.search(r"IL-2|TensorLy|papermill|import |\bnan\b", text)
    assert str(survey[1].parent) not in markup
    assert "Report on “a/b *v*” in <u>$x$.csv" in text
    assert "nothing was observed at 2024-01-08" in text
    assert "<b> (" in text.partition("Outlying slices")[2]
    assert re.search(r"Influence\s+=1\+1\s+2024-01-05\s+-1\s+500\s", text)


def test_the_results_are_on_the_users_axes(survey):
    X, out = survey
    results = xr.load_dataset(out / "results.nc").rename({"_<i>km_h": X.dims[0], "_=depth": X.dims[2]})
    assert results[X.dims[0]].attrs["long_name"] == "<i>km/h"
    xr.testing.assert_equal(results.completed.where(X.notnull()), X)
    xr.testing.assert_allclose(results.residuals, X - results.fitted)
    assert results.completed.isnull().sum() == results.completed.sel(day="2024-01-08").isnull().sum() == 12 * 9
    assert results.entry_weights.sel(dict(zip(X.dims, ["=1+1", "2024-01-05", -1], strict=True))) < 0.1
    with (out / "factors_i_km_h.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:2] == ["<i>km/h", "component_0"]
    assert [row[0] for row in rows] == [f"'{label}" if label[0] in "=-" else label for label in sorted(LABELS)]
    np.testing.assert_allclose([float(row[1]) for row in rows], results["factor_<i>km_h"][:, 0])
    assert pd.read_csv(out / "factors_depth.csv")["'=depth"].tolist() == list(range(-4, 5))


@pytest.mark.parametrize("label", [*LABELS, "`x`", "_x_", "~~x~~", "a\\", r"\|", "<http://a.b>", "# x"])
def test_a_label_stays_text(label, tmp_path):
    markdown = f"# On {prose.literal(label)}\n\n{prose.table(['a', 'b'], [[prose.literal(label), 'end']])}"
    (file,) = page.place([markdown], label, "subject", [], tmp_path / "report.html")
    assert [line.strip() for line in text_of(file).splitlines() if line][:5] == [f"On {label}", "a", "b", label, "end"]


def test_labels_are_not_drawn_as_formulas():
    figure, ax = plt.subplots()
    Dimension(xr.DataArray(np.ones(12), [(r"$\bad{$", LABELS)]), r"$\bad{$").draw(ax, np.ones(12), "C0")
    figure.canvas.draw()
    plt.close(figure)
    assert [tick.get_text().replace(r"\$", "$") for tick in ax.get_xticklabels()] == LABELS


def test_only_an_unedited_report_on_the_same_data_is_replaced(tmp_path):
    out = tmp_path / "out"

    def publish(subject, content):
        new = [tmp_path / "results.nc", tmp_path / "factors.csv"]
        for file in new:
            file.write_text(content)
        placed = page.place([content], "title", subject, new, out / "report.html")
        assert text_of(placed[0]).split()[:3] == [content, *(file.name for file in placed[1:])]
        return [file.name for file in placed]

    assert publish("a", "first") == publish("a", "second") == ["report.html", "results.nc", "factors.csv"]
    (out / "factors.csv").write_text("edited")
    assert publish("a", "third") == ["report.html", "results.nc", "factors_2.csv"]
    assert publish("b", "other") == ["report_2.html", "results_2.nc", "factors_3.csv"]
    (out / "report.html").write_text(edited := (out / "report.html").read_text().replace("third", "mine"))
    assert publish("a", "fourth") == ["report_3.html", "results_3.nc", "factors_4.csv"]
    kept = {"report.html": edited, "results.nc": "third", "factors.csv": "edited", "results_2.nc": "other"}
    assert {name: (out / name).read_text() for name in kept} == kept


def test_names_that_clash_with_ours_are_kept(tmp_path):
    X = xr.DataArray(signal_in_noise((8, 9, 10)), dims=["fitted", "a/b", "a_b"], coords={"a_b": np.arange(10) + 5})
    first, *tables = save(Findings(X, "x", rank=1), tmp_path)
    results = xr.load_dataset(first)
    assert results.fitted_.dims == ("fitted", "a_b_", "a_b")
    assert [len(pd.read_csv(file)) for file in tables] == [8, 9, 10]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.npy", "there is no file"),
        ("damaged.mat", "cannot be read"),
        ("two.npz", "choose one with variable"),
        ("two.npz --variable a --missing n.d.", "missing must be a number"),
        ("two.npz --variable a --rank 1.5", "rank must be a whole number"),
        ("two.npz --variable a --out damaged.mat/report", "damaged.mat is a file"),
        ("two.npz --variable a --scale site", "one of the axes 'mode_0'"),
        ("two.npz --variable zeros", "is all zeros"),
    ],
)
def test_what_cannot_be_used_gets_one_line_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    np.savez("two.npz", a=np.ones((3, 3, 3)), zeros=np.zeros((3, 3, 3)))
    (tmp_path / "damaged.mat").write_text("not MATLAB's")
    assert main(["report", "--out", "out", *arguments.split()]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_noise_gets_a_report_without_components(tmp_path):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(5, 6, 7, 6, 5)))
    assert main(["report", str(tmp_path / "noise.npy"), "--out", str(tmp_path)]) == 0
    text = text_of(tmp_path / "report.html")
    assert "No signal stands out" in text
    assert "tail is light" in text
    assert xr.load_dataset(tmp_path / "results.nc").sizes["component"] == 0


def test_a_name_that_looks_like_a_number_is_read_as_typed(tmp_path):
    np.savez(tmp_path / "runs.npz", **{"1.1": signal_in_noise((8, 9, 10)), "1.10": signal_in_noise((11, 12))})
    options = ["-p", "path", "runs.npz", "-p", "variable", "1.10", "-p", "only", "your_tail"]
    command = [sys.executable, "-m", "papermill", paths.NOTEBOOKS / "12_your_data.ipynb", "done.ipynb", *options]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "“1.10” in runs.npz has 11 × 12" in papermilling.text_of(tmp_path / "done.ipynb")
    assert len(np.load(tmp_path / "runs_spike.npz")["factor_0"]) == 11


def test_a_number_whose_spelling_is_lost_is_refused():
    assert as_typed("variable", 2020) == "2020"
    with pytest.raises(ValueError, match="pass it as text, with -r"):
        as_typed("variable", 1.10)


def test_ctrl_c_or_a_full_disk_leaves_the_last_report_whole(tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "X.npy", signal_in_noise((8, 9, 10)))
    command = ["report", str(tmp_path / "X.npy"), "--out", str(out := tmp_path / "out")]
    assert main(command) == 0
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    for failure, status in ((KeyboardInterrupt(), 130), (OSError("No space left on device"), 1)):

        def half_written(path, content, failure=failure):
            path.write_text("half")
            raise failure

        monkeypatch.setattr(Path, "write_bytes", half_written)
        assert main([*command, "--rank", "2"]) == status
        assert {file.name: file.read_bytes() for file in out.iterdir()} == before
    assert capsys.readouterr().err == "\nspikecore: stopped.\nspikecore: No space left on device\n"


def test_the_files_of_one_run_share_their_number(tmp_path):
    def saved(dims):
        return [file.name for file in save(Findings(xr.DataArray(signal_in_noise((8, 9)), dims=dims), "x"), tmp_path)]

    assert saved(["a", "b"]) == ["results.nc", "factors_a.csv", "factors_b.csv"]
    assert saved(["a", "c"]) == ["results_2.nc", "factors_a_2.csv", "factors_c_2.csv"]


def test_centring_and_scaling_are_suggested_told_and_undone(tmp_path):
    units = np.array([1e4, 1, 1, 0.01, 1, 1])[:, None]
    X = xr.DataArray((signal_in_noise((30, 6, 12)) + 50) * units, dims=["sample", "variable", "day"], name="X")
    X.to_netcdf(file := tmp_path / "X.nc")
    assert "--scale variable, and --centre sample" in str(sections(Findings(X, "X.nc", rank=1))["doubts"])
    assert main(["report", str(file), "--centre", "sample", "--scale", "1", "--out", str(tmp_path)]) == 0
    text, results = text_of(tmp_path / "report.html"), xr.load_dataset(tmp_path / "results.nc")
    assert ("centred across sample" in text, "of variable was scaled" in text, "dwarfs" in text) == (True, True, False)
    xr.testing.assert_allclose(results.centre, X.mean("sample"))
    xr.testing.assert_allclose(results.scale, X.var("sample").mean("day") ** 0.5)
    assert results.sizes["component"] == 1
    np.testing.assert_allclose((X - results.fitted).std(["sample", "day"]), units[:, 0], rtol=0.15)
    standard = Findings(X, "X.nc", rank=1, centre="variable", scale="variable").values
    np.testing.assert_allclose([standard.mean(axis=(0, 2)), standard.std(axis=(0, 2)) - 1], 0, atol=1e-9)


def test_an_axis_is_drawn_as_what_it_is():
    def drawn(labels, values):
        figure, ax = plt.subplots(figsize=(3.3, 1.8))
        Dimension(xr.DataArray(np.outer(values, [1, 2]), {"i": labels}, ("i", "j")), "i").draw(ax, values, "C0")
        plt.close(figure)
        return ax.lines[0], [tick.get_text() for tick in ax.get_xticklabels()]

    days, rough = pd.date_range("2024-01-01", periods=67), np.random.default_rng(0).standard_normal(438)
    line, ticks = drawn(days.delete(range(30, 37)), rough[:60])
    assert (np.flatnonzero(np.isnan(line.get_ydata())).tolist(), len(ticks) > 3) == ([30], True)
    assert not np.isnan(drawn(pd.date_range("2024-01", periods=30, freq="MS"), rough[:30])[0].get_ydata()).any()
    assert [drawn(np.arange(438), values)[0].get_linestyle() for values in (rough, np.sort(rough))] == ["None", "-"]
    assert len(set(drawn([f"Concentration of {x} in the upper soil" for x in ("lead", "zinc")], rough[:2])[1])) == 2


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(9585.73, 4, "9,585.7 ± 4.0"), (9585.73, 412, "9,590 ± 410"), (1.23456e-9, 2e-12, "1.2346e-09 ± 2.0e-12")],
)
def test_a_weight_has_the_digits_of_its_error(value, error, text):
    assert prose.measured(value, error) == text


def test_the_empty_days_of_the_car_parks(tmp_path, data_file):
    file = data_file("birmingham_parking.mat")
    assert main(["report", str(file), "--missing", "0", "--rank", "2", "--out", str(tmp_path)]) == 0
    text = text_of(tmp_path / "report.html")
    assert "2 components, as asked for" in text
    assert "nothing was observed at 16, 17, 60 and 61" in text


@pytest.mark.parametrize("shape", [(2, 3), (4, 5, 6), (30, 40), (1, 20, 9), (12, 14, 16), (3, 4, 5, 4, 6)])
def test_each_sentence_is_true_of_its_data(shape, tmp_path):
    rng = np.random.default_rng(shape)
    X = sc.simulate(shape, weight=200, noise=sc.noise.StudentT(3), rng=rng).tensor
    X[rng.random(shape) < rng.choice([0, 0.2])], X[..., 0] = np.nan, rng.choice([np.nan, 0])
    np.save(tmp_path / "X.npy", X)
    assert main(["report", str(tmp_path / "X.npy"), "--out", str(tmp_path)]) == 0
    sentences.check(X, tmp_path)
