"""The result store and what the runner asks of it, in one process."""

import dataclasses
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spikecore as sc
from spikecore.reproduce import runner
from spikecore.reproduce.draws import Draw
from spikecore.reproduce.execution import workers
from spikecore.reproduce.experiment import REGISTRY, Experiment, experiment
from spikecore.reproduce.parameters import as_values
from spikecore.reproduce.storage import validity
from spikecore.reproduce.storage.store import DamagedStoreError, Store

FORMAT_1 = (
    "format,d,estimator,weight,replicate,seed,sampler_revision,estimator_revision,experiment_revision,value,blank,run\n"
    "1,2,a,1.0,0,0,1,1,1,0.25,NA,r0123abcd\n"
)


def toy(cell, variants, seed):
    for variant in variants:
        yield seed % 1000 + variant.weight / 3, float("nan")


TOY = Experiment(
    replicate=toy,
    cells={"d": [2, 3]},
    variants={"estimator": ["a", "b"], "weight": 1.0},
    measures=["value", "blank"],
    replicates=2,
)


@pytest.fixture
def computed(monkeypatch):
    """The keys of the rows that were computed in this process."""
    keys, perform = [], workers.perform
    monkeypatch.setattr(workers, "perform", lambda code, task: keys.extend(task.keys) or perform(code, task))
    monkeypatch.setattr(runner, "_checks", {})
    validity._warn_once.cache_clear()
    return keys


@pytest.fixture
def run(computed):
    def values(folder, experiment=TOY, **overrides):
        computed.clear()
        return [
            row[experiment.measures[0]] for row in runner.run(experiment.plan("paper", **overrides), folder, jobs=1)
        ]

    return values


@pytest.fixture
def released(tmp_path):
    """A store as release 0.1.0 wrote it."""
    return Path(shutil.copytree(Path(__file__).with_name("released") / "8befc62", tmp_path / "figures/data"))


def test_only_what_is_missing_is_computed(tmp_path, run, computed):
    first = run(tmp_path, estimator="a", d=2)
    assert run(tmp_path, estimator="a", d=2) == first
    assert computed == []
    assert run(tmp_path, d=2) == first + first  # Estimators share their draws.
    assert [key[:3] for key in computed] == [(2, "b", 1.0)] * 2
    run(tmp_path, replicates=3)
    assert len(computed) == 12 - 4
    assert run(tmp_path, replicates=3) == run(None, replicates=3)


def test_other_settings_and_other_revisions_are_not_reused_but_stay(tmp_path, run, computed):
    run(tmp_path)
    for overrides in ({"weight": 2}, {"seed": 1}, {"experiment": dataclasses.replace(TOY, revision=2)}):
        run(tmp_path, **overrides)
        assert len(computed) == 8
    assert len(Store(tmp_path, TOY).read()) == 4 * 8


def test_an_option_at_its_usual_value_keeps_the_seeds(tmp_path, run, computed):
    wider = dataclasses.replace(TOY, options={"order": 3})
    usual = run(tmp_path, wider)
    assert usual == run(None)
    assert set(run(tmp_path, wider, order=4)).isdisjoint(usual)
    assert (run(tmp_path, wider), computed) == (usual, [])
    assert pd.read_csv(tmp_path / "toy.csv")["order"].tolist() == [3] * 8 + [4] * 8


def test_a_new_axis_or_measure_widens_the_file_and_loses_nothing(tmp_path, run, computed):
    run(tmp_path)
    before = pd.read_csv(tmp_path / "toy.csv")
    run(tmp_path, dataclasses.replace(TOY, variants={**TOY.variants, "level": 0.5}, measures=["value", "other"]))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "toy.csv").loc[:7, before.columns], before)
    run(tmp_path)
    assert computed == []


def test_pandas_opens_it_and_each_row_has_provenance(tmp_path, run):
    values = run(tmp_path)
    table = pd.read_csv(tmp_path / "toy.csv").sort_values(["d", "estimator", "replicate"])
    assert table["value"].tolist() == values
    assert table["blank"].isna().all()
    (record,) = (Store(tmp_path, TOY).provenance()["runs"][name] for name in table["run"].unique())
    assert record["parameters"]["d"] == [2, 3]
    assert record["blas"]
    assert record["cpu"]


def test_rows_are_borrowed_with_their_provenance(tmp_path, run, computed):
    run(tmp_path / "old")
    before = (tmp_path / "old" / "toy.csv").read_bytes()
    computed.clear()
    runner.run(TOY.plan("paper", replicates=3), tmp_path / "new", reuse=tmp_path / "old", jobs=1)
    new = Store(tmp_path / "new", TOY)
    assert (len(computed), len(new.read()), len(new.provenance()["runs"])) == (4, 12, 2)
    assert (tmp_path / "old" / "toy.csv").read_bytes() == before


def test_the_released_manuals_example_runs():
    @experiment(
        notebook="04_power_iteration",
        cells={"law": ["Gaussian", "StudentT(5)"], "d": 100},
        variants={"weight": [100.0, 200.0], "estimator": "hosvd"},
        measures=["overlap"],
        replicates=100,
        quick={"d": 20, "replicates": 3},
    )
    def released_example(cell, variants, seed):
        draw = Draw(cell, seed)
        for variant in variants:
            yield (draw.overlap(sc.hosvd(draw.at(variant.weight)).factors),)

    assert len(runner.run(REGISTRY.pop("released_example").plan("quick"), jobs=1)) == 12


