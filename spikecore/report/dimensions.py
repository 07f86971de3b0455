"""A dimension of the user's tensor: what its slices are called, and how to draw values along it."""

from collections.abc import Hashable, Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes

from spikecore.core.options import Array
from spikecore.report.prose import literal, one_line

_FEW = 30  # Up to this many slices, each gets a mark of its own.
_LONGEST_TICK, _MOST_TICKS, _ROOM = 20, 20, 38  # The last is the number of characters that fit across a panel.


class Dimension:
    """`title` and `ticks` are plain text, and `name` and `names` are Markdown.

    `breaks` has the slices that follow a jump in labels that are otherwise evenly spaced.
    """

    def __init__(self, X: xr.DataArray, dim: Hashable) -> None:
        coordinate = X[dim]
        self.dim, self.size, self.labelled = str(dim), len(coordinate), dim in X.coords
        self.title = f"{dim} ({coordinate.attrs['units']})" if coordinate.attrs.get("units") else str(dim)
        self.name = literal(self.title)
        self._values, index = coordinate.values, pd.Index(coordinate.values)
        self._texts = _texts(self._values)
        self.ticks = _distinctly_short(list(map(one_line, self._texts)))
        in_order = index.is_unique and (index.is_monotonic_increasing or index.is_monotonic_decreasing)
        self._has_scale = self._values.dtype.kind in "iufM" and in_order and self.size > 1
        self.positions = self._values if self._has_scale else np.arange(self.size)
        # Whole numbers may only count the samples, which a line should not join.
        self.is_continuous = self._has_scale and (self._values.dtype.kind in "fM" or _is_smooth(X, dim))
        steps = np.abs(np.diff(self.positions).astype(float))
        ratios = steps / np.median(steps) if self.is_continuous else np.ones(1)
        self.breaks = 1 + np.flatnonzero((ratios > 1.5) & (np.mean(abs(ratios - 1) < 0.15) >= 0.75))
        _add_fonts_for(one_line(self.title + "".join(self._texts)))

    def names(self, indices: Iterable[Any]) -> list[str]:
        return [literal(self._texts[index]) for index in indices]

    def draw(self, ax: Axes, values: Array, colour: str, margins: Array | None = None) -> None:
        """A line in a band, or marks with bars. The scale follows the values, however wide a margin is."""
        low, high, few = np.nanmin([0, *values]), np.nanmax([0, *values]), self.size <= _FEW
        high = high if high > low else 1.0
        margins = np.zeros(self.size) if margins is None else np.fmin(margins, 3 * (high - low))
        room = (high - low) * 0.08 + min(np.median(margins), (high - low) / 2)
        if self.is_continuous:
            places = np.insert(self.positions, self.breaks, self.positions[self.breaks])
            values, margins = (np.insert(each.astype(float), self.breaks, np.nan) for each in (values, margins))
            ax.fill_between(places, values - margins, values + margins, color=colour, alpha=0.25, lw=0)
            ax.plot(places, values, ".-" if few or len(self.breaks) else "-", color=colour, lw=1.1, ms=5 if few else 2)
        else:
            ax.vlines(self.positions, values - margins, values + margins, color=colour, alpha=0.35, lw=3 if few else 1)
            ax.plot(self.positions, values, ".", color=colour, ms=7 if few else 3)
        ax.set(ylim=(low - room, high + room), xlabel=drawable(self.title))
        ax.axhline(0, color="0.6", lw=0.6, zorder=1)
        ax.locator_params(axis="y", nbins=4)
        self._mark(ax)

    def _mark(self, ax: Axes) -> None:
        if not self._has_scale:
            ticks = range(0, self.size, -(-self.size // _MOST_TICKS))
            texts = [drawable(self.ticks[tick]) for tick in ticks]
            upright = len(texts) * (max(map(len, texts)) + 2) > _ROOM
            ax.set_xticks(ticks, texts, rotation=90 * upright, fontsize="small")
            ax.set_xlim(-0.6, self.size - 0.4)
        elif self._values.dtype.kind == "M":
            times = pd.date_range(self._values.min(), self._values.max(), 5)
            days = (times[-1] - times[0]).days
            ax.set_xticks(
                times, times.strftime("%b\n%Y" if days > 700 else "%d %b\n%Y" if days > 4 else "%H:%M\n%d %b")
            )
        elif _is_geometric(self._values):
            ax.set_xscale("log")
        else:
            whole = self._values.dtype.kind != "f"
            ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
            ax.ticklabel_format(axis="x", useOffset=False)

    @property
    def tick_inches(self) -> float:
        """The extra height that upright labels take, or dates in two lines."""
        if self._has_scale:
            return 0.15 * (self._values.dtype.kind == "M")
        longest = max(map(len, self.ticks))
        return 0.065 * longest * (min(self.size, _MOST_TICKS) * (longest + 2) > _ROOM)


def drawable(text: Any) -> str:
    """A user's text for a plot: short, and never a formula."""
    return _short(one_line(text), 2 * _LONGEST_TICK).replace("$", r"\$")


def _short(line: str, longest: int = _LONGEST_TICK) -> str:
    return line if len(line) <= longest else f"{line[: longest // 2]}…{line[1 - longest // 2 :]}"


def _distinctly_short(lines: list[str]) -> list[str]:
    """Where shortening would make labels alike, it keeps the place at which they part."""
    groups: dict[str, list[str]] = {}
    for line in lines:
        groups.setdefault(_short(line), []).append(line)
    short: dict[str, str] = {}
    for usual, group in groups.items():
        shared = next((k for k, letters in enumerate(zip(*group, strict=False)) if len(set(letters)) > 1), 0)
        start = max(shared - 6, 0)
        parts = [f"…{line[start : start + _LONGEST_TICK - 2]}…" if len(set(group)) > 1 else usual for line in group]
        numbered = len(set(parts)) < len(set(group))
        short |= {
            line: f"{part} ({k})" if numbered else part for k, (line, part) in enumerate(zip(group, parts, strict=True))
        }
    return [short[line] for line in lines]


def _is_smooth(X: xr.DataArray, dim: Hashable) -> bool:
    """Whether neighbouring slices are much more alike than those a third of the axis apart."""
    slices = np.moveaxis(X.values, X.get_axis_num(dim), 0)
    slices = slices.reshape(len(slices), -1)[:, :: X.size // 2**20 + 1].astype(float)
    near, far = (
        np.nansum(abs(slices - np.roll(slices, lag, axis=0))[lag:]) / (len(slices) - lag)
        for lag in (1, len(slices) // 3)
    )
    return bool(len(slices) > 5 and near < 0.7 * far)


def _add_fonts_for(text: str) -> None:
    """Let later figures fall back on installed fonts, for scripts that the usual one lacks."""

    def lacking(characters: Iterable[str], path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {character for character in characters if not font.get_char_index(ord(character))}

    wanted = set(text)
    for family in mpl.rcParams["font.family"]:
        wanted = lacking(wanted, font_manager.findfont(font_manager.FontProperties(family=[family])))
    for entry in font_manager.fontManager.ttflist:
        # Matplotlib's last resort has a box for every character.
        if wanted and "Last Resort" not in entry.name and (left := lacking(wanted, entry.fname)) != wanted:
            wanted, mpl.rcParams["font.family"] = left, [*mpl.rcParams["font.family"], entry.name]


def _texts(values: Array) -> list[str]:
    if values.dtype.kind in "Mm":
        return list(pd.Index(values).astype(str))
    if values.dtype.kind == "f" and len(set(short := [f"{value:g}" for value in values])) == len(values):
        return short
    texts = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
    days = [text.removesuffix(" 00:00:00") for text in texts]  # Dates of other calendars print a time.
    return days if all(day != text for day, text in zip(days, texts, strict=True)) else texts


def _is_geometric(values: Array) -> bool:
    """As in a series of dilutions."""
    if len(values) < 4 or values.min() <= 0 or values.max() / values.min() < 100:
        return False
    steps = np.abs(np.diff(np.log(values.astype(float))))
    return bool(steps.max() < 2.5 * steps.min())
