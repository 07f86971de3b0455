"""`decompose` and `fit`."""

import bisect
import itertools
import sys
import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.labels import Labels
from spikecore.core.options import Array, Seed, generator, integer, require_memory
from spikecore.core.tensor import as_real_array
from spikecore.fitting.data.observed import Data, observe
from spikecore.fitting.inference import halves
from spikecore.fitting.inference.misfit import explained, ordinary
from spikecore.fitting.inference.uncertainty import Assessment, assess
from spikecore.fitting.models.cp import CP, cp_parameters
from spikecore.fitting.noise.losses import Huber
from spikecore.fitting.noise.tuning import pilot
from spikecore.fitting.result import FittedCP, FittedSpike, Weighting
from spikecore.fitting.selection.evidence import is_small
from spikecore.fitting.selection.search import Finished, RankEvidence, Rough, Search
from spikecore.spike import AmbiguityWarning, NoSignalWarning, warn_unconverged


def fit(X: ArrayLike, *, max_iter: int = 300, rng: Seed = 0) -> FittedSpike:
    """Estimate a rank-one signal in noise of unknown law, with standard errors and no tuning.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more. NaN and masked entries are missing.
    max_iter : int
        The most iterations in a stage. Stopping there warns with `ConvergenceWarning`.
    rng : int or Generator
        Draws the sample of entries from which the noise's law is learned.

    Returns
    -------
    FittedSpike
        If its `leftover` is true, the signal has a further component; try `decompose`.

    Warns
    -----
    NoSignalWarning
        If no signal stands out of the noise.
    AmbiguityWarning
        If the gaps cut the tensor into parts whose relative scale is unknown.

    Notes
    -----
    This is the rank-one case of `decompose`, and is not from either paper. The noise is taken to have mean zero.
    docs/fit.md has the method and its limits.

    Examples
    --------
    >>> import spikecore as sc
    >>> sample = sc.simulate((50, 60, 70), weight=100, noise=sc.noise.Cauchy(), rng=0)
    >>> spike = fit(sample.tensor)
    >>> spike.detected, spike.leftover, sc.sin_angle(spike, sample.spike) < 0.15
    (True, False, True)
    """
    search = replace(_search(X, False, max_iter, generator(rng), progress=False), rated=False)
    fits = search.one_by_one()
    if detected := (rough := next(fits)).leftover:
        rough = next(fits)
    else:
        warnings.warn("no rank-one signal stands out of the noise in X; the factors mean nothing", NoSignalWarning, 2)
        rough = replace(rough, model=next(fits).model if is_small(search.data) else rough.next.model)
    model = _result(X, search, [rough], detected=detected)
    _warn("fit", model, search.data)
    return FittedSpike(
        float(model.weights[0]), tuple(factor[:, 0] for factor in model.factors), model.converged, model.n_iter,
        stderr=tuple(errors[:, 0] for errors in model.stderr), weight_stderr=float(model.weight_stderr[0]),
        detected=detected, leftover=model.leftover, loss=model.loss, labels=model.labels, _weighting=model._weighting,
    )  # fmt: skip


