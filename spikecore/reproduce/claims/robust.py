"""Section 4: Theorem 4.1, Lemma 1, Lepski's rule, Proposition 4.2 and Theorem 4.3."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from spikecore import bounds
from spikecore.reproduce import exact
from spikecore.reproduce.claims.table import CORRECTED, SUPPORTED, Evidence, claim, span, within
from spikecore.reproduce.summaries import slope, where

_NOTEBOOK = "05_robust_estimator"


@claim(
    "catoni_bound",
    source="Theorem 4.1",
    statement=(
        "Catoni's mean is close to V, so its top eigenvector is close to u. It estimates V / n, and the printed bound "
        "exceeds 1 at the paper's settings; we test the matrix inequality beneath it."
    ),
    rule="The inequality at confidence 1 − 1/d holds in at least 90% of draws, with and without a planted outlier.",
    control="The plain mean.",
    shows=CORRECTED,
)
def theorem_4_1(rows: pd.DataFrame) -> Evidence:
    holds = (rows["ratio"] <= 1).groupby([rows["estimator"], rows["outlier"]]).mean()
    worst = rows.groupby("estimator")["ratio"].max()
    printed = bounds.robust_hosvd_rate(400, 3 * 400**0.75, 3, np.inf, 0)
    statistic = (
        f"deviation / bound at most {worst['catoni']:.2f} (control {worst['mean']:.0f}); "
        f"the printed bound on the sine is at least {printed:.3f} in Figure 4"
    )
    return Evidence(statistic, holds["catoni"].min() >= 0.9, holds["mean"].min() >= 0.9)


@claim(
    notebook=_NOTEBOOK,
    source="Lemma 1",
    statement="A group's sum has mean G V, and a mean square that needs only two moments of the noise.",
    rule="The formulas match an enumeration of all 4,096 outcomes of a skewed two-point law to 1e-10.",
    control="d − 1 in place of d − 2.",
    shows=SUPPORTED,
)
def lemma_1() -> Evidence:
    setting = np.array([1, 2, -2, 4]) / 5, np.array([0.1, -0.3, 0.5]), 3.0
    truth = np.array(exact.lemma_1_moments(*setting))
    error, control = (np.abs(truth - exact.lemma_1_formulas(*setting, miscount)).max() for miscount in (0, 1))
    return Evidence(f"error below {max(error, 1e-10):.0e} (control {control:.1f})", error < 1e-10, control < 1e-10)


@claim(
    "lepski_level",
    source="Lepski's rule",
    statement="The rule adapts θ to an unknown weight. Its threshold must be a deviation, where a variance is printed.",
    rule=(
        "The median level chosen grows at least eightfold as the weight grows a hundredfold, and does not depend on "
        "the data's unit."
    ),
    control="The printed threshold.",
    shows=CORRECTED,
)
def lepski_rule(rows: pd.DataFrame) -> Evidence:
    def behaviour(estimator: str) -> tuple[float, bool]:
        levels = where(rows, estimator=estimator).pivot_table("level", "amplitude", "unit", "median")
        growth = levels[1.0].iloc[-1] / levels[1.0].iloc[0]
        return growth, growth >= 7.99 and np.allclose(levels[1.0], levels[0.001], rtol=1e-4)

    (growth, adapts), (printed_growth, printed_adapts) = behaviour("lepski_corrected"), behaviour("lepski_printed")
    return Evidence(f"growth {growth:.0f}-fold (control {printed_growth:.0f}-fold)", adapts, printed_adapts)


@claim(
    "independent_step",
    source="Proposition 4.2",
    statement=(
        "One step from an independent start has a sine of order √d / λ with only two moments. The printed max must be "
        "a min."
    ),
    rule=(
        "The update's squared noise is χ²(d−1) for Gaussian noise (Kolmogorov–Smirnov, level 0.0001), and for "
        "Pareto(2.1) passes 10 (d−1) in at most 10% of draws."
    ),
    control="A start that leans toward the largest entry.",
    shows=CORRECTED,
)
def proposition_4_2(rows: pd.DataFrame) -> Evidence:
    gaussian, heavy = where(rows, law="Gaussian", start="independent"), where(rows, law="Pareto(2.1)")
    p_value = stats.kstest(stats.chi2.cdf(gaussian["square"], gaussian["d"] - 1), "uniform").pvalue
    rates = (heavy["square"] > 10 * (heavy["d"] - 1)).groupby(heavy["start"]).mean()
    statistic = (
        f"p-value {p_value:.2f}; passed in {rates['independent']:.1%} of draws (control {rates['toward_peak']:.0%})"
    )
    return Evidence(statistic, p_value > 1e-4 and rates["independent"] <= 0.1, rates["toward_peak"] <= 0.1)


@claim(
    notebook=_NOTEBOOK,
    source="Section 4.2, the split",
    statement=(
        "A random half holds at least 1/4 of the squared factor, but for probability exp(−1 / (16 μ²)). The printed "
        "inequality is reversed."
    ),
    rule="The bound holds over all 2^20 splits of a flat and of a sloping unit vector.",
    control="The printed direction.",
    shows=CORRECTED,
)
def split_bound() -> Evidence:
    vectors = [u / np.linalg.norm(u) for u in (np.ones(20), np.linspace(1, 2, 20))]
    limits = np.array([math.exp(-1 / (16 * np.max(u**2))) for u in vectors])
    poor = np.array([np.mean(exact.split_masses(u) <= 0.25 + 1e-12) for u in vectors])
    statistic = f"probability {span(poor, 3)} against bounds of {span(limits)}"
    return Evidence(statistic, np.all(poor <= limits), np.all(1 - poor <= limits))


@claim(
    "joining",
    source="Theorem 4.3",
    statement=(
        "With two moments and λ > C d^(p/4) (log d)^(1/4), a fast estimator has a sine of order √d / λ. The paper "
        "leaves out how to join the halves; we supply that."
    ),
    rule=(
        "In t(3) noise the median of λ sin / √(d−1) in the worst mode stays below 3, with a slope in λ within 0.1 of 0."
    ),
    control="Normalising each half and concatenating.",
    shows=SUPPORTED,
)
def theorem_4_3(rows: pd.DataFrame) -> Evidence:
    errors = rows.pivot_table("error", "amplitude", "estimator", "median")
    ours, careless = errors["robust_tensor_svd"], errors["unit_halves"]
    statistic = f"{span(ours)}, slope {slope(ours):.3f} (control up to {careless.max():.0f})"
    return Evidence(statistic, *(within(curve, 0, 3) and abs(slope(curve)) < 0.1 for curve in (ours, careless)))
