"""TensorLy's `parafac` and `tucker`, at whichever ranks turn out best."""

from functools import cache

import numpy as np
import tensorly as tl
from tensorly.decomposition import parafac, tucker

from spikecore.reproduce.draws import quietly

LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)


def _fitted(decomposition, Y, rank, **options):
    seen = ~np.isnan(Y)
    options |= {"mask": None if seen.all() else seen, "svd": "randomized_svd", "random_state": 0}
    return quietly(decomposition, np.where(seen, Y, np.nanmean(Y)), rank, **options)


def tucker_error(case, ranks):
    return case.error(tl.tucker_to_tensor(_fitted(tucker, case.clean, list(ranks), n_iter_max=40)))


def parafac_error(case, rank):
    start = "svd" if rank <= case.Y.size / max(case.Y.shape) else "random"  # The first fails on a narrow unfolding.
    try:
        return case.error(tl.cp_to_tensor(_fitted(parafac, case.clean, rank, init=start, n_iter_max=100, tol=1e-6)))
    except np.linalg.LinAlgError:
        return np.inf


def _climbed(error):
    """The best rank of the ladder, which is left after two that are no better."""
    best = 0
    for step in range(1, len(LADDER)):
        if error(LADDER[step]) < error(LADDER[best]):
            best = step
        elif step - best == 2:
            break
    return LADDER[best]


def least_error(case):
    """Tucker's ranks are raised together, and then moved one mode at a time for as long as that helps."""
    shape, at_ranks, at_rank = (
        case.Y.shape,
        cache(lambda r: tucker_error(case, r)),
        cache(lambda r: parafac_error(case, r)),
    )

    def possible(ranks):
        ranks = np.clip(ranks, 1, shape)
        return tuple(np.minimum(ranks, ranks.prod() // ranks).tolist())

    ranks = possible([_climbed(lambda rank: at_ranks(possible([rank] * len(shape))))] * len(shape))
    for mode in range(len(shape)):
        for sign in (-1, 1):
            step = sign * np.eye(len(shape), dtype=int)[mode] * max(ranks[mode] // 3, 1)
            while at_ranks(moved := possible(ranks + step)) < at_ranks(ranks):
                ranks = moved
    return min(at_ranks(ranks), at_rank(_climbed(at_rank)))
