"""Judge every claim again at the papers' sizes under other base seeds, and file the verdicts.

Usage: python tools/other_seeds.py [--figures N] [--costly N] [SEED ...] [--claims ID ...]
(resumable; the rows go to build/seeds)
"""

import argparse
import json
from pathlib import Path

from spikecore.reproduce import paths, runner
from spikecore.reproduce.claims import CLAIMS
from spikecore.reproduce.commands.rebuilding import claim_plans
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.study import Study

OUT = Path("build/seeds")
FIGURES = ["figure4", "figure5", "figure6", "figure7"]
COSTLY = [
    "ablation_mixture", "frechet_limit", "heavy_rate", "moment_bound", "norm_growth", "nuclear_threshold",
    "poster_curves", "rates", "unfolding_threshold", "critical_unseen",
]  # fmt: skip


def verdicts(seed: int, counts: dict[str, int], names: list[str]) -> dict[str, str]:
    """A missed rule counts as it would at the full count."""
    grids = {
        name: {"seed": seed} | ({"replicates": counts[name]} if name in counts else {}) for name in REGISTRY.names()
    }
    study = Study(out=OUT, grids=grids)
    # A whole figure at once, so that a rule and its control share each draw.
    figures = [figure for figure in FIGURES if any(figure in CLAIMS[name].uses for name in names)]
    for plan in [*map(study.plan, figures), *claim_plans(study, names)]:
        runner.run(plan, OUT / "figures" / "data", progress=True)
    findings = [CLAIMS[name].judge(study, enough=1) for name in names]
    for finding in findings:
        print(seed, finding.id, finding.verdict, finding.statistic, sep=" | ", flush=True)
    return {finding.id: finding.verdict for finding in findings}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--figures", type=int, default=20, help="replicates of Figures 4-7")
    parser.add_argument("--costly", type=int, default=20, help="replicates of the next costliest experiments")
    parser.add_argument("--claims", nargs="+", default=CLAIMS.names(), help="the others keep their filed verdicts")
    options = parser.parse_args()
    counts = dict.fromkeys(FIGURES, options.figures) | dict.fromkeys(COSTLY, options.costly)
    by_seed = {seed: verdicts(seed, counts, options.claims) for seed in options.seeds}
    file = paths.STORED / "other_seeds.json"
    table = json.loads(file.read_text())["verdicts"]
    table |= {name: {seed: by_seed[seed][name] for seed in options.seeds} for name in options.claims}
    record = {"replicates": counts, "verdicts": {name: table[name] for name in CLAIMS.names()}}
    file.write_text(json.dumps(record, indent=1) + "\n")
