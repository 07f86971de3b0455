"""The report's text, section by section, as Markdown with plots between."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from spikecore.fitting.inference.halves import least_stability
from spikecore.report import panels
from spikecore.report.doubts import doubts
from spikecore.report.findings import FAR_ENTRY, FAR_SLICE, FEWEST_RESIDUALS, LEAST_TO_OWN, METHODS, Findings
from spikecore.report.prose import components, counted, literal, measured, number, percent, runs, series, table

Block: TypeAlias = str | panels.Plots
_MOST_DRAWN, _MOST_LISTED = 20, 10


def sections(found: Findings) -> dict[str, list[Block]]:
    """Each section's blocks, in order. All but the first start with their heading."""
    reasons = doubts(found)
    listed = "\n".join(f"- {doubt}" for doubt in reasons) or "No check on the fit, its residuals or the data found one."
    return {
        "summary": [*_summary(found, len(reasons))],
        "data": ["## What was read", *_data(found)],
        "doubts": ["## Reasons for doubt", listed],
        "rank": ["## How many components, and why", *_rank(found)],
        "components": ["## The components", *_components(found)],
        "slices": ["## Outlying slices", *_slices(found)],
        "entries": ["## Outlying entries", *_entries(found)],
        "tail": ["## The noise's tail", *_tail(found)],
        "methods": ["## Would least squares, or the papers' other methods, have done?", *_methods(found)],
    }


def _summary(found: Findings, doubt_count: int) -> Iterator[Block]:
    yield f"# Report on {'' if found.X.name is None else f'“{literal(found.X.name)}” in '}{literal(found.source)}"
    points = ["**No signal stands out of the noise,** so there are no components."]
    if rank := found.model.rank:
        doubted = int(found.seen.sum() - found.trusted.sum())
        how = "as asked for" if found.rank_given else "a number chosen from the data"
        points[0] = (
            f"**{counted(rank, 'component')},** {how}."
            f" The fit accounts for {percent(max(found.explained, 0))} of the sum of squares"
        ) + (f", leaving out {counted(doubted, 'entry', 'entries')} that it gave little weight." if doubted else ".")
    slices, entries = sum(map(len, found.far_slices)), int(found.far.sum())
    points.append(
        f"**Outliers:** {counted(slices, 'slice')} and {counted(entries, 'entry', 'entries')} far from the fit."
    )
    if (index := found.tail_index) == math.inf:
        points.append("**The noise's tail is light.**")
    elif index is not None:
        weight = "very heavy" if index <= 2 else "heavy" if index <= 4 else "somewhat heavy"
        points.append(f"**The noise has a {weight} tail,** of index about {number(index, 2)}.")
    listed = ", listed below" if doubt_count else " turned up"
    points.append(f"**{counted(doubt_count, 'reason').capitalize()} for doubt**{listed}.")
    yield "\n".join(f"- {point}" for point in points)


def _data(found: Findings) -> Iterator[Block]:
    X, absent = found.X, int(np.sum(~found.seen))
    observed = X.values[found.seen].astype(float)
    gaps = f"Missing: {absent:,} ({percent(absent / X.size)})" if absent else "No entry with these labels is missing"
    marker = "" if found.missing is None else f"; the value {literal(found.missing)} was taken to mark a gap"
    units = f" {literal(X.attrs['units'])}" if str(X.attrs.get("units", "")) else ""
    yield (
        f"{'The array' if X.name is None else f'The variable “{literal(X.name)}”'} in {literal(found.source)} has "
        f"{' × '.join(map(str, X.shape))} = {X.size:,} entries. {gaps}{marker}. The values run from "
        f"{number(observed.min(), 5)} to {number(observed.max(), 5)}{units}, with median {number(np.median(observed))}."
    )
    rows = []
    for dim in found.dims:
        labels = dim.names(range(dim.size)) if dim.size <= 6 else [*dim.names(range(3)), "…", *dim.names([-1])]
        rows.append([dim.name, f"{dim.size:,}", ", ".join(labels) if dim.labelled else f"none; 0 to {dim.size - 1}"])
    yield table(["Axis", "Slices", "Labels"], rows)
    numbering = " Numbering starts at 0: add 1 for the index in MATLAB or R." * (
        not all(d.labelled for d in found.dims)
    )
    yield f"A slice is all the entries with one label.{numbering}"
    for dim in (dim for dim in found.dims if len(dim.breaks)):
        spans = series((" and ".join(dim.names([after - 1, after])) for after in dim.breaks), 3)
        count = counted(len(dim.breaks), "break")
        yield f"The labels along {dim.name} are evenly spaced, but for {count}: between {spans}."
    if steps := found.preparation.steps:
        yield f"**Before the fit.** {' '.join(steps)} All numbers below are of the data so prepared."


