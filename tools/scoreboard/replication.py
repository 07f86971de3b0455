"""`decompose` on the real tensors: is its rank the same in every run, and do its intervals hold between halves?"""

import time
from collections import Counter

import joblib
import numpy as np
from scipy import optimize

import spikecore as sc
from spikecore.reproduce.draws import quietly
from tools.scoreboard import real

# Recalled from the literature; experts differ by one or two. The halves are fitted at the last column.
USUAL = {
    "amino": ("3", None), "dorrit": ("4", None), "girls": ("3", 3), "il2": ("3", 3), "kojima": ("3 or 4", 3),
    "serology": ("2 to 6", 2), "sugar": ("4", 4), "tv": ("3", 2),
}  # fmt: skip
RUNS, SPLITS = 6, 4


def rank_and_seconds(X, seed):
    """Under another seed, order of the samples and order of the modes."""
    rng = np.random.default_rng(seed)
    X, started = X[rng.permutation(len(X))].transpose(rng.permutation(X.ndim)), time.perf_counter()
    return quietly(sc.decompose, X, rng=rng).rank, time.perf_counter() - started


def share_inside(first, second):
    """Of the matched loadings outside the first mode, within their joint 95% intervals."""
    cosines = [a.T @ b for a, b in zip(first.factors[1:], second.factors[1:], strict=True)]
    order, inside = optimize.linear_sum_assignment(-abs(np.prod(cosines, axis=0)))[1], []
    for k, cosine in enumerate(cosines, 1):
        theirs = second.factors[k][:, order] * np.sign(cosine[range(first.rank), order])
        inside.append(abs(first.factors[k] - theirs) <= 1.96 * np.hypot(first.stderr[k], second.stderr[k][:, order]))
    return np.vstack(inside).mean()


def coverage(X, rank, seed):
    halves = np.array_split(np.random.default_rng(seed).permutation(len(X)), 2)
    return share_inside(*(quietly(sc.decompose, X[half], rank) for half in halves))


def lines(seed, jobs):
    tensors, parallel = real.tensors(), joblib.Parallel(jobs)
    for name, (usual, rank) in USUAL.items():
        runs = parallel(joblib.delayed(rank_and_seconds)(tensors[name], [seed, run]) for run in range(RUNS))
        splits = (joblib.delayed(coverage)(tensors[name], rank, [seed, split]) for split in range(SPLITS))
        ranks, seconds = zip(*runs, strict=True)
        yield {
            "tensor": name,
            "usual rank": usual,
            "ranks (runs)": ", ".join(f"{found} ({count})" for found, count in Counter(ranks).most_common()),
            "seconds": np.mean(seconds),
            "coverage": np.mean(parallel(splits)) if rank else np.nan,
        }
