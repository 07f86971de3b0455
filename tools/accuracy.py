"""Print the manual's accuracy tables for `decompose` and `denoise`. The files are in the folder `SPIKECORE_DATA`."""

import argparse
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import tensorly as tl
from tensorly.decomposition import parafac, tucker

import spikecore as sc
from spikecore.reproduce import datasets, from_notebook
from spikecore.reproduce.draws import quietly
from spikecore.reproduce.laws import law_named


def load(name, **options):
    return sc.load_tensor(Path(os.environ["SPIKECORE_DATA"], name), **options)


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def masked_parafac(seen, rank, fill):
    mask, options = ~np.isnan(seen), {"svd": "randomized_svd", "random_state": 0, "n_iter_max": 200}
    return tl.cp_to_tensor(quietly(parafac, np.where(mask, seen, fill), rank, mask=mask, **options))


def cp():
    tensors = {"Birmingham": load("birmingham_parking.mat", missing=0), "Hangzhou": load("hangzhou_metro.mat")}
    for (name, X), seed in ((item, seed) for item in tensors.items() for seed in range(3)):
        seen = np.where(hidden := np.random.default_rng(seed).random(X.shape) < 0.2, np.nan, X)
        ours = [quietly(sc.decompose, Z) for Z in (seen, datasets.with_gross_errors(seen, 0.02, 100 + seed, size=3))]
        theirs = [masked_parafac(seen, rank, fill) for rank in (5, 10, 20) for fill in (0, np.nanmean(seen))]
        errors = [np.sqrt(np.nanmean((Z - X)[hidden] ** 2)) for Z in (*(m.to_tensor() for m in ours), *theirs)]
        yield {"data": name, "rank": ours[0].rank, "RMSE": errors[0], "with 2% gross errors": errors[1],
               "`parafac`": min(errors[2:])}  # fmt: skip


def best_hooi(Y, truth, ranks):
    """Walk from `ranks`, one mode at a time, while the error falls."""

    @cache
    def at(ranks):
        model = quietly(tucker, Y, list(ranks), svd="randomized_svd", random_state=0, n_iter_max=10)
        return error(tl.tucker_to_tensor(model), truth)

    while True:
        moves = [
            (k, max(1, min(n, r + sign * max(r // 4, 1))))
            for k, (n, r) in enumerate(zip(Y.shape, ranks, strict=True))
            for sign in (1, -1)
        ]
        if (best := min([ranks, *((*ranks[:k], r, *ranks[k + 1 :]) for k, r in moves)], key=at)) == ranks:
            return at(ranks)
        ranks = best


def planted(shape, ranks, norm, rng):
    core, pairs = rng.standard_normal(ranks), zip(shape, ranks, strict=True)
    bases = [np.linalg.qr(rng.standard_normal(pair))[0] for pair in pairs]
    return tl.tucker_to_tensor((core * norm / np.linalg.norm(core), bases))


def against_hooi():
    def line(name, cases, ranks, spoil=False):
        ours = np.mean([error(quietly(sc.denoise, Y).tensor, truth) for Y, truth in cases])
        theirs, (Y, truth) = np.mean([best_hooi(*case, ranks) for case in cases]), cases[0]
        gross = error(sc.denoise(datasets.with_gross_errors(Y, 0.05, 1, size=3)).tensor, truth) if spoil else np.nan
        return {
            "data": name,
            "error": ours,
            "HOOI": theirs,
            "ratio": ours / theirs,
            "with 5% gross errors": gross / theirs,
        }

    rng = np.random.default_rng(0)
    simulated = [((100, 150), (5, 5), 150), ((40, 50, 60), (3, 3, 3), 150), ((40, 50, 60), (2, 5, 8), 200),
                 ((40, 50, 60), (10, 10, 10), 120), ((15, 16, 17, 18), (2, 3, 4, 2), 150)]  # fmt: skip
    for shape, ranks, norm in simulated:
        truths = [planted(shape, ranks, norm, rng) for _ in range(5)]
        name = f"{' × '.join(map(str, shape))}, ranks {ranks}"
        yield line(name, [(truth + rng.standard_normal(shape), truth) for truth in truths], ranks)
    counts = load("hangzhou_metro.mat")
    for share, ranks in ((0.5, (48, 19, 60)), (0.1, (19, 8, 24))):
        part = rng.binomial(counts.astype(int), share).astype(float)
        yield line(f"Hangzhou, thinned to {share:.0%}", [(part, (counts - part) * share / (1 - share))], ranks)
    amino, pines = datasets.amino_acids(), datasets.tensorly_tensors()["Indian Pines"].astype(float)
    noisy = [
        ("Amino acids", amino, 0.1, (5, 5, 6)),
        ("Amino acids", amino, 1, (3, 3, 3)),
        ("Indian Pines", pines, 0.5, (62, 50, 6)),
    ]
    for name, X, level, ranks in noisy:
        yield line(
            f"{name}, noise {level:g} sd", [(X + level * X.std() * rng.standard_normal(X.shape), X)], ranks, True
        )


def tails():
    components, cramer_rao = (
        from_notebook("13_any_rank", "planted"),
        from_notebook("11_beyond_the_papers", "cramer_rao"),
    )
    shape, rng = (50, 60, 70), np.random.default_rng(0)
    parameters = 27 + 3 * (sum(shape) - 9)
    for law in ("Gaussian", "StudentT(3)", "StudentT(2.1)", "Cauchy"):
        row = {"noise": law}
        for missing in (0, 0.3):
            squares = []
            for _ in range(5):
                truth = components(shape, [120, 90, 60], 0, rng)[0]
                Y = truth + sc.simulate(shape, weight=0, noise=law_named(law, 50), rng=rng).tensor
                squares.append(
                    np.sum((quietly(sc.denoise, np.where(rng.random(shape) < missing, np.nan, Y)).tensor - truth) ** 2)
                )
            row[f"{missing:.0%} missing"] = np.sqrt(np.mean(squares) * (1 - missing) / parameters) / cramer_rao(law)
        yield row


if __name__ == "__main__":
    tables = {"cp": cp, "tucker": against_hooi, "tails": tails}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    table = pd.DataFrame(tables[parser.parse_args().table]())
    print(table.astype(object).where(table.notna(), None).to_markdown(index=False, floatfmt=".3g"))
