"""What section 5 says about Figures 4-7. The rules hold from 20 replicates up."""

import pandas as pd

from spikecore.reproduce.claims.table import CORRECTED, SUPPORTED, Evidence, claim, span, within
from spikecore.reproduce.summaries import where


def _medians(rows: pd.DataFrame, estimator: str, by: str | list[str], **values: object) -> pd.Series:
    return where(rows, estimator=estimator, **values).groupby(by)["overlap"].median()


def _spread(rows: pd.DataFrame, estimator: str, xi: float) -> float:
    """The standard deviation of the overlap, over all sizes."""
    return float(where(rows, estimator=estimator, xi=xi)["overlap"].std())


@claim(
    "figure4",
    source="Figure 4, robust",
    statement=(
        "The robust estimate is strongly correlated with the truth whatever ν, though the guess of 3000 is far too "
        "large."
    ),
    rule="The median overlap is above 0.95 at every ν.",
    control="HOSVD.",
    shows=SUPPORTED,
)
def figure_4_robust(rows: pd.DataFrame) -> Evidence:
    robust, plain = _medians(rows, "robust_tensor_svd", "nu"), _medians(rows, "hosvd", "nu")
    return Evidence(f"median overlap {span(robust, 3)}", robust.min() > 0.95, plain.min() > 0.95)


@claim(
    "figure4",
    source="Figure 4, HOSVD",
    statement="HOSVD is almost orthogonal to the signal at small ν, and improves as ν nears 4.",
    rule="The median overlap is below 0.2 at ν = 2.1 and above 0.9 at ν = 4.",
    control="The robust estimator.",
    shows=SUPPORTED,
)
def figure_4_hosvd(rows: pd.DataFrame) -> Evidence:
    plain, robust = _medians(rows, "hosvd", "nu"), _medians(rows, "robust_tensor_svd", "nu")
    statistic = f"median overlap {plain[2.1]:.2f} at ν = 2.1 and {plain[4]:.2f} at ν = 4"
    return Evidence(statistic, *(curve[2.1] < 0.2 and curve[4] > 0.9 for curve in (plain, robust)))


@claim(
    "figure5",
    source="Figure 5, threshold",
    statement="Below ξ = 3/4 neither method succeeds; from 3/4 on the robust one does, and improves with ξ.",
    rule=(
        "At the largest d both medians are below 0.2 at ξ = 0.6. At every d the robust median is above 0.9 from ξ = "
        "0.75, and rises."
    ),
    control="HOSVD in the robust method's place.",
    shows=SUPPORTED,
)
def figure_5_threshold(rows: pd.DataFrame) -> Evidence:
    below = where(rows, xi=0.6, d=rows["d"].max()).groupby("estimator")["overlap"].median()
    robust, plain = (_medians(rows, name, ["xi", "d"]).unstack().loc[0.75:] for name in ("robust_tensor_svd", "hosvd"))
    met = [below.max() < 0.2 and within(t, 0.9, 1.001) and (t.iloc[-1] > t.iloc[0]).all() for t in (robust, plain)]
    return Evidence(f"median overlap {span(below)} at ξ = 0.6; robust {span(robust, 3)} from 0.75", *met)


@claim(
    "figure5",
    source="Figure 5, HOSVD",
    statement="HOSVD is poor up to ξ = 1.05, where its variance is very large, and better at 1.2.",
    rule=(
        "Over all d: the median overlap is below 0.3 at ξ = 0.9, the standard deviation above 0.3 at 1.05, and the "
        "mean above 0.85 at 1.2."
    ),
    control="The robust estimator.",
    shows=SUPPORTED,
)
def figure_5_hosvd(rows: pd.DataFrame) -> Evidence:
    def profile(name: str) -> tuple[float, float, float]:
        mean = where(rows, estimator=name, xi=1.2)["overlap"].mean()
        return _medians(rows, name, "xi")[0.9], _spread(rows, name, 1.05), mean

    plain, robust = profile("hosvd"), profile("robust_tensor_svd")
    statistic = "median {:.2f}, standard deviation {:.2f}, mean {:.2f}".format(*plain)
    return Evidence(statistic, *(low < 0.3 and spread > 0.3 and high > 0.85 for low, spread, high in (plain, robust)))