def decompose(
    X: ArrayLike,
    rank: int | None = None,
    nonnegative: bool = False,
    *,
    max_iter: int = 500,
    rng: Seed = 0,
    progress: bool = False,
) -> FittedCP:
    """Fit a sum of rank-one tensors, a CP model, in noise of unknown law, with standard errors and no tuning.

    Parameters
    ----------
    X : array_like
        A tensor of order 2 or more. NaN and masked entries are missing.
    rank : int, optional
        The number of components. By default it is the number that are really there, from 0 to 20: those that stand
        out of the noise or, if the model is only an approximation, those that two halves of the data both find.
    nonnegative : bool
        Whether to keep every factor non-negative.
    max_iter : int
        The most iterations in a stage. Stopping there warns with `ConvergenceWarning`.
    rng : int or Generator
        Draws the starts, and the sample from which the noise's law is learned.
    progress : bool
        Whether to write a line to standard error at each stage.

    Returns
    -------
    FittedCP

    Warns
    -----
    NoSignalWarning
        If no signal stands out of the noise, so that the rank is 0.
    AmbiguityWarning
        If components cancel each other, cannot be told apart or could be noise; if the gaps leave a scale unknown;
        or if the search for the rank ends at its limit.

    Notes
    -----
    This is not from either paper. The noise is taken to have mean zero, so a baseline is a component.
    docs/fit.md has the method and its limits.

    Examples
    --------
    >>> import spikecore as sc
    >>> X = sc.simulate((30, 40, 50), weight=120, noise=sc.noise.StudentT(2.5), rng=0).tensor
    >>> X += sc.simulate((30, 40, 50), weight=60, rng=1).spike.to_tensor()
    >>> model = decompose(X)
    >>> model.rank, model.weights.round(-1).tolist(), model.leftover
    (2, [120.0, 60.0], False)
    """
    rank, rng = None if rank is None else integer("rank", rank), generator(rng)
    search = _search(X, nonnegative, max_iter, rng, progress=progress)
    if rank is None:
        rough, path, at_limit = search.choosing_rank()
        roughs = [rough]
    else:
        _check_rank(search.data, rank)
        roughs = search.of_rank(rank, rng)
    search.report(f"refining rank {roughs[0].model.rank}")
    model = _result(X, search, roughs, detected=roughs[0].model.rank > 0, imposed=rank is not None)
    if rank is None:
        model = replace(model, rank_path=tuple(path), at_rank_limit=at_limit)
    if not model.rank:
        warnings.warn("no signal stands out of the noise in X, so the rank is 0", NoSignalWarning, 2)
    if model.at_rank_limit:
        message = (
            f"the data still reward more components at rank {model.rank}, where the search ends; give rank to go on"
        )
        warnings.warn(message, AmbiguityWarning, 2)
    _warn("decompose", model, search.data)
    return model


def _search(X: ArrayLike, nonnegative: bool, max_iter: int, rng: np.random.Generator, *, progress: bool) -> Search:
    if not isinstance(nonnegative, bool | np.bool_):
        raise TypeError(f"nonnegative must be True or False, not {nonnegative!r}")
    max_iter, data = integer("max_iter", max_iter), observe(*as_real_array(X, "X"), rng).with_symmetry()

    def report(line: str) -> None:
        if progress:
            print(line, file=sys.stderr, flush=True)

    return Search(data, CP.empty(data.shape, nonnegative=bool(nonnegative)), max_iter, report)


def _check_rank(data: Data, rank: int) -> None:
    highest = data.size // max(data.shape)  # No tensor of this shape has a higher rank.
    most = max(bisect.bisect_right(range(1, highest + 1), data.count, key=partial(cp_parameters, data.shape)), 1)
    if rank > most:
        raise ValueError(
            f"rank {rank} is more than the {data.count:,} observed entries of X can support; the most is {most}"
        )
    unknowns = rank * sum(min(size, rank) for size in data.shape)
    require_memory(f"the information matrix of rank {rank}", 3 * 8 * unknowns**2)


def _assessed(search: Search, finished: Finished, *, imposed: bool) -> tuple[Assessment, Array]:
    """The errors and the stabilities. An `imposed` rank was the user's, so its components have not had to stand out."""
    objective, model = finished.solution.objective, finished.solution.model
    found = assess(finished.solution, finished.rough.scores.tensor, finished.drift)
    stability = halves.expected_stability(objective, found.model)
    if objective.loss.name == "gentle":
        search.report("fitting halves for the errors")
        stability_in = cache(partial(halves.stability, objective, model))
        found = halves.errors(objective, model, found, stability_in)
        stability = stability_in(int(np.argmax(search.data.shape))) if search.rated else stability
    if imposed:
        doubt = np.where(np.isin(range(model.rank), found.faint), np.inf, 0)
        found = found.at_least(doubt, [doubt] * len(model.factors))
    if model.rotates and not model.nonnegative:
        found = replace(found, model=found.model.orthogonal())
    return found, stability


