"""Break the library in one way at a time, and list the claims that notice.

Each fault is put into a copy of the source, and every rule is applied at the quick profile. A claim notices if a
clause of its rule that the true code meets is now missed. A crash is not counted: it stops the run.

Usage: python tools/mutations.py [--claims ID ...] [NAME ...]   (a full run rewrites the table in docs/claims.md)
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from spikecore.reproduce import paths
from spikecore.reproduce.claims import CLAIMS
from spikecore.reproduce.storage import validity
from spikecore.reproduce.study import Study

# Each is what is wrong, the file, its true text, and what replaces that.
MUTATIONS = {
    "least_squares": (
        "Least squares for the robust method", "papers/robust.py",
        "    lengths = np.sqrt(", "    return top_eigenpairs(total)[1][:, 0]\n    lengths = np.sqrt(",
    ),
    "diagonal_kept": (
        "No deleted diagonal", "papers/robust.py", "grams[:, np.arange(size), np.arange(size)] = 0", "pass",
    ),
    "no_catoni": (
        "The plain mean for Catoni's", "papers/catoni.py",
        "    total = np.zeros(sums", "    return sums.mean(axis=0)\n    total = np.zeros(sums",
    ),
    "no_split": ("No split: the step reuses the start's data", "papers/robust.py", "side != own", "side == own"),
    "lepski_variance": (
        "A variance for the deviation in Lepski's rule", "papers/lepski.py",
        "2 * math.sqrt(8 * math.log(self.size) * self.variance(weight))", "self.variance(weight) / 12",
    ),
    "no_power_step": (
        "A power step that changes nothing", "papers/power.py",
        "return [image / norm for image, norm in zip(images, norms, strict=True)]", "return list(vectors)",
    ),
    "no_search": (
        "A tensor SVD that stops at HOSVD", "papers/power.py", "    if tensor.ndim == 2:\n",
        "    value = contract(tensor, candidates[0], [0])[0] @ candidates[0][0]\n"
        "    return LocalMaximum(value, candidates[0], True, 0)\n    if tensor.ndim == 2:\n",
    ),
    "second_vector": (
        "An unfolding's second singular vector for its first", "papers/unfolding.py",
        "left = left_singular(tensor, rows)", "left = left_singular(tensor, rows, 2)[:, -1:]",
    ),
    "no_subspaces": (
        "The latent norm for the subspace norm", "papers/convex/projections.py", "if bases is None:", "if True:",
    ),
    "printed_exponent": (
        "(p − 2) / α for (p − 1) / α in equation (5)", "bounds.py",
        "np.maximum((p - 1) / alpha", "np.maximum((p - 2) / alpha",
    ),
    "sharp_exponent": (
        "(p − 1) / α for p / α in our exponent", "bounds.py",
        'np.maximum(_at_least("p", p, 2) /', 'np.maximum((_at_least("p", p, 2) - 1) /',
    ),
    "hosvd_exponent": (
        "d^(p/4) for d^(p/2) in Proposition 3.1", "bounds.py",
        '(_at_least("p", p, 2) / 2)', '(_at_least("p", p, 2) / 4)',
    ),
    "perturbation_constant": (
        "0.5 for 2 in equation (4)", "bounds.py",
        'return 2 * _at_least("noise_norm"', 'return 0.5 * _at_least("noise_norm"',
    ),
    "one_phase": ("Only the second phase in the unfolding's sine", "bounds.py", "n * (m + square)", "n * square"),
    "lower_summit": (
        "The worst of a search's summits for the best", "papers/power.py", "argsort(-values,", "argsort(values,",
    ),
    "theta_ninefold": (
        "θ nine times too large", "papers/lepski.py",
        "return math.sqrt(8 * math.log(self.size) /", "return 9 * math.sqrt(8 * math.log(self.size) /",
    ),
    "lowest_level": (
        "Lepski's rule always takes its lowest level", "papers/lepski.py",
        "enumerate(levels) if agrees(low))", "enumerate(levels))",
    ),
    "rare_failure": (
        "A robust estimator that fails on one draw in eight", "papers/robust.py",
        "        (image,) = contract(tensor, [*factors,",
        "        factors = [np.roll(factor, int(partition.seeds[0] % 8 == 0)) for factor in factors]\n"
        "        (image,) = contract(tensor, [*factors,",
    ),
    "heavier_pareto": (
        "Pareto noise with heavier tails than it says", "noise.py", "out *= -1 / self.nu", "out *= -1.5 / self.nu",
    ),
    "no_large_entries": (
        "Predictions that leave out the largest entries", "predictions/methods.py",
        "        self._seed = ", "        self.large = np.full_like(self.large, self.bulk.mean)\n        self._seed = ",
    ),
    "light_pareto": ("Pareto noise with light tails", "noise.py", "out *= -1 / self.nu", "out *= -1 / (8 * self.nu)"),
    "light_mixture": ("Mixture noise without its large entries", "noise.py", "out[rare] = magnitude", "out[rare] = 1"),
    "no_signs": (
        "Pareto noise without its random signs", "noise.py",
        "out *= self.floor\n        _apply_signs(out, signs)", "out *= self.floor",
    ),
}  # fmt: skip


def clauses_here(names: list[str], out: Path) -> dict[str, list[bool]]:
    # At Figure 4's quick size, least squares on one half of the tensor often escapes the largest entry.
    grids = {"figure4": {"d": 200, "nu": [2.1, 4], "replicates": 9}}
    # An exponent needs more sizes and draws than the quick profile has.
    study = Study("quick", out, grids=grids | {"diagonal_threshold": {"d": [40, 80, 160], "replicates": 100}})
    return {name: CLAIMS[name].check(*map(study.table, CLAIMS[name].plans(study))).clauses for name in names}


def clauses_under(mutation: str, names: list[str], out: Path) -> dict[str, list[bool]]:
    """The shared store recomputes only the rows that the fault can reach."""
    _, file, true, wrong = MUTATIONS[mutation]
    with TemporaryDirectory() as folder:
        package = Path(shutil.copytree(paths.ROOT / "spikecore", Path(folder, "spikecore")))
        if (source := (package / file).read_text("utf-8")).count(true) != 1:
            raise SystemExit(f"{mutation}: {file} no longer holds {true!r} exactly once")
        (package / file).write_text(source.replace(true, wrong), "utf-8")
        environment = os.environ | {"PYTHONPATH": folder, "SPIKECORE_NOTEBOOKS": str(paths.NOTEBOOKS)}
        command = [sys.executable, __file__, "--child", "--out", str(out), "--claims", *names]
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def noticed(mutations: list[str], names: list[str], out: Path) -> dict[str, list[str]]:
    true, found = clauses_here(names, out), {}
    for mutation in mutations:
        wrong = clauses_under(mutation, names, out)
        found[mutation] = [n for n in names if any(a and not b for a, b in zip(true[n], wrong[n], strict=True))]
        print(mutation, "|", ", ".join(found[mutation]) or "NOT NOTICED", flush=True)
    return found


def file_the_table(found: dict[str, list[str]]) -> None:
    (paths.STORED / "mutations.json").write_text(json.dumps(found, indent=1) + "\n")
    rows = {MUTATIONS[m][0]: "; ".join(CLAIMS[name].source for name in names) for m, names in found.items()}
    table = pd.Series(rows, name="Claims that notice").rename_axis("Fault").to_markdown()
    page = paths.DOCS / "claims.md"
    text = re.sub(
        r"\| Fault .*?\n\n",
        lambda _: re.sub(r"([ -])\1{3,}", r"\1", table) + "\n\n",
        page.read_text("utf-8"),
        flags=re.S,
    )
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mutations", nargs="*", metavar="NAME", help=", ".join(MUTATIONS))
    parser.add_argument("--claims", nargs="+", metavar="ID")
    parser.add_argument("--out", type=Path, default=Path("build/mutations"), help="where the rows are kept")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := {*options.mutations} - {*MUTATIONS} | {*(options.claims or [])} - {*CLAIMS.names()}:
        parser.error(f"there is no {', '.join(unknown)}")
    # A check of a few rows could miss a fault, so here none from another library is used.
    validity.Batch.has_code_of = validity.Batch.is_from_a_release = lambda *_: False
    if options.child:
        print(json.dumps(clauses_here(options.claims, options.out)))
        sys.exit()
    found = noticed(options.mutations or list(MUTATIONS), options.claims or CLAIMS.names(), options.out)
    blind = []
    if not options.mutations and not options.claims:
        file_the_table(found)
        blind = [n for n in CLAIMS.names() if CLAIMS[n].kind == "measured" and all(n not in v for v in found.values())]
    if blind or not all(found.values()):
        sys.exit(
            f"faults that no claim notices: {[m for m in found if not found[m]]}; claims that notice none: {blind}"
        )
