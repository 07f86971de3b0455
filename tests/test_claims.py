"""The claims table: its verdicts, its controls, and how a claim is judged."""

import dataclasses
import json
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from spikecore.reproduce import paths
from spikecore.reproduce.claims import CLAIMS
from spikecore.reproduce.claims.table import CONTRADICTED, SUPPORTED, UNDECIDED, Claim, Evidence
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.study import Study
from spikecore.reproduce.summaries import where

NAMES = {"cp": "cp", "subspace": "subspace", "suggested": "suggested", "latent": "latent", "overlap": "overlapped"}

PUBLISHED = {row["id"]: row for row in json.loads((paths.STORED / "claims.json").read_text("utf-8"))}


@pytest.fixture(scope="module")
def study():
    return Study()


@pytest.mark.parametrize("name", CLAIMS)
def test_the_verdict_stands_and_the_control_fails(name, study):
    finding = CLAIMS[name].judge(study.stored, study.plan)
    assert dataclasses.asdict(finding) == PUBLISHED[name]
    assert finding.verdict == CLAIMS[name].shows
    assert finding.control_failed is True


def test_the_readme_counts_the_verdicts():
    readme = " ".join((paths.ROOT / "README.md").read_text("utf-8").split())
    assert list(PUBLISHED) == list(CLAIMS)
    for verdict, count in Counter(row["verdict"] for row in PUBLISHED.values()).items():
        assert re.search(rf"\b{count} (are )?{verdict}", readme)


@pytest.mark.parametrize(
    ("profile", "shows", "meets_rule", "control_passes", "verdict"),
    [
        ("paper", SUPPORTED, True, False, SUPPORTED),
        ("paper", SUPPORTED, False, False, CONTRADICTED),
        ("paper", SUPPORTED, True, True, UNDECIDED),
        ("paper", CONTRADICTED, False, False, UNDECIDED),
        ("quick", SUPPORTED, False, False, UNDECIDED),
    ],
)
def test_judging(profile, shows, meets_rule, control_passes, verdict):
    claim = Claim(lambda rows: Evidence("", meets_rule, control_passes), "", "", "", "", shows, "", {"figure4": {}})
    plan = REGISTRY["figure4"].plan(profile)
    finding = claim.judge(lambda name: pd.DataFrame(columns=list(plan.grid)), lambda name: plan)
    assert finding.verdict == verdict
    assert (finding.control_failed is None) == (finding.why_undecided is not None) == (verdict == UNDECIDED)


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
    """The poster's points are single draws, so each may be off by 0.05 plus two of our standard deviations."""
    theirs = where(pd.read_csv(data_file("poster_curves.csv")), panel=panel, series=series).query(
        "panel == 'amino' or x <= 1"
    )
    errors = where(study.stored(experiment), estimator=estimator, rank=rank).groupby("sigma")["error"]
    gaps = np.abs(errors.mean().to_numpy()[: len(theirs)] - theirs["y"].to_numpy())
    assert gaps.mean() < 0.05
    assert np.all(gaps < 0.05 + 2 * errors.std().to_numpy()[: len(theirs)])


def test_other_seeds_gave_the_same_verdicts():
    verdicts = json.loads((paths.STORED / "other_seeds.json").read_text("utf-8"))["verdicts"]
    assert verdicts == {name: dict.fromkeys("123", row["verdict"]) for name, row in PUBLISHED.items()}
