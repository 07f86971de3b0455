"""The claims table: its verdicts, its controls, and how a claim is judged."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from spikecore.reproduce import paths, runner
from spikecore.reproduce.claims import CLAIMS, CONTRADICTED, OPEN, SUPPORTED, UNDECIDED, Claim, Control, Evidence
from spikecore.reproduce.study import Study
from spikecore.reproduce.summaries import where

NAMES = {"cp": "cp", "subspace": "subspace", "suggested": "suggested", "latent": "latent", "overlap": "overlapped"}


def filed(name):
    return json.loads((paths.STORED / f"{name}.json").read_text("utf-8"))


PUBLISHED = {row["id"]: row for row in filed("claims")}


@pytest.fixture(scope="module")
def study():
    return Study()


@pytest.mark.parametrize("name", CLAIMS.homes())
def test_the_stored_rows_give_the_published_finding(name, study):
    for plan in (plan for control in (False, True) for plan in CLAIMS[name].plans(study, control=control)):
        assert len(set(plan.row_keys()) - runner.stored(plan, paths.STORED).keys()) == 0
    assert dataclasses.asdict(CLAIMS[name].judge(study)) == PUBLISHED[name]


@pytest.mark.parametrize("name", CLAIMS.homes())
def test_a_control_is_a_separate_measurement_and_only_measured_claims_have_one(name, study):
    claim = CLAIMS[name]
    assert bool(claim.uses) == (claim.kind == "measured")
    if isinstance(claim.control, Control):
        pairs = zip(claim.plans(study), claim.plans(study, control=True), strict=True)
        is_a_keyword = claim.control.change.keys() <= inspect.signature(claim.check).parameters.keys()
        assert is_a_keyword or any(set(own.row_keys()).isdisjoint(control.row_keys()) for own, control in pairs)


def test_section_5_is_judged_on_replicates_that_its_rules_never_saw(study):
    seen = {"figure4": 1000, "figure5": 100, "figure6": 1000, "figure7": 100, "ablation_mixture": 100}
    papers = [name for name in CLAIMS.homes() if not CLAIMS[name].source.startswith("Our")]
    plans = [plan for name in papers for plan in CLAIMS[name].plans(study) if plan.experiment.name in seen]
    assert len(plans) == 8
    assert all(plan.numbers[0] >= seen[plan.experiment.name] for plan in plans)


def test_the_readme_counts_the_verdicts():
    readme = " ".join((paths.ROOT / "README.md").read_text("utf-8").split())
    assert list(PUBLISHED) == list(CLAIMS.homes())
    for verdict, count in Counter(row["verdict"] for row in PUBLISHED.values()).items():
        assert re.search(rf"\b{count} (are |is )?{verdict}", readme)


@pytest.mark.parametrize(
    ("profile", "settings", "meets_rule", "control_passes", "verdict"),
    [
        ("paper", {}, True, False, SUPPORTED),
        ("paper", {}, False, False, CONTRADICTED),
        ("paper", {}, True, True, UNDECIDED),
        ("paper", {"shows": CONTRADICTED}, False, False, UNDECIDED),
        ("paper", {"asymptotic": True}, False, False, UNDECIDED),
        ("paper", {"unstated": "its range"}, False, False, OPEN),
        ("quick", {}, False, False, UNDECIDED),
    ],
)
def test_judging(profile, settings, meets_rule, control_passes, verdict):
    def check(rows):
        return Evidence("", True, control_passes if "missing" in set(rows["estimator"]) else meets_rule)

    uses, control = {"recovery_bound": {"estimator": "containing", "d": 16}}, Control("", estimator="missing")
    claim = Claim(check=check, source="", statement="", rule="", uses=uses, control=control, **settings)
    finding = claim.judge(Study(profile))
    assert (finding.verdict, finding.control_failed) == (verdict, not control_passes)
    assert (finding.why_undecided is not None) == (verdict in (UNDECIDED, OPEN))


@pytest.mark.parametrize(
    ("panel", "series", "experiment", "estimator", "rank"),
    [
        *[("R", theirs, "poster_curves", ours, 2) for theirs, ours in NAMES.items() if ours != "suggested"],
        ("L", "suggested", "poster_curves", "suggested", 2),
        ("B", "subspace_H8", "poster_curves", "subspace", 8),
        *[("amino", theirs, "amino_errors", ours, 3) for theirs, ours in NAMES.items()],
    ],
)
def test_our_curves_follow_the_posters(panel, series, experiment, estimator, rank, study, data_file):
    """The poster's points are single draws, so each may be off by 0.05 plus two of our standard deviations.

    Its grid of penalties steps over the overlapped norm's valley, so there a point of ours may be further below.
    """
    theirs = where(pd.read_csv(data_file("poster_curves.csv")), panel=panel, series=series).query(
        "panel == 'amino' or x <= 1"
    )
    errors = where(study.stored(experiment), estimator=estimator, rank=rank).groupby("sigma")["error"]
    gaps = errors.mean().to_numpy()[: len(theirs)] - theirs["y"].to_numpy()
    assert np.abs(gaps).mean() < 0.05
    gaps = gaps if estimator == "overlapped" else np.abs(gaps)
    assert np.all(gaps < 0.05 + 2 * errors.std().to_numpy()[: len(theirs)])


def test_the_manual_names_each_verdict_that_another_seed_changed():
    verdicts, manual = filed("other_seeds")["verdicts"], (paths.DOCS / "claims.md").read_text("utf-8")
    assert verdicts.keys() == PUBLISHED.keys()
    assert all("1" in by_seed for by_seed in verdicts.values())
    complete = sum("".join(by_seed) == "123" for by_seed in verdicts.values())
    assert f"all three seeds for {complete} of the {len(PUBLISHED)} claims" in manual
    changed = {row["source"] for name, row in PUBLISHED.items() if set(verdicts[name].values()) != {row["verdict"]}}
    section = manual.partition("## Other seeds")[2].partition("\n## ")[0]
    assert {row["source"] for row in PUBLISHED.values() if f"| {row['source']} |" in section} == changed


def test_every_fault_was_noticed_and_every_measured_claim_noticed_one():
    found = filed("mutations")
    assert all(found.values())
    assert {name for name, row in PUBLISHED.items() if row["kind"] == "measured"} <= set().union(*found.values())


def test_a_few_faults_are_noticed_now(tmp_path):
    faults = {"diagonal_kept": "figure_4_robust", "no_split": "proposition_4_2", "one_phase": "two_phases"}
    command = [
        sys.executable,
        paths.ROOT / "tools/mutations.py",
        *faults,
        "--out",
        tmp_path,
        "--claims",
        *faults.values(),
    ]
    lines = subprocess.check_output(command, text=True).splitlines()
    published = filed("mutations")
    for (fault, claim), line in zip(faults.items(), lines, strict=True):
        noticing = line.removeprefix(f"{fault} | ").split(", ")
        assert claim in noticing
        assert set(noticing) == set(published[fault]) & set(faults.values())
