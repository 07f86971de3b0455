"""TensorLy's and pyttb's estimators, called as a careful user would call them."""

import logging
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
    import pyttb
    from pyttb.gcp.handles import huber, huber_grad
    from pyttb.gcp.optimizers import LBFGSB

    def middle_and_threshold(values: Array) -> tuple[float, float]:
        low, high = np.quantile(values.ravel()[:: values.size // 10**5 + 1], [0.25, 0.75])
        return (low + high) / 2, 1.345 * (high - low) / 1.349

    (middle, level), (_, threshold) = middle_and_threshold(X), middle_and_threshold(noise)
    start: Any = "random"
    if spectral_start:
        weights, matrices = sc.hosvd((X - middle).clip(-level, level)).to_cp()
        start = pyttb.ktensor(matrices, weights)
    loss = (partial(huber, threshold=threshold), partial(huber_grad, threshold=threshold), -np.inf)
    model = quietly(pyttb.gcp_opt, pyttb.tensor(X), 1, loss, LBFGSB(maxiter=60), init=start, printitn=0)[0]
    return [matrix[:, 0] for matrix in model.factor_matrices]


def _huber_threshold(values: Array) -> float:
    """1.345 standard deviations, as the interquartile range gives them."""
    return 1.345 * float(np.ptp(np.nanquantile(values, [0.25, 0.75]))) / 1.349


def _masked_parafac(X: Array, rank: int, init: Any) -> Any:
    from tensorly.decomposition import parafac

    mask = ~np.isnan(X) if np.isnan(X).any() else None
    options = {"svd": "randomized_svd", "random_state": 0, "tol": 1e-7, "n_iter_max": 200}
    return quietly(parafac, np.nan_to_num(X), rank, init=init, mask=mask, **options)


def _clipped_start(X: Array, rank: int) -> Any:
    level = 3 * _huber_threshold(X)
    return _masked_parafac(X.clip(-level, level), rank, "svd")


def tensorly_masked_cp(X: Array, true_rank: int) -> list[Array]:
    """`parafac` on the entries that are not NaN, from its own fit to the clipped entries."""
    return list(_masked_parafac(X, true_rank, _clipped_start(X, true_rank)).factors)


def pyttb_huber_cp(X: Array, true_rank: int, noise: Array) -> list[Array]:
    """`gcp_opt` as in `pyttb_huber`, at any rank and with gaps, from `parafac` on the clipped entries."""
    import pyttb
    from pyttb.gcp.handles import huber, huber_grad
    from pyttb.gcp.optimizers import LBFGSB

    threshold, (weights, matrices) = _huber_threshold(noise), _clipped_start(X, true_rank)
    loss = (partial(huber, threshold=threshold), partial(huber_grad, threshold=threshold), -np.inf)
    options = {"init": pyttb.ktensor(matrices, weights), "mask": pyttb.tensor(1.0 - np.isnan(X)), "printitn": 0}
    logging.disable(logging.WARNING)  # pyttb logs a copy that it makes at every step.
    try:
        model = quietly(pyttb.gcp_opt, pyttb.tensor(np.nan_to_num(X)), true_rank, loss, LBFGSB(maxiter=200), **options)[
            0
        ]
    finally:
        logging.disable(logging.NOTSET)
    return list(model.factor_matrices)
