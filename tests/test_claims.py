"""The claims table: its verdicts, its controls, and how a claim is judged."""

import dataclasses
import json
import re
from collections import Counter

import pandas as pd
import pytest

from spikecore.reproduce import paths
from spikecore.reproduce.claims import CLAIMS
from spikecore.reproduce.claims.table import CONTRADICTED, SUPPORTED, UNDECIDED, Claim, Evidence
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.study import Study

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
