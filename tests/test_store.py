"""The result store and what the runner asks of it, in one process."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikecore.reproduce import revisions, runner
from spikecore.reproduce.experiment import Experiment
from spikecore.reproduce.parameters import as_values
from spikecore.reproduce.store import DamagedStoreError, Store

CALLS = []


def toy(cell, variants, seed):
    for variant in variants:
        CALLS.append((cell.d, variant.estimator, variant.weight))
        yield seed % 1000 + variant.weight / 3, float("nan")


TOY = Experiment(toy, "", {"d": [2, 3]}, {"estimator": ["a", "b"], "weight": 1.0}, ["value", "blank"], 2, {})

FORMAT_1 = (
    "format,d,estimator,weight,replicate,seed,sampler_revision,estimator_revision,experiment_revision,value,blank,run\n"
    "1,2,a,1.0,0,0,1,1,1,0.25,NA,r0123abcd\n"
)


def run(folder, **overrides):
    CALLS.clear()
    return [row["value"] for row in runner.run(TOY.plan("paper", **overrides), folder, jobs=1)]


def test_only_what_is_missing_is_computed(tmp_path):
    first = run(tmp_path, estimator="a", d=2)
    assert run(tmp_path, estimator="a", d=2) == first
    assert CALLS == []
    assert run(tmp_path, d=2) == first + first  # Estimators share their draws.
    assert CALLS == [(2, "b", 1.0)] * 2
    run(tmp_path, replicates=3)
    assert len(CALLS) == 12 - 4
    assert run(tmp_path, replicates=3) == run(None, replicates=3)


def test_other_settings_and_other_code_are_not_reused_but_stay(tmp_path, monkeypatch):
    run(tmp_path)
    for overrides in ({"weight": 2}, {"seed": 1}):
        run(tmp_path, **overrides)
        assert len(CALLS) == 8
    monkeypatch.setitem(revisions.ESTIMATORS, "b", 2)
    run(tmp_path)
    assert [estimator for _, estimator, _ in CALLS] == ["b"] * 4
    monkeypatch.setattr(revisions, "SAMPLER", revisions.SAMPLER + 1)
    run(tmp_path)
    assert len(CALLS) == 8
    assert len(Store(tmp_path, TOY).read()) == 3 * 8 + 4 + 8


def test_pandas_opens_it_and_each_row_has_provenance(tmp_path):
    values = run(tmp_path)
    table = pd.read_csv(tmp_path / "toy.csv").sort_values(["d", "estimator", "replicate"])
    assert table["value"].tolist() == values
    assert table["blank"].isna().all()
    (record,) = (Store(tmp_path, TOY).runs()[name] for name in table["run"].unique())
    assert record["parameters"]["d"] == [2, 3]
    assert record["blas"]
    assert record["cpu"]


def test_rows_are_borrowed_with_their_provenance(tmp_path):
    run(tmp_path / "old")
    before = (tmp_path / "old" / "toy.csv").read_bytes()
    CALLS.clear()
    runner.run(TOY.plan("paper", replicates=3), tmp_path / "new", reuse=tmp_path / "old", jobs=1)
    new = Store(tmp_path / "new", TOY)
    assert (len(CALLS), len(new.read()), len(new.runs())) == (4, 12, 2)
    assert (tmp_path / "old" / "toy.csv").read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        FORMAT_1,
        FORMAT_1.rstrip(),
        "\ufeff" + FORMAT_1.replace("\n", "\r\n"),
        FORMAT_1.replace(",a,1.0,", ',"a",1,') + "\n,,\n",
    ],
)
def test_format_1_opens_however_it_was_saved_again(text, tmp_path):
    (tmp_path / "toy.csv").write_bytes(text.encode())
    assert Store(tmp_path, TOY).read()[2, "a", 1.0, 0, 0, 1, 1, 1]["value"] == 0.25
    values = run(tmp_path)
    assert run(tmp_path) == values
    assert CALLS == []


def test_a_write_cut_at_any_byte_is_completed_without_doubles(tmp_path, caplog):
    values = run(tmp_path)
    content = (tmp_path / "toy.csv").read_bytes()
    for size in range(len(content) - 100, len(content)):
        (tmp_path / "toy.csv").write_bytes(content[:size])
        assert run(tmp_path) == values
        assert (tmp_path / "toy.csv").read_bytes() == content
    assert "toy.csv ends in a half-written line" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("toy.csv", b"\x00\xff\xfe"),
        ("toy.csv", b"notes of mine"),
        ("toy.csv", FORMAT_1.replace(",", ";").encode()),
        ("toy.csv", FORMAT_1.replace("0.25", "oops").encode()),
        ("toy.csv", FORMAT_1.replace("\n1,", "\n2,").encode()),
        ("toy.csv", (FORMAT_1 + "1,2,b\n").encode()),
        ("toy.csv", (FORMAT_1 + "garbage").encode()),
        ("toy.provenance.json", b'{"runs": '),
    ],
)
def test_a_damaged_file_is_named_and_kept(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DamagedStoreError, match=name):
        run(tmp_path)
    assert (tmp_path / name).read_bytes() == content


@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=5, unique=True))
def test_lists_survive_being_passed_as_text(values):
    for given_as in (values, str(values), str(tuple(values)), ",".join(map(str, values))):
        assert as_values("nu", given_as, float) == tuple(values)
