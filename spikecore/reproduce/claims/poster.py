"""Zheng and Tomioka's poster."""

import math

import numpy as np
import pandas as pd

from spikecore import bounds
from spikecore.reproduce import exact
from spikecore.reproduce.claims.table import CORRECTED, SUPPORTED, Evidence, claim, span, within
from spikecore.reproduce.experiments.subspace import POSTER_SIGMAS
from spikecore.reproduce.summaries import slope, thresholds, where


@claim(
    "two_phases_wide",
    source="Poster, two phases",
    statement="1 − cos for an n × m unfolding falls like nm / β⁴ below β = √m, and like n / β² above.",
    rule="At 100 × 10⁸ the median sine is within 10% of the formula that joins the two, at every β.",
    control="Either phase's term alone.",
    shows=SUPPORTED,
)
def two_phases(rows: pd.DataFrame) -> Evidence:
    sines, n, m = rows.groupby("weight")["sine"].median(), rows["rows"].iloc[0], rows["columns"].iloc[0]
    beta = sines.index.to_numpy()
    ratios = sines / bounds.unfolding_sine(n, m, beta)
    alone = any(within(sines / term, 0.9, 1.1) for term in (math.sqrt(n * m) / beta**2, math.sqrt(n) / beta))
    return Evidence(f"sine / formula {span(ratios)}", within(ratios, 0.9, 1.1), alone)


def _unfolding_constants(rows: pd.DataFrame, estimator: str, order: int, power: float) -> pd.Series:
    found = thresholds(where(rows, estimator=estimator, order=order), "overlap", 0.5, order / 4).loc[10:]
    return found / found.index**power


@claim(
    "unfolding_threshold",
    source="Poster, the n^(K/4) conjecture",
    statement="Ordinary unfolding recovers the signal from β of order n^(K/4), at odd orders too.",
    rule="At orders 3, 4 and 5 and n ≥ 10, the median overlap reaches 0.5 between 0.75 and 1.25 times n^(K/4).",
    control="n^(⌈K/2⌉/2), the rate known before, at order 3.",
    shows=SUPPORTED,
)
def unfolding_conjecture(rows: pd.DataFrame) -> Evidence:
    constants = pd.concat([_unfolding_constants(rows, "hosvd", order, order / 4) for order in (3, 4, 5)])
    control = _unfolding_constants(rows, "hosvd", 3, 1)
    statistic = f"threshold / n^(K/4) is {span(constants)} (control {span(control)})"
    return Evidence(statistic, within(constants, 0.75, 1.25), within(control, 0.75, 1.25))


@claim(
    "unfolding_threshold",
    "nuclear_threshold",
    source="Poster, table of earlier rates",
    statement=(
        "β of order n^(⌈K/2⌉/2) suffices for square and recursive unfolding, and n^((K−1)/2) for the two nuclear norms."
    ),
    rule=(
        "No measured exponent (order 3; also order 4 for the unfoldings) is more than 0.2 above the table's. Lower "
        "ones do not contradict a sufficient rate."
    ),
    control="The ideal exponent, 1/2.",
    shows=SUPPORTED,
)
def earlier_rates(unfoldings: pd.DataFrame, norms: pd.DataFrame) -> Evidence:
    names = ("square_unfolding", "recursive_unfolding")
    slopes = [
        slope(thresholds(where(unfoldings, estimator=e, order=k), "overlap", 0.5, k / 4)) for e in names for k in (3, 4)
    ]
    slopes += [slope(thresholds(where(norms, estimator=name), "error", 0.8, 1)) for name in ("latent", "overlapped")]
    return Evidence(f"exponents {span(slopes)}, against 1", within(slopes, 0, 1.2), within(slopes, 0, 0.7))


@claim(
    notebook="09_subspace_norm",
    source="Poster, Kronecker lemma",
    statement=(
        "(i) The CP factors lie in the span of P. (ii) Q lies in the span of the other modes' Kronecker product. Part "
        "(i) needs the other factors' Khatri–Rao product to have full column rank."
    ),
    rule=(
        "Both residuals are below 1e-10 for a random 20 × 30 × 40 tensor of rank 2, and (i) fails for a ⊗ c ⊗ e + b ⊗ "
        "c ⊗ e."
    ),
    control="The Kronecker factors in reverse order.",
    shows=CORRECTED,
)
def kronecker_lemma() -> Evidence:
    factors = [np.random.default_rng(size).standard_normal((size, 2)) for size in (20, 30, 40)]
    residual, backward = max(exact.kronecker_residuals(factors)), exact.kronecker_residuals(factors, reverse=True)[1]
    counter = exact.kronecker_residuals([factors[0], factors[1][:, [0, 0]], factors[2][:, [0, 0]]])[0]
    statistic = f"residuals below {max(residual, 1e-10):.0e}; counterexample {counter:.2f}; control {backward:.2f}"
    return Evidence(statistic, residual < 1e-10 < counter, backward < 1e-10)


