"""TensorLy's and pyttb's estimators, called as a careful user would call them."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import spikecore as sc
from spikecore.core.options import Array
from spikecore.reproduce.draws import quietly


def tensorly_cp(Y: Array, rank: int, *, ridge: float = 0.0, seed: int | None = None) -> tuple[Array, list[Array]]:
    """Alternating least squares from HOSVD or, given a `seed`, from random factors; as (weights, factors)."""
    from tensorly.decomposition import parafac

    start = {"init": "svd", "svd": "randomized_svd", "random_state": 0}
    if seed is not None:
        start = {"init": "random", "random_state": seed % 2**32}
    return tuple(quietly(parafac, Y, rank, l2_reg=ridge, tol=1e-6, **start))


def tensorly_least_squares(X: Array) -> list[Array]:
    """Rank-one `parafac`, from the HOSVD start that is its default."""
    from tensorly.decomposition import parafac

    return [matrix[:, 0] for matrix in quietly(parafac, X, 1, init=sc.hosvd(X).to_cp(), n_iter_max=30).factors]


def pyttb_huber(X: Array, noise: Array, *, spectral_start: bool = True) -> list[Array]:
    """`gcp_opt` with Huber's loss at 1.345 robust standard deviations of the true `noise`.

    That is the threshold that refitting it to the residuals would settle on, at no cost to pyttb.
    Its own start is random and often fails, so by default it gets HOSVD of the clipped entries.
    """
    start = None
    if spectral_start:
        middle, level = np.mean(_quartiles(_thinned(X))), huber_threshold(_thinned(X))
        start = sc.hosvd((X - middle).clip(-level, level)).to_cp()
    model = huber_gcp(X, 1, huber_threshold(_thinned(noise)), start, maxiter=60)()
    return [matrix[:, 0] for matrix in model.factor_matrices]


def _thinned(values: Array) -> Array:
    return values.ravel()[:: values.size // 10**5 + 1]


def _quartiles(values: Array) -> Array:
    return np.nanquantile(values, [0.25, 0.75])


def huber_threshold(values: Array) -> float:
    """1.345 standard deviations, as the interquartile range gives them."""
    return 1.345 * float(np.ptp(_quartiles(values))) / 1.349


def huber_gcp(X: Array, rank: int, threshold: float, start: Any, **solver: Any) -> Callable[[], Any]:
    """A call of `gcp_opt` that is ready to run, from (weights, matrices) or else at random. NaN is missing."""
    import pyttb
    from pyttb.gcp.handles import huber, huber_grad
    from pyttb.gcp.optimizers import LBFGSB

    loss = (partial(huber, threshold=threshold), partial(huber_grad, threshold=threshold), -np.inf)
    tensor, mask = pyttb.tensor(np.nan_to_num(X)), pyttb.tensor(1.0 - np.isnan(X)) if np.isnan(X).any() else None

    def run() -> Any:
        init = "random" if start is None else pyttb.ktensor(start[1], start[0])
        before = logging.root.manager.disable
        logging.disable(logging.WARNING)  # pyttb logs a copy that it makes at every step.
        try:
            return quietly(pyttb.gcp_opt, tensor, rank, loss, LBFGSB(**solver), init=init, mask=mask, printitn=0)[0]
        finally:
            logging.disable(before)

    return run


def _masked_parafac(X: Array, rank: int, init: Any) -> Any:
    from tensorly.decomposition import parafac

    mask = ~np.isnan(X) if np.isnan(X).any() else None
    options = {"svd": "randomized_svd", "random_state": 0, "tol": 1e-7, "n_iter_max": 200}
    return quietly(parafac, np.nan_to_num(X), rank, init=init, mask=mask, **options)


def _clipped_start(X: Array, rank: int) -> Any:
    level = 3 * huber_threshold(X)
    return _masked_parafac(X.clip(-level, level), rank, "svd")


def tensorly_masked_cp(X: Array, true_rank: int) -> list[Array]:
    """`parafac` on the entries that are not NaN, from its own fit to the clipped entries."""
    return list(_masked_parafac(X, true_rank, _clipped_start(X, true_rank)).factors)


def pyttb_huber_cp(X: Array, true_rank: int, noise: Array) -> list[Array]:
    """`gcp_opt` as in `pyttb_huber`, at any rank and with gaps, from `parafac` on the clipped entries."""
    model = huber_gcp(X, true_rank, huber_threshold(noise), _clipped_start(X, true_rank), maxiter=200)()
    return list(model.factor_matrices)