def _result(X: ArrayLike, search: Search, roughs: list[Rough], *, detected: bool, imposed: bool = False) -> FittedCP:
    rough = roughs[0]
    data, model, objective, progress = search.data, rough.model, rough.objective, (True, 0)
    if detected:
        finished = search.finish(roughs)
        rough, objective = finished.rough, finished.solution.objective
        found, stability = _assessed(search, finished, imposed=imposed)
        progress = finished.solution.converged, finished.solution.n_iter
    else:
        found = Assessment(model, np.full(model.rank, np.inf), [np.full(f.shape, np.inf) for f in model.factors])
        stability = np.zeros(model.rank)
    huber = objective if isinstance(objective.loss, Huber) else pilot(data, found.model, objective)
    assert isinstance(huber.loss, Huber)
    scales = [data.restore(k, s, 1.0, 1.0) for k, s in enumerate(huber.scales or map(np.ones, data.shape))]
    share = explained(found.model, ordinary(objective, found.model, data.many if search.rated else data.few))
    order = np.argsort(-np.abs(found.model.weights), kind="stable")
    weights, factors = _oriented(found.model[order])
    if not np.isfinite(weights := _times(weights, data.unit)).all():
        raise ValueError("the result is too large for float64; divide the tensor by a constant")
    return FittedCP(
        weights, tuple(data.restore(k, factor, 0.0, 0.0) for k, factor in enumerate(factors)),
        _times(found.weight_errors[order], data.unit),
        tuple(data.restore(k, e[:, order], 0.0 if detected else np.inf, np.inf) for k, e in enumerate(found.errors)),
        (RankEvidence(model.rank + 1, rough.next.strength),), detected and rough.leftover, False,
        _entangled(found.model[order], found.weight_errors[order]),
        objective.loss.name if detected else "none", *progress, model.nonnegative,
        stability[order], share,
        Labels.of(X, data.array.shape), Weighting(huber.loss, data.unit, scales, huber.growth, huber.largest_residual),
    )  # fmt: skip


def _times(values: Array, unit: float) -> Array:
    with np.errstate(over="ignore"):
        return values * unit


def _oriented(model: CP) -> tuple[Array, list[Array]]:
    signs = [np.copysign(1, f[np.abs(f).argmax(axis=0), range(model.rank)]) for f in model.factors[:-1]]
    signs.append(np.copysign(1, model.weights) * np.prod(signs, axis=0))
    return np.abs(model.weights), [sign * factor for sign, factor in zip(signs, model.factors, strict=True)]


def _entangled(model: CP, weight_errors: Array) -> tuple[tuple[int, int], ...]:
    """Those that are nearly parallel or opposite, and those whose weights are both lost in their errors."""
    undecided = itertools.combinations(np.flatnonzero(2 * weight_errors > np.abs(model.weights)).tolist(), 2)
    return tuple(sorted({*model.entangled, *undecided}))


def _warn(name: str, model: FittedCP, data: Data) -> None:
    if not model.converged:
        warn_unconverged(name, model.n_iter, "raise max_iter")
    if model.loss == "none":
        return
    if data.links.islands:
        message = "the observed entries of X fall into parts whose relative scale is unknown; see the standard errors"
    elif model.entangled:
        pairs = ", ".join(f"{a} and {b}" for a, b in model.entangled[:5]) + ", ..." * (len(model.entangled) > 5)
        message = f"components {pairs} cancel each other or cannot be told apart; trust only their sum"
    elif (unknown := np.flatnonzero(np.isinf(model.weight_stderr))).size:
        message = f"the data do not decide component {unknown[0]}, which could be noise; its errors are infinite"
    elif model.explained < 0:
        message = "the fit is further from most of X than zeros are; its noisiest slices may be guesses"
    else:
        return
    warnings.warn(message, AmbiguityWarning, 3)
