"""Theorems 2.1, 2.2 and 7.1, and equation (5)."""

import math
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from spikecore import bounds
from spikecore.noise import Pareto
from spikecore.reproduce.certificate import growth_exponent, pareto_bound
from spikecore.reproduce.claims.table import CONTRADICTED, CORRECTED, SUPPORTED, Evidence, claim, span, within
from spikecore.reproduce.laws import tail_index
from spikecore.reproduce.summaries import slope, where

DISPUTED = [(5, 3), (6, 4), (9, 6)]


@claim(
    "sign_inequality",
    source="Theorem 2.1, upper bound",
    statement="With α ≥ 4 moments the norm is at most of order √(d log d) + d^((p−1)/α + 1/4) (log d)^(3/2).",
    rule=(
        "The evaluated proof's exponent is at most 0.005 above that, and its key inequality holds on every dense "
        "tensor drawn."
    ),
    control="The same inequality on tensors whose signs are all made positive.",
    shows=SUPPORTED,
)
def theorem_2_1_upper(rows: pd.DataFrame) -> Evidence:
    ratios = (rows["lower"] / rows["bound"]).groupby(rows["signs"]).max()
    cases = [*DISPUTED, (4.5, 3), (10, 3), (14, 4)]
    excess = max(growth_exponent(alpha, p) - bounds.printed_exponent(alpha, p) for alpha, p in cases)
    statistic = (
        f"found norm / inequality at most {ratios['random']:.2f} (control {ratios['positive']:.1f}); "
        f"proved less printed exponent at most {excess:.3f}"
    )
    return Evidence(statistic, ratios["random"] <= 1 and excess < 0.005, ratios["positive"] <= 1)


@claim(
    notebook="02_spectral_norm",
    source="Theorem 2.1, lower bound",
    statement="Without an α-th moment the norm is at least of order d^((p−1)/α + 1/4), so √d needs 4(p−1) moments.",
    rule=(
        "Evaluated proof, not a simulation: at (α, p) = (5, 3), (6, 4), (9, 6) a proved upper bound, over the printed "
        "lower bound, falls and is below 0.05 at d = 1e48."
    ),
    control="The same test of d^(p/α − 0.05), which the largest entry alone exceeds.",
    shows=CONTRADICTED,
)
def theorem_2_1_lower() -> Evidence:
    def refutes(alpha: float, p: int, power: float) -> tuple[float, bool]:
        early, late = (pareto_bound(d, alpha, p) / d**power for d in (1e24, 1e48))
        return late, late < min(early, 0.05)

    printed = [refutes(alpha, p, bounds.printed_exponent(alpha, p)) for alpha, p in DISPUTED]
    control = [refutes(alpha, p, p / alpha - 0.05) for alpha, p in DISPUTED]
    statistic = "ratios " + ", ".join(f"{ratio:.1e}" for ratio, _ in printed)
    return Evidence(statistic, all(met for _, met in printed), any(met for _, met in control))


@claim(
    "fibre_excess",
    source="Theorem 2.1, proof of the lower bound",
    statement=(
        "The largest fibre's excess sum of squares grows like d^(2(p−1)/α + 1/2), faster than the largest entry "
        "squared."
    ),
    rule=(
        "For Pareto(5) the median of excess / (largest entry)² has a slope in d within 0.05 of 0, where the proof "
        "needs 0.1."
    ),
    control="The excess multiplied by the d^0.1 that the proof needs.",
    shows=CONTRADICTED,
)
def theorem_2_1_fibres(rows: pd.DataFrame) -> Evidence:
    ratios = (rows["excess"] / rows["largest"] ** 2).groupby(rows["d"]).median()
    flat, inflated = slope(ratios), slope(ratios * ratios.index**0.1)
    return Evidence(f"median ratio {span(ratios)}, slope {flat:.3f}", abs(flat) < 0.05, not abs(inflated) >= 0.05)


@claim(
    ("norm_growth", {"law": "Gaussian", "order": 3}),
    source="Gaussian baseline",
    statement="For Gaussian noise of order 3 the norm is of order √d; its limit is 2.87 √d.",
    rule="At the largest d the median lower bound lies between 2.7 √d and 2.87 √d.",
    control="The largest fibre's norm in its place.",
    shows=SUPPORTED,
)
def gaussian_constant(rows: pd.DataFrame) -> Evidence:
    d = rows["d"].max()
    lower, fibre = where(rows, d=d)[["lower", "fibre"]].median() / math.sqrt(d)
    return Evidence(f"{lower:.2f} √d at d = {d}", within(lower, 2.7, 2.87), within(fibre, 2.7, 2.87))


