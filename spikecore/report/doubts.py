"""Reasons to doubt a fit, each as a sentence in Markdown."""

from collections.abc import Iterator

import numpy as np

from spikecore.fitting.inference.halves import least_stability
from spikecore.report.findings import Findings, rms
from spikecore.report.prose import components, counted, literal, percent, series


def doubts(found: Findings) -> list[str]:
    return [*_about_the_model(found), *_about_the_bands(found), *_about_the_values(found), *_about_the_slices(found)]


def _about_the_model(found: Findings) -> Iterator[str]:
    model, is_matrix = found.model, sum(size > 1 for size in found.X.shape) == 2
    if not model.rank:
        yield "**Finding nothing does not show that nothing is there.** A weak pattern can hide in the noise."
    elif found.explained < 0:
        yield "**The fit is further from the data than zeros are.** Its noisiest slices may be guesses."
    if not model.converged:
        yield "**The fit had not settled** when it was stopped, so any number here may be off. Try fewer components."
    if is_matrix and model.rank > 1:
        yield "**A matrix does not determine its components.** Mixtures of them fit just as well; trust their sum."
    else:
        if model.entangled:
            pairs = series((f"({a}, {b})" for a, b in model.entangled), 5)
            yield f"**Some components cancel each other or cannot be told apart:** {pairs}. Trust only a pair's sum."
        if len(vague := np.flatnonzero(model.weight_stderr > model.weights / 2)):
            yield f"**The data do not fix the size of {components(vague)}.** The error is over half the weight."
        if len(unstable := np.flatnonzero(model.stability < (needed := least_stability(found.X.shape)))):
            yield f"**Halves of the data differ on {components(unstable)}.** The stability is below {needed:.2f}."
    if model.at_rank_limit:
        yield f"**The search ended at its limit,** {counted(model.rank, 'component')}, with more to be found."
    elif model.leftover:
        yield "**There is pattern left over.** A further component stands out of the residuals."


def _about_the_bands(found: Findings) -> Iterator[str]:
    if found.exact or not found.model.rank:
        return
    if found.model.loss == "gentle":
        yield (
            "**The residuals could not be treated as independent noise,** so the model counts as an approximation. "
            "It was fitted by least squares without the gross errors."
        )
        return
    signs, count = np.sign(np.nan_to_num(found.residuals - np.nanmedian(found.residuals))), found.seen.sum()
    rows = (np.moveaxis(signs, mode, 0) for mode in range(signs.ndim))
    alike = [np.sum(row[1:] * row[:-1]) > 0.2 * count + 3 * np.sqrt(count) for row in rows]
    if along := series(dim.name for dim, flag in zip(found.dims, alike, strict=True) if flag):
        yield f"**Neighbouring residuals are alike** along {along}, so the bands may be too narrow."


def _about_the_values(found: Findings) -> Iterator[str]:
    given, seen, shape = found.X.values, found.seen, found.X.shape
    observed = given[seen].astype(float)
    if (zeros := float(np.mean(observed == 0))) > 0.05:
        yield (
            f"**{percent(zeros)} of the values are exactly 0,** and were fitted as measurements. "
            "If 0 means that nothing was measured, make the report again with 0 as the missing value."
        )
    for end in sorted({observed.min(), observed.max()} - {0}):
        if (times := np.sum(observed == end)) > 2 and found.far[given == end].mean() > 0.5:
            yield f"**The extreme value {end:g} occurs {times:,} times,** far from the fit. Does it mark a gap?"
    if found.dwarfing:
        dim, index, share = found.dwarfing
        other = next(each for each in found.dims if each is not dim and each.size > 1)
        yield (
            f"**One slice dwarfs the rest:** {dim.names([index])[0]} along {dim.name} holds {percent(share)} of the "
            f"sum of squares. If the slices are in different units, try --scale {literal(dim.dim)}, and "
            f"--centre {literal(other.dim)} to take out their levels."
        )
    elif np.median(abs(found.values[seen])) < rms(found.values[found.trusted]) / 20:
        yield "**A few large values outweigh the rest,** so the fit says little about small ones. Logarithms may help."
    if seen.sum() < max(100, 4 * found.model.rank * (sum(shape) - len(shape) + 1)):
        yield f"**There are few observations,** {seen.sum():,}, for what is asked of them."
    if seen.mean() < 0.5:
        yield "**Most entries are missing.** The fit assumes that whether one is missing does not depend on its value."
    if found.values[seen].min() >= 0 and (negative := int(np.sum(found.fitted[~seen] < -found.noise - found.rounding))):
        yield f"**The fit is clearly negative in {counted(negative, 'gap')},** unlike the data. Try a nonnegative fit."


def _about_the_slices(found: Findings) -> Iterator[str]:
    for dim, flags in zip(found.dims, found.empty, strict=True):
        if flags.any():
            names = series(dim.names(np.flatnonzero(flags)))
            yield f"**Empty slices cannot be fitted or filled in.** Along {dim.name}, nothing was observed at {names}."
    pairs = zip(found.dims, found.owners, strict=True)
    if owning := "; ".join(f"{series(dim.names(owner))} along {dim.name}" for dim, owner in pairs if owner):
        yield f"**Some slices take a component for themselves,** which may be only their quirk: {owning}."