def _rank(found: Findings) -> Iterator[Block]:
    model = found.model
    following = next(line for line in model.rank_path if line.rank == model.rank + 1)
    yield (
        "A component is one pattern along each axis, multiplied together and by a weight. The fit is the sum of the "
        "components. A further one's *strength* is its size over the most that noise would give, so above 1 it stands "
        "out. A component's *stability* is 1 if two halves of the data, fitted apart, would find just the same one."
    )
    strength = number(following.strength, 3)
    if found.rank_given:
        yield f"The number, {model.rank}, was given and not chosen from the data. One more has strength {strength}."
        return
    reasons = {
        "noise": f"has strength {strength}, which noise could give",
        "unstable": (
            f"gives a model whose least stable component has stability {number(following.stability, 2)}, where "
            f"{least_stability(found.X.shape):.2f} is asked for"
        ),
        "adds little": "adds under 0.2% to the sum of squares that is explained",
        "entangled": "gives a model in which two components cancel each other or cannot be told apart",
        "limit": "would pass the limit of the search, though it stands out",
    }
    reason = (
        "is not needed, since the fit is exact"
        if found.exact and not following.strength
        else reasons[following.objection]
    )
    which = "one more" if model.rank else "a first"
    yield f"The number chosen is **{model.rank}**, because {which} component {reason}."
    if any(line.strength <= 1 for line in model.rank_path[1 : model.rank + 1]) and model.loss == "gentle":
        yield (
            "Some that were kept have a strength below 1. Where the model is only an approximation, stability decides."
        )
    if model.rank:
        yield panels.rank_plots(found)


def _components(found: Findings) -> Iterator[Block]:
    if not (model := found.model).rank:
        yield "There are none to show."
        return
    yield (
        "A weight is the component's root sum of squares, with its standard error. A peak is where its pattern is "
        "furthest from 0, and is marked as a trough if the pattern is negative there."
    )
    rows = []
    for k in range(model.rank):
        peaks = [(dim, f[:, k], abs(f[:, k]).argmax()) for dim, f in zip(found.dims, model.factors, strict=True)]
        names = [dim.names([index])[0] + " (trough)" * bool(factor[index] < 0) for dim, factor, index in peaks]
        stability = "–" if np.isnan(model.stability[k]) else f"{model.stability[k]:.2f}"
        rows.append([k, measured(model.weights[k], model.weight_stderr[k]), stability, *names])
    yield table(["Component", "Weight", "Stability", *(f"Peak in {dim.name}" for dim in found.dims)], rows)
    yield (
        f"Below are the patterns, or factors{f', of the first {_MOST_DRAWN}' * (model.rank > _MOST_DRAWN)}. Each is "
        "scaled to length 1, and flipping the signs of any two of a component changes nothing. "
        + "No loading was allowed to be negative. " * model.nonnegative
        + "Bands and bars reach 1.96 standard errors each way, for 95%, and may be too thin to see."
        + " Grey marks a factor whose errors the data leave unknown." * bool(np.isinf(model.weight_stderr).any())
    )
    yield panels.factor_plots(found, min(model.rank, _MOST_DRAWN))


