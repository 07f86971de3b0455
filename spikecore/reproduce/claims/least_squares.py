"""Equation (4), Theorems 2.3, 2.4 and 3.3, and Propositions 3.1 and 3.2."""

import numpy as np
import pandas as pd

from spikecore import bounds
from spikecore.reproduce.certificate import pareto_bound
from spikecore.reproduce.claims.table import CONTRADICTED, CORRECTED, SUPPORTED, Evidence, claim, span, within
from spikecore.reproduce.summaries import slope, where

_LIGHT = ["Pareto(5)", "Pareto(8)"]


def _median_errors(rows: pd.DataFrame, **values: object) -> pd.Series:
    return where(rows, **values).groupby(["law", "d"])["error"].median()


@claim(
    "perturbation",
    source="Equation (4)",
    statement="The sine of tensor SVD is at most a constant times ‖E‖ / λ.",
    rule="No draw, random or adversarial, has a sine above 2 ‖E‖ / λ.",
    control="The constant 0.5.",
    shows=SUPPORTED,
)
def equation_4(rows: pd.DataFrame) -> Evidence:
    worst = (rows["sine"] * rows["strength"]).max()
    return Evidence(f"largest sine × λ / ‖E‖ is {worst:.2f}", worst <= 2, worst <= 0.5)


@claim(
    "rates",
    notebook="03_tensor_svd",
    source="Theorem 2.3",
    statement="Above the critical weight, tensor SVD has a sine of order √d / λ.",
    rule=(
        "At λ = 10 d^(3/4), for α = 5 and 8, the median of λ sin / √(d−1) is in [0.9, 1.1]. A local search stands in "
        "for the global maximiser."
    ),
    control="HOSVD at λ = 1.5 d^(3/4).",
    shows=SUPPORTED,
)
def theorem_2_3(rows: pd.DataFrame) -> Evidence:
    errors = _median_errors(rows, law=_LIGHT, estimator="tensor_svd", amplitude=10)
    control = _median_errors(rows, law=_LIGHT, estimator="hosvd", amplitude=1.5)
    return Evidence(f"{span(errors)} (control {span(control)})", within(errors, 0.9, 1.1), within(control, 0.9, 1.1))


@claim(
    notebook="03_tensor_svd",
    source="Theorem 2.4, first part",
    statement="For 4 < α < 4(p−1), tensor SVD is inconsistent below λ = d^((p−1)/α + 1/4).",
    rule=(
        "Evaluated proof: for Pareto(5), p = 3 and λ = d^0.63, which is below that level, equation (4) bounds the "
        "sine by a number that falls and is below 0.05 at d = 1e90."
    ),
    control="λ = d^0.55, below the largest entry.",
    shows=CONTRADICTED,
)
def theorem_2_4_light() -> Evidence:
    def sines(power: float) -> list[float]:
        return [bounds.perturbation(pareto_bound(d, 5, 3), d**power) for d in (1e48, 1e90)]

    (early, late), (control_early, control_late) = sines(0.63), sines(0.55)
    statistic = f"sine at most {early:.2f} at d = 1e48 and {late:.3f} at 1e90"
    return Evidence(statistic, late < min(early, 0.05), control_late < min(control_early, 0.05))


@claim(
    "svd_threshold",
    source="Theorem 2.4, second part",
    statement=(
        "For 2 < α < 4, tensor SVD fails at λ = C d^(p/α) for any C. It fails only for λ of smaller order: at λ = c "
        "x_m d^(p/α) it succeeds with probability exp(−c^(−α))."
    ),
    rule="The success rate is within 0.1 of exp(−c^(−α)) at every c.",
    control="The printed prediction, 0.",
    shows=CORRECTED,
)
def theorem_2_4_heavy(rows: pd.DataFrame) -> Evidence:
    success = (rows["overlap"] > 0.5).groupby(rows["multiple"]).mean()
    gap = np.abs(success - np.exp(-(success.index ** -rows["nu"].iloc[0]))).max()
    return Evidence(
        f"success rates {span(success)}, at most {gap:.3f} from the formula", gap < 0.1, success.max() < 0.1
    )


@claim(
    "gram_noise",
    "rates",
    source="Proposition 3.1",
    statement="With four moments, HOSVD has a sine of order (d^(p/2) + λ √d) / λ².",
    rule=(
        "For α > 4 the median of ‖EE′ − d² I‖ / (2 d^(3/2)) is in [0.9, 1.15], and the median sine is between 0.5 and "
        "1 times that rate."
    ),
    control="α = 2.5.",
    shows=SUPPORTED,
)
def proposition_3_1(grams: pd.DataFrame, rates: pd.DataFrame) -> Evidence:
    ratios = grams.pivot_table("ratio", "d", "law", "median")
    light, heavy = ratios.drop(columns="Pareto(2.5)"), ratios["Pareto(2.5)"]
    rows = where(rates, estimator="hosvd", law=["Gaussian", *_LIGHT])
    weights = rows["amplitude"] * rows["d"] ** 0.75
    sines = rows["error"] * np.sqrt(rows["d"] - 1) / weights / bounds.hosvd_rate(rows["d"], weights, 3)
    sines = sines.groupby([rows["law"], rows["d"], rows["amplitude"]]).median()
    statistic = f"Gram ratio {span(light)} (control {span(heavy, 1)}); sine / rate {span(sines)}"
    return Evidence(statistic, within(light, 0.9, 1.15) and within(sines, 0.5, 1), within(heavy, 0.9, 1.15))


@claim(
    "quadratic_step",
    "random_start",
    source="Proposition 3.2",
    statement="A power step takes a sine ρ < 1 to at most C ρ² ‖E‖ / λ + O(√d / λ). It needs ρ bounded away from 1.",
    rule=(
        "For ρ ≤ 0.5 the median extra error from an outlier m, over ρ² m / λ, is in [0.7, 1.6]. From a random start, "
        "sine / bound grows at least like √d."
    ),
    control="ρ in place of ρ².",
    shows=CORRECTED,
)
def proposition_3_2(steps: pd.DataFrame, starts: pd.DataFrame) -> Evidence:
    scaled = (steps["error"] * steps["weight"] / steps["outlier"]).groupby(steps["rho"]).median()
    quadratic, linear = scaled / scaled.index**2, scaled / scaled.index
    growth = slope((starts["sine"] / starts["bound"]).groupby(starts["d"]).median())
    statistic = f"{span(quadratic)} (control {span(linear)}); from a random start, growth like d^{growth:.2f}"
    return Evidence(statistic, within(quadratic, 0.7, 1.6) and growth > 0.5, within(linear, 0.7, 1.6))


@claim(
    "rates",
    source="Theorem 3.3",
    statement="For α > 4 and λ > C d^(p/4), power iteration from HOSVD has a sine of order √d / λ.",
    rule="At λ = 2 d^(3/4), for α = 5 and 8, the median of λ sin / √(d−1) is in [0.85, 1.2].",
    control="No iterations; and α = 2.1.",
    shows=SUPPORTED,
)
def theorem_3_3(rows: pd.DataFrame) -> Evidence:
    errors = _median_errors(rows, law=_LIGHT, estimator="power_iteration", amplitude=2)
    start = _median_errors(rows, law=_LIGHT, estimator="hosvd", amplitude=2)
    heavy = _median_errors(rows, law="Pareto(2.1)", estimator="power_iteration", amplitude=2)
    statistic = f"{span(errors)} (controls {span(start)} and {span(heavy)})"
    return Evidence(statistic, within(errors, 0.85, 1.2), within(start, 0.85, 1.2) or within(heavy, 0.85, 1.2))