@claim(
    "dual_norm_scaling",
    source="Poster, dual norm",
    statement=(
        "The noise's dual norm is about √n + √T. That needs subspaces independent of the noise, and the algorithm's "
        "are not."
    ),
    rule=(
        "At the largest n the mean ratio to √n + √T is in [0.85, 1.1] for independent subspaces, and above 1.1 for "
        "those of the same data."
    ),
    control="Subspaces fitted to the noise by HOOI.",
    shows=CORRECTED,
)
def dual_norm(rows: pd.DataFrame) -> Evidence:
    rows = where(rows, d=rows["d"].max())
    ratios = (rows["dual_norm"] / (np.sqrt(rows["d"]) + rows["rank"])).groupby([rows["estimator"], rows["rank"]]).mean()
    free, same, fitted = ratios["independent"], ratios["same_data"], ratios["fitted"]
    statistic = f"{span(free)} (independent), {span(same)} (same data), {span(fitted)} (control)"
    return Evidence(statistic, within(free, 0.85, 1.1) and same.min() > 1.1, within(fitted, 0.85, 1.1))


@claim(
    "recovery_bound",
    source="Poster, recovery bound",
    statement=(
        "If the subspaces contain the signal, the error is of order (√n + √(H^(K−1))) √(Σ r_k). We take them "
        "independent of the noise."
    ),
    rule="The mean error over √n + H has a slope in n within 0.15 of 0, for H = 2 and 4.",
    control="H = n; and subspaces that miss the signal.",
    shows=SUPPORTED,
)
def recovery_bound(rows: pd.DataFrame) -> Evidence:
    scaled = rows.assign(scaled=rows["error"] / (np.sqrt(rows["d"]) + rows["rank"]))
    slopes = scaled.pivot_table("scaled", "d", ["estimator", "rank"]).apply(slope)
    ours, controls = slopes["containing"], slopes.drop("containing")
    return Evidence(
        f"slopes {span(ours)} (controls {span(controls)})", within(ours, -0.15, 0.15), not controls.min() > 0.15
    )


@claim(
    ("rank_tradeoff", {"sigma": 0.5}),
    source="Poster, the trade-off in H",
    statement="A larger H lowers the approximation error and raises the estimation error.",
    rule="At σ = 0.5 the mean error at the true rank, 2, is at least 15% below those at H = 1 and H = 8.",
    control="H = 8 in place of 2.",
    shows=SUPPORTED,
)
def rank_tradeoff(rows: pd.DataFrame) -> Evidence:
    errors = rows.groupby("rank")["error"].mean()
    statistic = "{:.2f}, {:.2f} and {:.2f} at H = 1, 2 and 8".format(*errors[[1, 2, 8]])
    return Evidence(statistic, errors[2] < 0.85 * errors[[1, 8]].min(), errors[8] < 0.85 * errors[[1, 2]].min())


@claim(
    ("poster_curves", {"sigma": POSTER_SIGMAS[4], "estimator": ["subspace", "cp", "latent", "overlapped"], "rank": 2}),
    source="Poster, experiments",
    statement="The subspace norm is far better than the latent and overlapped norms, and nearly as good as CP.",
    rule="At σ = 0.47 its mean error is below 0.6 times theirs, and below 1.25 times CP's.",
    control="The latent norm in its place.",
    shows=SUPPORTED,
)
def subspace_beats_nuclear_norms(rows: pd.DataFrame) -> Evidence:
    errors = rows.groupby("estimator")["error"].mean()
    limit = min(0.6 * errors[["latent", "overlapped"]].min(), 1.25 * errors["cp"])
    statistic = "{:.2f}, against {:.2f} (CP), {:.2f} (latent), {:.2f} (overlapped)"
    return Evidence(
        statistic.format(*errors[["subspace", "cp", "latent", "overlapped"]]),
        errors["subspace"] < limit,
        errors["latent"] < limit,
    )