def _slices(found: Findings) -> Iterator[Block]:
    if found.exact:
        yield "The fit is exact, so no slice stands apart."
        return
    yield (
        "A slice's *distance* is the root mean square of its residuals, the differences between data and fit, over "
        "that of the median slice. Misfit that most slices share is taken out first, and the largest residuals are "
        "clipped. Large values often come with large residuals, so a great distance is a reason to look at a slice, "
        "not to drop it."
    )
    rows = []
    for dim, distance, far, owner in zip(found.dims, found.distances, found.far_slices, found.owners, strict=True):
        # On a continuous axis, neighbours that stand out together are one finding.
        groups = runs(far) if dim.is_continuous else [[index] for index in far]
        named = [
            f"{' to '.join(dict.fromkeys(dim.names([group[0], group[-1]])))} ({distance[group].max():.1f})"
            for group in sorted(groups, key=lambda group: -distance[group].max())
        ]
        furthest = f"none; the furthest is {dim.names([np.nanargmax(distance)])[0]} ({np.nanmax(distance):.1f})"
        own = series(f"{dim.names([index])[0]} ({components(which)})" for index, which in owner.items()) or "none"
        unchecked = f"not checked, with under {LEAST_TO_OWN} slices"
        rows.append([dim.name, series(named) or furthest, own if dim.size >= LEAST_TO_OWN else unchecked])
    yield table(["Axis", f"Slices beyond {FAR_SLICE} (distance)", "Slices that are over half of a component"], rows)
    yield panels.outlier_plots(found)


def _entries(found: Findings) -> Iterator[Block]:
    count = int(found.far.sum())
    yield (
        f"An entry is outlying if its residual is over {FAR_ENTRY} times the usual one, both overall and among entries "
        f"with a like fitted value. Gaussian noise almost never gives that. Here it holds for "
        f"**{counted(count, 'entry', 'entries')}**{f' ({percent(count / found.seen.sum())})' * bool(count)}."
    )
    if count:
        furthest = np.argwhere(found.far)[np.argsort(-found.surprise[found.far], kind="stable")[:_MOST_LISTED]]
        rows = [
            [dim.names([index])[0] for dim, index in zip(found.dims, at, strict=True)]
            + [number(found.values[at], 5), number(found.fitted[at]), number(found.surprise[at], 2)]
            + [f"{found.entry_weights[at]:.2f}"]
            for at in map(tuple, furthest)
        ]
        yield "These are the furthest. " * (count > _MOST_LISTED) + (
            "An entry's *influence* on the fit is 1 if it counted as in least squares, and 0 if it was ignored."
        )
        yield table([*(dim.name for dim in found.dims), "Value", "Fit", "Times the usual", "Influence"], rows)


def _unmeasured(found: Findings) -> str:
    if found.exact or found.seen.sum() >= FEWEST_RESIDUALS:
        return "The fit leaves no noise to measure."
    return f"It takes {FEWEST_RESIDUALS:,} residuals to measure the noise's tail, and there are {found.seen.sum():,}."


def _tail(found: Findings) -> Iterator[Block]:
    if (index := found.tail_index) is None:
        yield _unmeasured(found)
        return
    here = "the tail cannot be told from a light one" if math.isinf(index) else f"it is about **{number(index, 2)}**"
    yield (
        "The *tail index* says how fast large residuals become rare: the lower it is, the heavier the tail, and at 2 "
        f"or less the noise has no finite variance. Here {here}. In the plot a true power law is straight, and a shelf "
        "is a separate crowd of gross errors. Noise whose size varies from entry to entry also shows as a heavy tail."
    )
    yield panels.tail_plots(found)


def _methods(found: Findings) -> Iterator[Block]:
    if not (levels := found.critical_weights):
        yield f"That cannot be predicted. {_unmeasured(found) if found.sample is None else 'The axes are too short.'}"
        return
    yield (
        "Auddy and Yuan (2021) study four ways to find one component. Each fails below some weight, which rises with "
        "the tensor's size and the noise's tail. The table has the weight at which each is predicted to find the "
        "pattern along the longest axis half of the time, in noise like these residuals. It is for a lone component "
        "with random patterns, in independent noise, by formulas that are model-derived and unproved."
        + " These residuals may be dependent, which would raise every level."
        * (found.model.loss == "gentle")
    )
    rows = []
    for method, level in levels.items():
        sides = (np.flatnonzero(side) for side in (found.model.weights > level, found.model.weights <= level))
        rows.append([METHODS[method], number(level), *(components(side) if len(side) else "none" for side in sides)])
    yield table(
        ["Method", "Weight needed", "Would find", "Could miss"], rows if found.model.rank else [r[:2] for r in rows]
    )
