"""Simulations in which the least error is known: that of HOOI told the ranks, or the Cramér-Rao bound."""

import itertools

import numpy as np
import tensorly as tl

import spikecore as sc
from spikecore.reproduce import from_notebook
from spikecore.reproduce.laws import law_named
from tools.scoreboard.cases import Case

DRAWS = 5
TUCKER = [
    ((100, 150), (5, 5), 150), ((40, 50, 60), (3, 3, 3), 150), ((40, 50, 60), (2, 5, 8), 200),
    ((40, 50, 60), (10, 10, 10), 120), ((15, 16, 17, 18), (2, 3, 4, 2), 150),
]  # fmt: skip
LAWS = ("Gaussian", "StudentT(3)", "StudentT(2.1)", "Cauchy", "Gumbel", "LogNormal(1)")


def _bases(shape, ranks, rng):
    return [np.linalg.qr(rng.standard_normal(pair))[0] for pair in zip(shape, ranks, strict=True)]


def cases(seed):
    rng, cramer_rao = np.random.default_rng(seed), from_notebook("11_beyond_the_papers", "cramer_rao")
    for (shape, ranks, norm), draw in itertools.product(TUCKER, range(DRAWS)):
        core = rng.standard_normal(ranks)
        truth = tl.tucker_to_tensor((core * norm / np.linalg.norm(core), _bases(shape, ranks, rng)))
        Y = truth + rng.standard_normal(shape)
        yield Case(str(draw), f"ranks {ranks}", Y, truth, Y, ranks)
    for draw in range(4 * DRAWS):
        truth = tl.cp_to_tensor((np.array([20.0, 10.0]), _bases((20, 30, 40), (2, 2, 2), rng)))
        Y = truth + 0.7 * rng.standard_normal(truth.shape)
        yield Case(str(draw), "the poster's weak signal", Y, truth, Y, (2, 2, 2))
    shape = (50, 60, 70)
    for law, missing, draw in itertools.product(LAWS, (0, 0.3), range(DRAWS)):
        truth = tl.cp_to_tensor((np.array([120.0, 90.0, 60.0]), _bases(shape, (3, 3, 3), rng)))
        Y = truth + sc.simulate(shape, weight=0, noise=law_named(law, 50), rng=rng).tensor
        Y[rng.random(shape) < missing] = np.nan
        bound = cramer_rao(law) * np.sqrt((27 + 3 * (sum(shape) - 9)) / (1 - missing)) / np.linalg.norm(truth)
        yield Case(str(draw), f"{law}, {missing:.0%} missing", Y, truth, Y, (3, 3, 3), bound)
