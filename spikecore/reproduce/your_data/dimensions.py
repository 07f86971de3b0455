"""A dimension of the user's tensor: what its slices are called, and how to draw values along it."""

from collections.abc import Hashable, Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes

from spikecore.core.options import Array
from spikecore.reproduce.your_data.prose import literal, one_line

_FEW = 30  # Up to this many slices, each gets a mark of its own.
_LONGEST_TICK = 20


class Dimension:
    """`title` and `label` are plain text, and `name` and `names` are Markdown."""

    def __init__(self, X: xr.DataArray, dim: Hashable) -> None:
        coordinate = X[dim]
        self.size, self.labelled = len(coordinate), dim in X.coords
        self.title = f"{dim} ({coordinate.attrs['units']})" if coordinate.attrs.get("units") else str(dim)
        self.name = literal(self.title)
        self._values, index = coordinate.values, pd.Index(coordinate.values)
        self._texts = _texts(self._values)
        in_order = index.is_unique and (index.is_monotonic_increasing or index.is_monotonic_decreasing)
        self._has_scale = self._values.dtype.kind in "iufM" and in_order
        # Unlabelled slices may be samples, which a line should not join; many of them are likelier a grid.
        self.is_continuous = self._has_scale and (self.labelled or self.size > _FEW)
        self.positions = self._values if self._has_scale else np.arange(self.size)
        _add_fonts_for(one_line(self.title + "".join(self._texts)))

    def label(self, index: int) -> str:
        return one_line(self._texts[index])

    def names(self, indices: Iterable[int]) -> list[str]:
        return [literal(self._texts[index]) for index in indices]

    def draw(self, ax: Axes, values: Array, colour: str, margins: Array | None = None) -> None:
        """A line in a band, or marks with bars. The scale follows the values, however wide a margin is."""
        low, high = np.nanmin([0, *values]), np.nanmax([0, *values])
        high = high if high > low else 1.0
        reach = high - low
        margins = np.zeros(self.size) if margins is None else np.minimum(margins, 3 * reach)
        if self.is_continuous:
            ax.fill_between(self.positions, values - margins, values + margins, color=colour, alpha=0.25, lw=0)
            ax.plot(self.positions, values, ".-" if self.size <= _FEW else "-", color=colour, lw=1.1)
        else:
            few = self.size <= _FEW
            ax.vlines(self.positions, values - margins, values + margins, color=colour, alpha=0.35, lw=3 if few else 1)
            ax.plot(self.positions, values, ".", color=colour, ms=7 if few else 3)
        room = reach * 0.08 + min(np.nanmedian(margins), reach / 2)
        ax.set_ylim(low - room, high + room)
        ax.axhline(0, color="0.6", lw=0.6, zorder=1)

    def mark(self, ax: Axes, inches: float) -> None:
        """Put the labels on an x axis of about that width."""
        ax.set_xlabel(drawable(self.title, 40))
        if not self._has_scale:
            ticks = range(0, self.size, -(-self.size // int(7 * inches)))
            texts = [drawable(self.label(tick)) for tick in ticks]
            upright = len(texts) * (max(map(len, texts)) + 2) > 13 * inches
            ax.set_xticks(ticks, texts, rotation=90 * upright, fontsize="small")
            ax.set_xlim(-0.6, self.size - 0.4)
        elif self._values.dtype.kind == "M":
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=max(int(2 * inches), 5)))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif _is_geometric(self._values):
            ax.set_xscale("log")
        else:
            whole = self._values.dtype.kind != "f"
            ax.xaxis.set_major_locator(ticker.MaxNLocator(max(int(2 * inches), 3), integer=whole, steps=[1, 2, 5, 10]))
            ax.ticklabel_format(axis="x", useOffset=False)


def drawable(text: Any, longest: int = _LONGEST_TICK) -> str:
    """A user's text for a plot: short, and never a formula."""
    line = one_line(text)
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[1 - longest // 2 :]}"
    return line.replace("$", r"\$")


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