@claim(
    "figure6",
    source="Figure 6",
    statement=(
        "The robust method beats HOSVD on the mixture, even for much lighter tails. With 6 groups that holds up to ν "
        "= 1; by ν = 10 HOSVD is slightly ahead. The paper's range of ν is not known to us."
    ),
    rule="The median paired gain is above 0.1 for ν ≤ 1, and negative at ν = 10.",
    control="The two methods exchanged.",
    shows=CORRECTED,
)
def figure_6(rows: pd.DataFrame) -> Evidence:
    paired = rows.pivot_table("overlap", ["nu", "d", "replicate"], "estimator")
    gain = (paired["robust_hosvd"] - paired["hosvd"]).groupby("nu").median()
    statistic = f"gain {span(gain.loc[:1])} for ν ≤ 1, {gain[10]:.3f} at ν = 10"
    return Evidence(statistic, *(g.loc[:1].min() > 0.1 and g[10] < 0 for g in (gain, -gain)))


@claim(
    "ablation_mixture",
    source="Section 5, entrywise truncation",
    statement=(
        "The mixture law can defeat entrywise truncation, but not truncation of the spectrum. That needs a clipping "
        "level above the law's large atom; a lower level does better than the spectrum."
    ),
    rule=(
        "At λ = 0.75 d^(3/4), clipping at d^(3/4) has a median overlap at least 0.3 below robust HOSVD's, and "
        "clipping at 5 one above it."
    ),
    control="Clipping at 2 medians in place of d^(3/4).",
    shows=CORRECTED,
)
def entrywise_truncation(rows: pd.DataFrame) -> Evidence:
    medians = where(rows, amplitude=0.75).groupby("estimator")["overlap"].median()
    spectral, high, low = medians[["catoni_6", "clip_high", "clip_5"]]
    statistic = f"median overlap {spectral:.2f} (spectrum), {high:.2f} (clipped high), {low:.2f} (clipped at 5)"
    return Evidence(statistic, *(clip < spectral - 0.3 and low > spectral for clip in (high, medians["clip_median"])))


@claim(
    "figure7",
    source="Figure 7, robust",
    statement="The robust method succeeds whenever ξ ≥ 0.75.",
    rule="The median overlap is above 0.9 at every d from ξ = 0.75.",
    control="HOSVD.",
    shows=SUPPORTED,
)
def figure_7_robust(rows: pd.DataFrame) -> Evidence:
    robust, plain = (_medians(rows, name, ["xi", "d"]).loc[0.75:] for name in ("robust_hosvd", "hosvd"))
    return Evidence(f"median overlap {span(robust)}", robust.min() > 0.9, plain.min() > 0.9)


@claim(
    "figure7",
    source="Figure 7, HOSVD",
    statement="HOSVD is almost orthogonal up to ξ = 0.8, highly variable at 0.85, and informative only at 0.9.",
    rule=(
        "Over all d: the median overlap is below 0.2 up to ξ = 0.8, the standard deviation above 0.15 at 0.85, and "
        "the median above 0.8 at 0.9."
    ),
    control="The robust estimator.",
    shows=SUPPORTED,
)
def figure_7_hosvd(rows: pd.DataFrame) -> Evidence:
    def profile(name: str) -> tuple[float, float, float]:
        medians = _medians(rows, name, "xi")
        return medians.loc[:0.8].max(), _spread(rows, name, 0.85), medians[0.9]

    plain, robust = profile("hosvd"), profile("robust_hosvd")
    statistic = "median at most {:.2f}, standard deviation {:.2f}, median {:.2f}".format(*plain)
    return Evidence(statistic, *(low < 0.2 and spread > 0.15 and high > 0.8 for low, spread, high in (plain, robust)))
