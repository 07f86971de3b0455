"""Judge every claim again at the paper profile under other base seeds, and file the verdicts.

Usage: python tools/other_seeds.py [--replicates N] [SEED ...]   (resumable; the rows go to build/seeds)
"""

import argparse
import json
from pathlib import Path

from spikecore.reproduce import paths, runner
from spikecore.reproduce.claims import CLAIMS, ENOUGH_REPLICATES
from spikecore.reproduce.commands.rebuilding import claim_plans
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.study import Study

OUT = Path("build/seeds")
COSTLY = ["figure4", "figure5", "figure6", "figure7"]


def verdicts(seed: int, replicates: int) -> dict[str, str]:
    grids = {name: {"seed": seed} | ({"replicates": replicates} if name in COSTLY else {}) for name in REGISTRY.names()}
    study = Study(out=OUT, grids=grids)
    # A whole figure at once, so that a rule and its control share each draw.
    for plan in [*map(study.plan, COSTLY), *claim_plans(study, CLAIMS.names())]:
        runner.run(plan, OUT / "figures" / "data", progress=True)
    findings = study.verdicts()
    for finding in findings:
        print(seed, finding.id, finding.verdict, finding.statistic, sep=" | ", flush=True)
    return {finding.id: finding.verdict for finding in findings}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument(
        "--replicates", type=int, default=ENOUGH_REPLICATES, help="for Figures 4-7; the rest keep theirs"
    )
    options = parser.parse_args()
    by_seed = {seed: verdicts(seed, options.replicates) for seed in options.seeds}
    record = {
        "replicates_in_figures_4_to_7": options.replicates,
        "verdicts": {name: {seed: by_seed[seed][name] for seed in options.seeds} for name in CLAIMS.names()},
    }
    (paths.STORED / "other_seeds.json").write_text(json.dumps(record, indent=1) + "\n")