def largest_entry_cdf(level: np.ndarray, alpha: float, entries: int) -> np.ndarray:
    return (1 - np.minimum(Pareto(alpha).floor / level, 1) ** alpha) ** entries


@claim(
    "frechet_limit",
    source="Theorem 2.2",
    statement=(
        "For 2 < α < 4 the norm lies between d^(p/α) and d^((p−1)/α + 1/2) (log d)^(3/2). The lower exponent is the "
        "true one."
    ),
    rule=(
        "At the largest d the lower bound follows the exact law of the largest entry (Kolmogorov–Smirnov, level "
        "0.0001), and for α = 2.2 the median of upper / lower is below 1.25."
    ),
    control="The same test after rescaling to the upper exponent, for α = 2.5.",
    shows=SUPPORTED,
)
def theorem_2_2(rows: pd.DataFrame) -> Evidence:
    d = int(rows["d"].max())

    def p_value(law: str, rescale: bool) -> float:
        alpha = tail_index(law)
        values = where(rows, d=d, law=law)["lower"] / d ** ((0.5 - 1 / alpha) * rescale)
        return float(stats.kstest(values, partial(largest_entry_cdf, alpha=alpha, entries=d**3)).pvalue)

    heavy = where(rows, d=d, law="Pareto(2.2)")
    tightness = (heavy["upper"] / heavy["lower"]).median()
    p_values = [p_value(law, False) for law in ("Pareto(2.2)", "Pareto(2.5)")]
    statistic = f"p-values {span(p_values)}; upper / lower {tightness:.2f}"
    return Evidence(statistic, min(p_values) > 1e-4 and tightness < 1.25, p_value("Pareto(2.5)", True) > 1e-4)


@claim(
    notebook="03_tensor_svd",
    source="Equation (5)",
    statement=(
        "λ_crit is the critical weight of tensor SVD. It is sufficient; the critical order is max(√d, d^(p/α)), with "
        "no jump at α = 4."
    ),
    rule=(
        "Evaluated proof: for α from 3 to 10 its exponent is within 0.03 of the sharp one, which never exceeds the "
        "printed one."
    ),
    control="The printed exponent in place of the sharp one.",
    shows=CORRECTED,
)
def equation_5() -> Evidence:
    alphas = np.array([3, 3.9, 4.1, 5, 7, 10])
    proved = np.array([growth_exponent(alpha, 3) for alpha in alphas])
    sharp, printed = bounds.sharp_exponent(alphas, 3), bounds.printed_exponent(alphas, 3)
    off_sharp, off_printed = np.abs(proved - sharp).max(), np.abs(proved - printed).max()
    statistic = f"largest gap {off_sharp:.3f} from the sharp exponent, {off_printed:.3f} from the printed one"
    return Evidence(statistic, off_sharp < 0.03 and np.all(sharp <= printed), off_printed < 0.03)


def rademacher_ratio(d: float, p: int = 3) -> float:
    """A lower bound on Theorem 7.1's left side over its right, for random signs and q = d**p."""
    return d ** (p / 2) / 2 / (2 * math.sqrt(d * math.log(d)))


@claim(
    "moment_bound",
    source="Theorem 7.1",
    statement=(
        "The q-th moment of the norm is at most C_p times a bulk term plus a fibre term. The constant must depend on "
        "q as well."
    ),
    rule=(
        "For matrices, the median of norm / right side grows by less than 15% over the sizes, for each law and "
        "variance profile. For random signs at q = d^p the ratio is unbounded."
    ),
    control="The right side without its fibre term.",
    shows=CORRECTED,
)
def theorem_7_1(rows: pd.DataFrame) -> Evidence:
    def growth(right: pd.Series) -> pd.Series:
        ratios = rows.assign(ratio=rows["norm"] / right).pivot_table("ratio", "d", ["law", "variances"], "median")
        return ratios.iloc[-1] / ratios.iloc[0]

    full, bulk = growth(rows["bulk_term"] + rows["fibre_term"]), growth(rows["bulk_term"])
    signs = rademacher_ratio(1e4) / rademacher_ratio(1e2)
    statistic = (
        f"growth {span(full)} (control up to {bulk.max():.2f}); at q = d^p, {signs:.0f}-fold from d = 100 to 10,000"
    )
    return Evidence(statistic, full.max() < 1.15 and signs > 1.15, bulk.max() < 1.15)
