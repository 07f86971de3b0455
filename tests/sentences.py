"""Check what a report says against its data and its results.nc, with arithmetic of our own."""

import html
import re

import numpy as np
import pytest
import xarray as xr


def check(X, folder):
    markup = (folder / "report.html").read_text("utf-8").partition("<main>")[2]
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())
    results, seen = xr.load_dataset(folder / "results.nc"), ~np.isnan(X)
    weights, trusted = results.weight.values, results.entry_weights.values >= 0.5

    def said(pattern):
        found = re.search(pattern, text)
        return found and float(found[1].replace(",", "").replace("no", "0"))

    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert said(r"= ([\d,]+) entries") == X.size
    assert (said(r"Missing: ([\d,]+)") or 0) == np.sum(~seen)
    assert said(r"run from (\S+) to") == pytest.approx(np.nanmin(X), rel=1e-4)
    assert said(r"with median (\S+)\.") == pytest.approx(np.nanmedian(X), rel=0.006)
    assert (said(r"(\d+) components?, a") or 0) == len(weights) == said(r"number chosen is (\d+)")
    assert ("No signal stands out" in text) == (not len(weights))
    if (share := said(r"accounts for ([\d.]+)%")) is not None:
        expected = 1 - np.sum(results.residuals.values[trusted] ** 2) / np.sum(X[trusted] ** 2)
        assert share == pytest.approx(100 * max(expected, 0), abs=0.06)
        assert (said(r"leaving out ([\d,]+)") or 0) == np.sum(seen & ~trusted)
    assert said(r"and (\S+) entr\w+ far from") == said(r"holds for (\S+) entr")
    doubts = markup.partition("Reasons for doubt")[2].partition("<h2>")[0].count("<li>")
    assert (said(r"(\d+) reasons? for doubt") or 0) == doubts
    assert ("are exactly 0" in text) == (np.mean(X[seen] == 0) > 0.05)
    assert ("Most entries are missing" in text) == (seen.mean() < 0.5)
    empty = [(~seen).all(axis=tuple(np.delete(range(X.ndim), k))).any() for k in range(X.ndim)]
    assert text.count("nothing was observed") == sum(empty)
    assert (said(r"has strength (\S+), which noise could give") or 0) <= 1
    assert (said(r"has stability (\S+), where") or 0) <= (said(r"where (\S+) is asked for") or 0)
    assert said(r"and there are ([\d,]+)\.") in (None, seen.sum())

    tables = [re.findall(r"(?s)<tr>(.*?)</tr>", part) for part in markup.split("<table>")[1:]]
    for header, *rows in ([re.findall(r">([^<]*)</t[dh]>", row) for row in table] for table in tables):
        for k, row in enumerate(rows if header[0] == "Component" else ()):
            assert float(row[1].split()[0].replace(",", "")) == pytest.approx(
                weights[k], abs=min(float(results.weight_stderr[k]) / 9, weights[k]), rel=1e-5
            )
            for mode, peak in enumerate(row[3:]):
                factor = results[f"factor_mode_{mode}"].values[:, k]
                assert factor[int(peak.split()[0])] == (-1 if "trough" in peak else 1) * abs(factor).max()
        for row in rows if header[-1] == "Influence" else ():
            at = tuple(map(int, row[: X.ndim]))
            assert float(row[X.ndim].replace(",", "")) == pytest.approx(X[at], rel=1e-4)
        for _, level, found, _ in rows if header[-1] == "Could miss" else ():
            level = float(level.replace(",", ""))
            count = 0 if found == "none" else 1 + int(re.findall(r"\d+", found)[-1])
            assert np.sum(weights > 1.006 * level) <= count <= np.sum(weights > 0.994 * level)
