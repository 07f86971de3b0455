"""Small outputs of the sampler and of every experiment, filed under their revision numbers.

Run `python tests/fingerprints.py` after raising a number in spikecore/reproduce/revisions.py or adding an experiment.
It files what is new and never replaces a fingerprint, so changed output needs a new revision.
"""

import json
from pathlib import Path

import spikecore as sc
from spikecore.reproduce import experiments, revisions, runner  # noqa: F401
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.laws import law_named

FILE = Path(__file__).with_name("fingerprints.json")
LAWS = ["Gaussian", "Pareto(2.1)", "Mixture(3)", "StudentT(3)", "LogNormal(1)", "Cauchy", "Logistic", "Gumbel"]


def of_sampler():
    prints = {}
    for law in LAWS:
        for dtype in ("float32", "float64"):
            X = sc.simulate((30, 50, 60), weight=20, noise=law_named(law, 30), rng=0, dtype=dtype).tensor
            prints[f"{law} {dtype} @{revisions.SAMPLER}"] = [X[0, 0, 0], X[-1, -1, -1], X.max(), X.min()]
    return {key: [float(f"{value:.6g}") for value in values] for key, values in prints.items()}


def of_experiment(name):
    """The first quick cell's last row for each estimator, where the signal is strong enough for stable numbers."""
    experiment = REGISTRY[name]
    cell, _ = next(experiment.plan("quick").points())
    smaller = {"sigma": 134.68} if experiment.needs_download else {"sigma": 0.3} if name == "poster_curves" else {}
    smaller |= {"channel": 40} if "channel" in experiment.axes else {}
    rows = runner.run(experiment.plan("quick", **vars(cell), **smaller, replicates=1), jobs=1)
    return {
        f"{name} {row['estimator']} @{'.'.join(map(str, experiment.revisions_for(row['estimator'])))}": [
            row[measure] for measure in experiment.measures
        ]
        for row in rows
    }


def filed():
    return json.loads(FILE.read_text()) if FILE.exists() else {}


if __name__ == "__main__":
    current = of_sampler()
    for name in REGISTRY:
        current |= of_experiment(name)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in sorted((current | filed()).items()))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