def test_a_released_store_is_reused_unchanged(released, run, computed):
    before = {file: file.read_bytes() for file in released.glob("*.csv")}
    values = run(released, REGISTRY["figure4"], d=20, nu=[2.1, 3], replicates=2)
    assert [key[-2] for key in computed] == [0] * 4  # The check: one replicate of each point.
    assert {file: file.read_bytes() for file in before} == before
    assert sorted(values) == sorted(pd.read_csv(released / "figure4.csv")["overlap"])
    assert values == pytest.approx(run(None, REGISTRY["figure4"], d=20, nu=[2.1, 3], replicates=2), abs=1e-4)

    run(released, REGISTRY["figure4"], d=8, nu=3, order=4, law="StudentT", replicates=1)
    assert (run(released, REGISTRY["figure4"], d=20, nu=[2.1, 3], replicates=2), computed) == (values, [])


@pytest.mark.parametrize(("estimator", "recomputed"), [(sc.hosvd, 2), (sc.tensor_svd, 2 + 6)])
def test_a_readers_released_rows_are_kept_if_a_sample_agrees(estimator, recomputed, released, run, computed):
    def my_overlaps(cell, variants, seed):
        draw = Draw(cell, seed)
        return [(draw.overlap(estimator(draw.at(variant.weight)).factors),) for variant in variants]

    variants = {"weight": [10.0, 20.0], "estimator": "hosvd"}
    mine = Experiment(replicate=my_overlaps, cells={"d": 10}, variants=variants, measures=["overlap"], replicates=3)
    values = run(released, mine)
    assert len(computed) == recomputed
    assert (run(released, mine), computed) == (values, [])
    assert values == pytest.approx(run(None, mine))


def test_a_released_batch_that_a_later_one_contradicts_is_not_used(tmp_path, run):
    """The reader's edit changed only some replicates, which the sample does not hold."""
    values = run(tmp_path, estimator="a", d=2, replicates=3)
    rows = pd.read_csv(tmp_path / "toy.csv").assign(sampler_revision=1, estimator_revision=1)
    older = rows.assign(experiment_revision=111111111, value=rows["value"] * [1, 2, 2])
    pd.concat([older, rows[:2].assign(experiment_revision=222222222)]).to_csv(tmp_path / "toy.csv", index=False)
    assert run(tmp_path, estimator="a", d=2, replicates=3) == values


def test_released_rows_that_were_checked_belong_to_that_code(released, run, computed):
    def my_overlaps(cell, variants, seed):
        draw = Draw(cell, seed)
        return [(draw.overlap(sc.hosvd(draw.at(variant.weight)).factors) + shift * 1e-9,) for variant in variants]

    variants, counts = {"weight": [10.0, 20.0], "estimator": "hosvd"}, []
    mine = Experiment(replicate=my_overlaps, cells={"d": 10}, variants=variants, measures=["overlap"], replicates=3)
    for shift in (0, 1):  # noqa: B007
        run(released, mine)
        counts.append(len(computed))
    assert counts == [2, 6]


def test_an_estimator_that_cannot_be_described_is_not_kept(tmp_path, run, computed, caplog):
    methods = {"plain": lambda: 1, "hidden": lambda: globals()["TOY"]}
    mine = dataclasses.replace(TOY, variants={"estimator": methods, "weight": 1.0})
    assert run(tmp_path, mine) == run(tmp_path, mine)
    assert {key[1] for key in computed} == {"hidden"}
    assert set(pd.read_csv(tmp_path / "toy.csv")["estimator"]) == {"plain"}
    assert "toy, hidden is computed each time, and not kept: <lambda> uses globals" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        FORMAT_1,
        FORMAT_1.rstrip(),
        "\ufeff" + FORMAT_1.replace("\n", "\r\n"),
        FORMAT_1.replace(",a,1.0,", ',"a",1,') + "\n,,\n",
    ],
)
def test_format_1_opens_however_it_was_saved_again(text, tmp_path, run, computed):
    (tmp_path / "toy.csv").write_bytes(text.encode())
    values = run(tmp_path)
    assert (run(tmp_path), computed) == (values, [])
    run(tmp_path, dataclasses.replace(TOY, options={"order": 3}), order=4)
    first = Store(tmp_path, TOY).read()[0]
    assert [first[name] for name in ("d", "estimator", "weight", "value")] == [2, "a", 1.0, 0.25]


def test_a_write_cut_at_any_byte_is_completed_without_doubles(tmp_path, caplog, run):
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
def test_a_damaged_file_is_named_and_kept(name, content, tmp_path, run):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DamagedStoreError, match=name):
        run(tmp_path)
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize("name", ["=1+1", "NA", " padded"])
def test_a_name_that_would_not_stay_text_is_refused(name):
    with pytest.raises(ValueError, match="cannot be stored as text"):
        dataclasses.replace(TOY, variants={"estimator": name, "weight": 1.0}).plan("paper")


def test_cells_that_keep_leaves_out_are_named(caplog):
    picky = dataclasses.replace(TOY, keep=lambda point: point.d < 100)
    assert picky.plan("paper", d=[10, 160]).grid["d"] == [10]
    assert "'d': 160" in caplog.text


@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=5, unique=True))
def test_lists_survive_being_passed_as_text(values):
    for given_as in (values, str(values), str(tuple(values)), ",".join(map(str, values))):
        assert as_values("nu", given_as, float) == tuple(values)


def test_the_spot_check_looks_between_the_ends_of_a_range():
    plan = REGISTRY["figure4"].plan("paper", nu=[2.1, 2.5, 3, 4, 5], estimator="hosvd", replicates=1)
    column = list(plan.experiment.axes).index("nu")
    assert {key[column] for key in validity.a_few(plan.experiment, plan.row_keys())} == {2.1, 3, 5}
