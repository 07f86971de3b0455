"""The few kinds of panel that the notebooks are drawn with."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from spikecore.reproduce.style import LOOKS, PALETTE, Look, is_journal

BOXES = "boxes: quartiles, whiskers: 5% and 95%"
BANDS = "medians, with quartiles shaded"
BARS = "means, with 95% intervals"
_PAGE_WIDTH = 7.2
_ONE_COLUMN, _TWO_COLUMNS = 3.4, 7.0  # Of a journal, in inches.


def panels(
    count: int = 1, *, across: int = 3, size: tuple[float, float] = (3.3, 2.9), **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, `across` to a row, each of `size` inches."""
    columns = min(count, across)
    rows = -(-count // columns)
    scale = plt.rcParams["figure.figsize"][0] / _PAGE_WIDTH
    figsize = (scale * max(size[0] * columns, _PAGE_WIDTH), scale * (size[1] * rows + 1))
    if is_journal():
        width = _ONE_COLUMN if columns == 1 and size[0] <= _PAGE_WIDTH else _TWO_COLUMNS
        figsize = (width, min(max(size[1] * width / (size[0] * columns), 1.9), 2.3) * rows + 0.7)
    figure, grid = plt.subplots(rows, columns, figsize=figsize, squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def finish(figure: Figure, title: str, note: str = "", rows: pd.DataFrame | None = None, *, across: int = 4) -> None:
    """Add the title, a line with the sizes, the replicate count and the kind of spread, and one legend."""
    if rows is not None:
        note = f"{rows['replicate'].nunique():,} replicates; {note}"
    if not is_journal():  # There the caption has it.
        figure.suptitle(f"{title}\n{note}" if note else title)
    handles: dict[str, Any] = {}
    for ax in figure.axes:
        if ax.get_legend() is None:
            found, labels = ax.get_legend_handles_labels()
            handles |= dict(zip(labels, found, strict=True))
    if handles:
        for columns in range(across, 0, -1):  # As many as fit.
            legend = figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns)
            if columns == 1 or legend.get_window_extent().width <= figure.bbox.width:
                break
            legend.remove()


def _series(rows: pd.DataFrame, by: str | None) -> list[tuple[Look, pd.DataFrame]]:
    if by is None:
        return [(Look("", PALETTE[0]), rows)]
    groups = list(rows.groupby(by, sort=False))
    taken = {LOOKS[name].colour for name, _ in groups if name in LOOKS}
    spare = zip(itertools.cycle([c for c in PALETTE if c not in taken] or PALETTE), itertools.cycle("osD^v<>xP"))
    series = []
    for name, group in groups:
        label = name.replace("$", r"\$") if isinstance(name, str) else f"{by} = {name:g}"
        series.append((LOOKS[name] if name in LOOKS else Look(label, *next(spare)), group))
    return series


def boxes(ax: Axes, rows: pd.DataFrame, x: str, y: str, by: str = "estimator") -> dict[tuple[Any, Any], float]:
    """One box for each value of `by` at each value of `x`, with its median marked. Return where each stands."""
    series, levels, places = _series(rows, by), list(rows[x].unique()), dict[tuple[Any, Any], float]()
    width = 0.8 / len(series)
    for index, (look, group) in enumerate(series):
        samples = [group.loc[group[x] == level, y] for level in levels]
        positions = np.arange(len(levels)) + width * (index + 0.5) - 0.4
        places |= {(group[by].iloc[0], level): place for level, place in zip(levels, positions, strict=True)}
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
    return places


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
    ax.xaxis.set_minor_locator(NullLocator())


def log_y(ax: Axes) -> None:
    """A logarithmic y axis, labelled in plain numbers."""
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if np.divide(*ax.get_ylim()) > 1 / 50 else (1, 3)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def look_of(rows: pd.DataFrame) -> Look:
    """The label, colour and marker of the one estimator in `rows`."""
    return _series(rows, "estimator")[0][0]


def sizes(rows: pd.DataFrame, column: str = "d") -> str:
    """The values that a column takes, for a title."""
    return ", ".join(value if isinstance(value, str) else f"{value:g}" for value in rows[column].unique())


def split(rows: pd.DataFrame, *columns: str, **options: Any) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each combination of `columns` that occurs, titled by those that vary. Options are for `panels`."""
    groups = [group for _, group in rows.groupby(list(columns), sort=False)]
    figure, axes = panels(len(groups), **options)
    for ax, group in zip(axes, groups, strict=True):
        ax.set_title(describe(group, *(column for column in columns if rows[column].nunique() > 1)))
    return figure, list(zip(axes, groups, strict=True))


def describe(rows: pd.DataFrame, *columns: str) -> str:
    """The settings of some rows, as in "Pareto(3), order 4, d = 20, 40"."""
    forms = {"law": "{}", "noise": "{}", "estimator": "{}", "shape": "{}", "order": "order {}"}
    if "estimator" in columns:
        rows = rows.assign(estimator=look_of(rows).label)
    return ", ".join(forms.get(name, f"{name} = {{}}").format(sizes(rows, name)) for name in columns)


def markdown(table: pd.DataFrame, digits: int = 2) -> str:
    """A table as Markdown, with estimators under their labels. Text stays text."""

    def heading(value: Any) -> str:
        if isinstance(value, tuple):
            return ", ".join(map(heading, value))
        if value in LOOKS:
            return LOOKS[value].label
        return f"{value:g}" if isinstance(value, float) else re.sub(r"([\\`*_$|<\[&])", r"\\\1", str(value))

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{round(value, digits) + 0.0:.{digits}f}"
        return heading(value)

    corner = " / ".join(", ".join(str(name) for name in axis.names if name) for axis in table.axes).strip(" /")
    text = table.map(cell).set_axis(list(map(heading, table.index))).set_axis(list(map(heading, table.columns)), axis=1)
    return text.rename_axis(corner).to_markdown(disable_numparse=True)
