"""The few kinds of panel that the notebooks are drawn with."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from spikecore.reproduce.style import LOOKS, PALETTE, Look

BOXES = "boxes: quartiles, whiskers: 5% and 95%"
BANDS = "medians, with quartiles shaded"
BARS = "means, with 95% intervals"


def panels(
    count: int = 1, *, across: int = 3, size: tuple[float, float] = (3.3, 2.9), **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, `across` to a row, each of `size` inches."""
    columns = min(count, across)
    rows = -(-count // columns)
    figsize = (max(size[0] * columns, 7.2), size[1] * rows + 1)
    figure, grid = plt.subplots(rows, columns, figsize=figsize, squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def finish(figure: Figure, title: str, note: str = "", rows: pd.DataFrame | None = None, *, across: int = 4) -> None:
    """Add the title, a line with the sizes, the replicate count and the kind of spread, and one legend."""
    if rows is not None:
        note = f"{rows['replicate'].nunique():,} replicates; {note}"
    figure.suptitle(f"{title}\n{note}" if note else title, fontsize=10.5)
    handles: dict[str, Any] = {}
    for ax in figure.axes:
        if ax.get_legend() is None:
            found, labels = ax.get_legend_handles_labels()
            handles |= dict(zip(labels, found, strict=True))
    if handles:
        figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=across)


def _series(rows: pd.DataFrame, by: str | None) -> list[tuple[Look, pd.DataFrame]]:
    if by is None:
        return [(Look("", PALETTE[0]), rows)]
    series = []
    for index, (name, group) in enumerate(rows.groupby(by, sort=False)):
        label = name if isinstance(name, str) else f"{by} = {name:g}"
        series.append((LOOKS.get(str(name), Look(label, PALETTE[index % 8], "osD^v<>x"[index % 8])), group))
    return series


def boxes(ax: Axes, rows: pd.DataFrame, x: str, y: str, by: str = "estimator") -> None:
    """One box for each value of `by` at each value of `x`, with the median marked so that thin boxes show."""
    series, levels = _series(rows, by), list(rows[x].unique())
    width = 0.8 / len(series)
    for index, (look, group) in enumerate(series):
        samples = [group.loc[group[x] == level, y] for level in levels]
        positions = np.arange(len(levels)) + width * (index + 0.5) - 0.4
        _draw_boxes(ax, samples, positions, 0.85 * width, look.colour, "vertical")
        ax.plot(
            positions,
            [s.median() for s in samples],
            look.marker,
            color=look.colour,
            ms=6,
            mec="white",
            mew=0.5,
            label=look.label,
        )
    ax.set_xticks(range(len(levels)), [level if isinstance(level, str) else f"{level:g}" for level in levels])
    ax.grid(axis="x", visible=False)


def ladder(ax: Axes, rows: pd.DataFrame, value: str) -> None:
    """One horizontal box for each estimator, from the top down."""
    series = _series(rows, "estimator")
    for index, (look, group) in enumerate(series):
        _draw_boxes(ax, [group[value]], [-index], 0.6, look.colour, "horizontal")
        ax.plot(group[value].median(), -index, look.marker, color=look.colour, ms=6, mec="white", mew=0.5)
    ax.set_yticks(-np.arange(len(series)), [look.label for look, _ in series])


def _draw_boxes(ax: Axes, samples: list[Any], positions: Any, width: float, colour: str, orientation: Any) -> None:
    line = {"color": colour}
    ax.boxplot(
        samples, positions=positions, widths=width, whis=(5, 95), showfliers=False, patch_artist=True,
        manage_ticks=False, orientation=orientation, boxprops={"facecolor": colour + "66", "edgecolor": colour},
        whiskerprops=line, capprops=line, medianprops=line,
    )  # fmt: skip


def bands(ax: Axes, rows: pd.DataFrame, x: str, y: str, by: str | None = "estimator", **line: Any) -> None:
    """The median of `y` against `x`, with the quartiles shaded."""
    for look, group in _series(rows, by):
        table = group.groupby(x)[y].quantile(np.array([0.25, 0.5, 0.75])).unstack()
        options: dict[str, Any] = {"color": look.colour, "marker": look.marker, "label": look.label} | line
        ax.plot(table.index, table[0.5], **options)
        ax.fill_between(table.index, table[0.25], table[0.75], color=options["color"], alpha=0.18, lw=0)


def bars(ax: Axes, rows: pd.DataFrame, x: str, y: str, by: str | None = "estimator", **line: Any) -> None:
    """The mean of `y` against `x`, with 95% intervals for the mean."""
    for look, group in _series(rows, by):
        values = group.groupby(x)[y]
        options: dict[str, Any] = {
            "color": look.colour,
            "marker": look.marker,
            "label": look.label,
            "elinewidth": 0.8,
        } | line
        ax.errorbar(values.mean().index, values.mean(), 1.96 * values.sem().fillna(0), **options)


def log_x(ax: Axes, ticks: Iterable[float]) -> None:
    """A logarithmic x axis, labelled at the values of the grid."""
    ax.set_xscale("log")
    values = sorted(set(ticks))
    ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.xaxis.set_minor_formatter(NullFormatter())


def sizes(rows: pd.DataFrame, column: str = "d") -> str:
    return ", ".join(f"{value:g}" for value in rows[column].unique())


def markdown(table: pd.DataFrame, digits: int = 2) -> str:
    """A table as Markdown, with estimators under their labels."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{round(value, digits) + 0.0:.{digits}f}"
        return heading(value)

    def heading(value: Any) -> str:
        if isinstance(value, tuple):
            return ", ".join(map(heading, value))
        return f"{value:g}" if isinstance(value, float) else LOOKS[value].label if value in LOOKS else str(value)

    corner = " / ".join(", ".join(str(name) for name in axis.names if name) for axis in table.axes).strip(" /")
    lines = [[corner, *map(heading, table.columns)], ["---"] * (table.shape[1] + 1)]
    lines += [[heading(name), *map(cell, row)] for name, row in zip(table.index, table.to_numpy(object), strict=True)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
