"""pyttb's and TensorLy's estimators at their best settings. Converting the tensor to their type is not timed."""

import itertools
import logging
import math
import statistics
from functools import partial

import numpy as np
import pyttb
from tensorly.decomposition import parafac, tucker
from timing import once, timed

from spikecore.reproduce.peers import huber_gcp, huber_threshold

logging.disable(logging.WARNING)  # pyttb logs a copy that it makes at every step.

# An error within this factor of another counts as equal.
EQUAL = 1.02
_RANDOM_STARTS, _MOST_SWEEPS, _MOST_STEPS = 7, 100, 60
# Loosest first. For L-BFGS-B they are in rounding units, and the last is pyttb's default.
_ALS_TOLERANCES = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)
_HUBER_TOLERANCES = (1e12, 1e11, 1e10, 1e9, 1e7)


def _als(tensor, rank, init, tolerance, seed=0):
    np.random.seed(seed)  # noqa: NPY002  (pyttb draws its start from the global state.)
    return pyttb.cp_als(tensor, rank, init=init, stoptol=tolerance, maxiters=_MOST_SWEEPS, printitn=0)


def cp_als(tensor, rank, init, error, target):
    """The median time and error over the starts, at the loosest tolerance at which most reach the `target` error.

    A start that stops short counts as never arriving. The time is inf if no tolerance will do.
    """
    seeds = range(_RANDOM_STARTS if init == "random" else 1)
    clock = once if init == "random" else timed
    exhausted = {}  # A start that used all its sweeps would do the same at a tighter tolerance.
    for tolerance in _ALS_TOLERANCES:
        times, errors = [], []
        for seed in seeds:
            run = exhausted.get(seed) or clock(partial(_als, tensor, rank, init, tolerance, seed))
            spent, (model, _, record) = run
            if record["iters"] + 1 >= _MOST_SWEEPS:
                exhausted[seed] = run
            errors.append(error(model))
            times.append(spent if errors[-1] <= EQUAL * target else math.inf)
            if 2 * times.count(math.inf) > len(seeds):
                break
        else:
            break
    return statistics.median(times), statistics.median(errors)


def huber_fit(X, noise, rank, error):
    """Return the time of a good start, that of `gcp_opt` from it, and the error reached.

    The start is `cp_als` on the clipped entries. Huber's threshold comes from the true `noise`. The tolerance is the
    loosest that loses nothing against the default.
    """
    level, threshold = huber_threshold(X), huber_threshold(noise)
    starting, (start, *_) = timed(partial(_als, pyttb.tensor(X.clip(-level, level)), rank, "nvecs", _ALS_TOLERANCES[0]))

    def solve(tolerance):
        parts = start.weights, start.factor_matrices
        spent, model = once(huber_gcp(X, rank, threshold, parts, factr=tolerance, maxiter=_MOST_STEPS))
        return spent, error(model)

    *looser, default = _HUBER_TOLERANCES
    tight = solve(default)
    return starting, *next((run for run in map(solve, looser) if run[1] <= EQUAL * tight[1]), tight)


def hosvd(tensor):
    """pyttb's sequential HOSVD, its default, which truncates each mode before it turns to the next."""
    return pyttb.hosvd(tensor, 0, verbosity=0, ranks=[1] * tensor.ndims).factor_matrices


def sweep(X, highest):
    """At each rank, the whole and two halves of the samples, from three random starts each."""
    halves = np.array_split(np.random.default_rng(0).permutation(len(X)), 2)
    for rank, part, seed in itertools.product(range(1, highest + 1), [X, *(X[half] for half in halves)], range(3)):
        gaps = np.isnan(part)
        options = {"mask": ~gaps} if gaps.any() else {"linesearch": True}
        parafac(np.nan_to_num(part), rank, init="random", random_state=seed, tol=1e-6, n_iter_max=500, **options)


def hooi(Y, ranks, error):
    """The time and error of TensorLy's `tucker` with the quickest of its SVDs that loses no accuracy."""
    runs = []
    for svd in ("randomized_svd", "truncated_svd"):
        spent, model = timed(partial(tucker, Y, ranks, svd=svd, random_state=0))
        runs.append((spent, error(model.to_tensor())))
    least = min(reached for _, reached in runs)
    return min(run for run in runs if run[1] <= EQUAL * least)
