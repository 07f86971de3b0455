"""The report's plots. Each is a panel of its own, so that a page can stack them on a phone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from spikecore.fitting.inference.halves import least_stability
from spikecore.report.dimensions import drawable
from spikecore.report.findings import FAR_SLICE, Findings


@dataclass(frozen=True)
class Plots:
    """Rows of panels, by their captions."""

    name: str
    title: str
    rows: Mapping[str, Sequence[Callable[[Axes], None]]]
    extra_height: float = 0.0

    @property
    def size(self) -> tuple[float, float]:
        """Of one panel, in inches."""
        return 3.3, 1.8 + self.extra_height


def rank_plots(found: Findings) -> Plots:
    def draw(column: str, label: str, level: float, meaning: str, ax: Axes) -> None:
        values = np.array([getattr(line, column) for line in found.model.rank_path])
        values[~((values > 0) & (values < np.inf))] = np.nan
        ax.axvline(found.model.rank, color="C2", lw=6, alpha=0.3, label="chosen")
        ax.axhline(level, color="0.5", ls="--", lw=1, label=meaning)
        ax.plot(values, "o-", color="C0")
        ax.set(xlabel="components", ylabel=label, xlim=(0.5, len(values) - 0.5))
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        if (highest := np.nanmax([1, *values])) > 30:
            ax.set_yscale("log")
        else:
            ax.set_ylim(0, 1.1 * highest)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, handlelength=1.2, fontsize="small")

    def misfit(ax: Axes) -> None:
        left = np.array([1 - line.explained for line in found.model.rank_path])
        ax.axvline(found.model.rank, color="C2", lw=6, alpha=0.3)
        ax.plot(100 * left.clip(0, 1), "o-", color="C0")
        ax.set(xlabel="components", ylabel="unexplained, %", xlim=(-0.5, len(left) - 0.5), ylim=(-5, 105))
        ax.locator_params(axis="x", integer=True)

    strength = partial(draw, "strength", "strength of the last", 1, "noise at most")
    stability = partial(draw, "stability", "least stability", least_stability(found.X.shape), "halves agree")
    return Plots("your_rank", "The evidence for each number of components", {"": [strength, stability, misfit]}, 0.3)


def factor_plots(found: Findings, count: int) -> Plots:
    def draw(component: int, mode: int, ax: Axes) -> None:
        empty, errors = found.empty[mode], found.model.stderr[mode][:, component]
        factor = np.where(empty, np.nan, found.model.factors[mode][:, component])
        known = np.isinf(errors[~empty]).mean() <= 0.5
        found.dims[mode].draw(ax, factor, "C0" if known else "0.5", 1.96 * errors if known else None)

    rows = {f"Component {k}": [partial(draw, k, mode) for mode in range(found.X.ndim)] for k in range(count)}
    return Plots("your_factors", "The factors, with 95% bands", rows, max(dim.tick_inches for dim in found.dims))


def outlier_plots(found: Findings) -> Plots:
    def distances(mode: int, ax: Axes) -> None:
        dim, values = found.dims[mode], found.distances[mode]
        dim.draw(ax, values, "C0")
        ax.axhline(FAR_SLICE, color="0.5", ls="--", lw=1)
        ax.set(ylim=(0, 1.25 * np.nanmax([FAR_SLICE, *values])), ylabel="distance")
        for index in found.far_slices[mode][:1]:
            side = "left" if dim.positions[index] < np.sort(dim.positions)[dim.size // 2] else "right"
            ax.annotate(drawable(dim.ticks[index]), (dim.positions[index], 1.05 * values[index]), ha=side, size="small")

    def counts(mode: int, ax: Axes) -> None:
        found.dims[mode].draw(ax, np.where(found.empty[mode], np.nan, found.by_slice(found.far, mode)), "C1")
        ax.locator_params(axis="y", integer=True)
        ax.set_ylabel("outlying entries")

    kinds = {"Distance": distances} | ({"Outlying entries": counts} if found.far.any() else {})
    rows = {name: [partial(draw, mode) for mode in range(found.X.ndim)] for name, draw in kinds.items()}
    return Plots("your_outliers", "Each slice's misfit", rows, max(dim.tick_inches for dim in found.dims))


def tail_plots(found: Findings) -> Plots:
    def draw(ax: Axes) -> None:
        sizes = np.sort(abs(found.residuals[abs(found.residuals) > 0]))[::-1]
        counts = np.unique(np.geomspace(1, max(0.9 * len(sizes), 1), 300).astype(int))
        levels, deviation = sizes[counts - 1], np.median(sizes) / special.ndtri(0.75)
        ax.loglog(levels, counts / len(sizes), color="C0", label="residuals")
        ax.loglog(levels, 2 * special.ndtr(-levels / deviation), "k--", lw=1, label="Gaussian")
        ax.set(xlabel="size of a residual", ylabel="share as large", ylim=(0.5 / len(sizes), 1.5))
        ax.minorticks_off()
        ax.legend(loc="lower left", fontsize="small")

    return Plots("your_tail", "The residuals' tail", {"": [draw]}, 0.3)
