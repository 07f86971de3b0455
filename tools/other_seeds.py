"""Judge every claim again at the paper profile under other base seeds, and file the verdicts.

Usage: python tools/other_seeds.py [--replicates N] [SEED ...]   (resumable; the rows go to build/seeds)
"""

import argparse
import json
from pathlib import Path

import pandas as pd

from spikecore.reproduce import paths, runner
from spikecore.reproduce.claims import CLAIMS
from spikecore.reproduce.claims.table import Claim
from spikecore.reproduce.experiment import REGISTRY, Plan


def verdict(claim: Claim, seed: int, replicates: int) -> str:
    def plan(name: str) -> Plan:
        fewer = {"replicates": replicates} if name.startswith("figure") else {}
        return REGISTRY[name].plan("paper", **claim.uses[name], **fewer, seed=seed)

    return claim.judge(lambda name: pd.DataFrame(runner.run(plan(name), Path("build/seeds"))), plan).verdict


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--replicates", type=int, default=20, help="for Figures 4-7; the rest keep their full count")
    options = parser.parse_args()
    verdicts = {}
    for name, claim in CLAIMS.items():
        verdicts[name] = {seed: verdict(claim, seed, options.replicates) for seed in options.seeds}
        print(name, *verdicts[name].values(), sep=" | ", flush=True)
    record = {"replicates_in_figures_4_to_7": options.replicates, "verdicts": verdicts}
    (paths.STORED / "other_seeds.json").write_text(json.dumps(record, indent=1) + "\n")
