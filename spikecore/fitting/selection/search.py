"""Find the components: as many as were asked for, or one after another while the data support them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.data.observed import Data
from spikecore.fitting.inference.halves import afresh, expected_stability, least_stability, stability
from spikecore.fitting.inference.misfit import explained, held_out_error, ordinary
from spikecore.fitting.models.cp import CP, cp_parameters
from spikecore.fitting.noise.tuning import gentle, is_exact, pilot, settle
from spikecore.fitting.selection.evidence import Candidate, further_component, inflation
from spikecore.fitting.selection.larger import LargerModel
from spikecore.fitting.selection.start import Scores, components
from spikecore.fitting.solver.descent import ROUGH, Solution, minimise
from spikecore.fitting.solver.objective import Objective
from spikecore.fitting.solver.refinement import refine

RANK_LIMIT = 20
ONE_SLICE = 0.9  # A factor with this share on one index describes only that slice.
_EXPLAINED = 0.75  # The share of the entries that is taken to be free of gross errors.
_LEAST_SHARE = 0.002  # In precise data faint artefacts replicate too, so a component must add this share.
_LARGE_SHARE = 0.1  # Halves choose differently among equal components, until the rank is high enough for all.
_PATIENCE = 3  # Ranks that may fail to replicate, since the last that did, before the search ends.
_DEPENDENT = 1.5  # Residuals with this many times their variance along some factor are not independent noise.
_FIRST_RANKS = 5  # That is looked for up to this rank. A larger model leaves too few directions to compare with.
_WILD = 3  # A fit whose mean square is this many times larger in the gaps may have run wild there.
_GENTLE_STEPS, _ROUGH_STEPS = 40, 60


@dataclass(frozen=True)
class RankEvidence:
    """One line of `FittedCP.rank_path`.

    Attributes
    ----------
    rank : int
    strength : float
        The component that this rank adds, over the most that noise would give. Above 1 it stands out.
    held_out_error : float
        The root mean square error, without gross errors, in predicting an entry from all the others. NaN if the
        rank was not fitted, or was not chosen from the data.
    stability, explained : float
        As in `FittedCP`, for the rough fit at this rank and its least stable component. NaN as above.
    objection : str
        For a rank above the chosen one, why it was not: "noise" if its component does not stand out, "unstable",
        "adds little", "entangled", or "limit" if the search ended below it. Otherwise empty.
    """

    rank: int
    strength: float
    held_out_error: float = math.nan
    stability: float = math.nan
    explained: float = math.nan
    objection: str = ""


@dataclass(frozen=True, eq=False)
class Rough:
    """A rough fit, with the scores of its residuals and the best next component that they show."""

    model: CP
    objective: Objective
    scores: Scores
    next: Candidate

    @property
    def leftover(self) -> bool:
        return self.next.strength > 1

    @cached_property
    def exact(self) -> bool:
        return is_exact(self.model, self.objective.data)

    @cached_property
    def plain(self) -> bool:
        """Whether the residuals look like independent noise, but for components that are still to come."""
        dependence = inflation(self.scores.tensor, self.objective.whiten(self.model).factors)
        return self.exact or self.objective.data.lopsided or bool(dependence.max(initial=1) < _DEPENDENT)


@dataclass(frozen=True, eq=False)
class Finished:
    """A final fit, the rough one that it came from, and the variance that `refine` returns with it."""

    rough: Rough
    solution: Solution
    drift: float


@dataclass(frozen=True, eq=False)
class _Step:
    """One rank of the search: its fit, the one that `line` describes, and the most that a `smaller` one explains."""

    rough: Rough
    gentle: Rough
    line: RankEvidence
    smaller: float

    @property
    def gain(self) -> float:
        return 1 - self.smaller / max(self.line.explained, 1e-9)

    @property
    def stable(self) -> bool:
        allowance = _LARGE_SHARE * (self.gain >= _LARGE_SHARE)
        return self.line.stability >= (1 - allowance) * least_stability(self.rough.objective.data.shape)

    @property
    def objection(self) -> str:
        """Why it does not replicate, if it does not."""
        flaws = {
            "adds little": self.gain < _LEAST_SHARE,
            "entangled": self.gentle.model.entangled,
            "unstable": not self.stable,
        }
        return next((name for name, found in flaws.items() if found), "")


@dataclass(frozen=True, eq=False)
class Search:
    data: Data
    empty: CP
    max_iter: int
    report: Callable[[str], object]
    rated: bool = True  # Whether the result will tell its stability, which can cost halves of its own.

    @cached_property
    def _larger(self) -> LargerModel:
        return LargerModel(self.data, self.empty)

    def _rough(self, model: CP, objective: Objective) -> Rough:
        scores = Scores.of(objective, objective.whiten(model))
        found = further_component(objective, model, scores, self._larger, thorough=not model.rank)
        return Rough(model, objective, scores, found)

    def _fitted(self, start: Candidate, before: Objective) -> Rough:
        solution = settle(self.data, start.model, start.tune, ROUGH, min(self.max_iter, _ROUGH_STEPS), before)
        return self._rough(solution.model, solution.objective)

    def one_by_one(self) -> Iterator[Rough]:
        """Ranks 0, 1, 2 and so on, each started from the last."""
        rough = self._rough(self.empty, pilot(self.data, self.empty, None))
        while True:
            self.report(f"rank {rough.model.rank}: the next component is {rough.next.strength:.2f} times the noise")
            yield rough
            rough = self._fitted(rough.next, rough.objective)

    def of_rank(self, rank: int, rng: np.random.Generator) -> list[Rough]:
        """Start all components at once. If that leaves something over, also add them one by one."""
        objective = pilot(self.data, self.empty, None)
        start = components(Scores.of(objective, self.empty), rank, self.empty, rng)
        start = objective.unwhiten(replace(start, weights=start.weights * self.data.size / self.data.count))
        rough = self._fitted(Candidate(start, math.nan), objective)
        self.report(f"rank {rank}: the next component is {rough.next.strength:.2f} times the noise")
        if not rough.leftover:
            return [rough]
        return [rough, next(rival for rival in self.one_by_one() if rival.model.rank == rank)]

    def finish(self, roughs: Sequence[Rough]) -> Finished:
        """Refine the fits, and keep the best. Which that will be cannot be told before."""
        return reduce(_better, (fit for rough in roughs for fit in self._refined(rough)))

    def _refined(self, rough: Rough) -> Iterator[Finished]:
        """The fit itself and, if a component is left over that could displace one of its own, that exchange.

        The search's loss prefers a component on many entries to a heavier one on few, so the final loss looks again.
        """
        approximate = rough.leftover or rough.next.dependent
        own, drift = refine(self.data, rough.model, rough.objective, approximate, self.max_iter)
        yield Finished(rough, self._tamed(own), drift)
        if rough.leftover:
            start = self._rough(own.model, own.objective).next.model
            larger = settle(self.data, start, gentle, ROUGH, self.max_iter, own.objective)
            if (kept := _all_but_the_least(larger.model)).max() == rough.model.rank:
                yield Finished(rough, *refine(self.data, larger.model[kept], larger.objective, True, self.max_iter))

    def _tamed(self, solution: Solution) -> Solution:
        """A loading that few entries support can run wild in the gaps. If the data allow it, the priors decide."""
        data, model, larger = self.data, solution.model, self._larger
        if data.complete or not (larger.is_fitted or _in_the_gaps(model, data) > _WILD):
            return solution
        nearest = larger.rewritten(model.rank)
        if not nearest or larger.prefers(model, nearest) or _in_the_gaps(model + -nearest, data) < _WILD**2:
            return solution
        return replace(minimise(solution.objective, nearest, ROUGH, 0), converged=True)

    def choosing_rank(self) -> tuple[Rough, list[RankEvidence], bool]:
        """The components that are really there, the evidence, and whether the limit ended the search.

        If they leave independent noise, they are those that stand out of it. If not, they are those that replicate.
        """
        data, steps, failures, measured = self.data, list[_Step](), 0, False
        standing = replicating = 0
        for rank, rough in enumerate(self.one_by_one()):
            measured = measured or (rank <= _FIRST_RANKS and not rough.plain)
            steps.append(step := self._step(rough, steps, measured=measured))
            if rough.exact or (step.line.strength > 1 and standing == rank - 1):
                standing = rank
            promising = rough.leftover and (not measured or (rough.plain and not rough.objective.growth))
            if not step.objection:
                replicating, failures = rank, 0
            elif step.gain < _LARGE_SHARE and not promising:
                failures += 1
            full = rank == RANK_LIMIT or (rank > 0 and 2 * cp_parameters(data.shape, rank + 1) > data.count)
            more = rough.leftover or (rough.next.dependent and not (rank and data.lopsided))
            if full or failures == _PATIENCE or not more:
                break
        last = steps[standing]
        complete = (full or not last.rough.leftover) and (last.rough.exact or not last.rough.model.entangled)
        in_noise = complete and (not measured or (last.rough.plain and last.stable))
        in_noise = in_noise or math.isnan(step.line.stability)  # No mode is long enough to halve.
        chosen = last.rough if in_noise else steps[max(replicating, min(standing, 1))].gentle
        path = [
            replace(one.line, objection="noise" if in_noise else one.objection) if k > chosen.model.rank else one.line
            for k, one in enumerate(steps)
        ]
        following = RankEvidence(rank + 1, rough.next.strength, objection="limit" if rough.leftover else "noise")
        return chosen, [*path, following], full and chosen.model.rank == rank and rough.leftover

    def _step(self, rough: Rough, before: list[_Step], *, measured: bool) -> _Step:
        model, objective = rough.model, rough.objective
        if not measured or rough.exact:
            stabilities = expected_stability(objective, model)
        else:  # The search's loss fits the typical entries of an approximation, and not the tensor.
            self.report(f"rank {model.rank}: fitting halves")
            start = model if model.nonnegative else afresh(gentle(self.data, model, objective), model)
            solution = settle(self.data, start, gentle, ROUGH, _GENTLE_STEPS, objective)
            model, objective = solution.model, solution.objective
            stabilities = stability(objective, model)
        entries = ordinary(objective, model, self.data.few)
        line = RankEvidence(
            rank=model.rank,
            strength=before[-1].rough.next.strength if before else math.nan,
            held_out_error=held_out_error(objective, model, entries),
            stability=float(stabilities.min()) if model.rank else math.nan,
            explained=explained(model, entries),
        )
        # On the same entries, since a smaller model may take a sparse component for gross errors.
        smaller = max((explained(step.gentle.model, entries) for step in before[-_PATIENCE:]), default=0)
        return _Step(rough, replace(rough, model=model, objective=objective), line, smaller)


def _in_the_gaps(model: CP, data: Data) -> float:
    """The model's mean square there, over that at the observed entries."""
    seen = float(np.mean(model.at(data.many) ** 2))
    return (model.energy - seen * data.count) / (data.size - data.count) / (seen or math.inf)


def _better(first: Finished, second: Finished) -> Finished:
    """Each would win under its own objective, so they are compared by squares, on entries that one of them explains."""
    entries = first.solution.objective.data.many
    sizes = np.abs([entries.values - fit.solution.model.at(entries) for fit in (first, second)])
    ours, theirs = np.sum(sizes[:, sizes.min(axis=0) <= np.quantile(sizes.min(axis=0), _EXPLAINED)] ** 2, axis=1)
    return first if ours <= theirs else second


def _all_but_the_least(model: CP) -> Array:
    """By their own weights; but a component that only describes an outlying slice is the first to go."""
    confined = [np.max(factor**2, axis=0) > ONE_SLICE for factor in model.factors if len(factor) > 2 * model.rank]
    return np.argsort(-np.where(np.any(confined, axis=0), 0, model.own_weights))[:-1]
