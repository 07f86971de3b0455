"""Find the components: as many as were asked for, or one after another while the data support them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.cp import CP, cp_parameters
from spikecore.fitting.evidence import Candidate, further_component, inflation, is_small
from spikecore.fitting.halves import expected_stability, stability
from spikecore.fitting.objective import Objective
from spikecore.fitting.observed import Data, Entries
from spikecore.fitting.refinement import refine
from spikecore.fitting.solver import ROUGH, Solution
from spikecore.fitting.start import Scores, components
from spikecore.fitting.tuning import gentle, noise_ceiling, pilot, settle
from spikecore.fitting.validation import explained, held_out_error, ordinary, with_held_out

RANK_LIMIT = 20
ONE_SLICE = 0.9  # A factor with this share on one index describes only that slice.
_EXPLAINED = 0.75  # The share of the entries that is taken to be free of gross errors.
_ALIKE = 0.85  # The congruence from which two factors are usually taken for the same.
_LEAST_SHARE = 0.002  # In precise data faint artefacts replicate too, so a component must add this share.
_LARGE_SHARE = 0.1  # Halves choose differently among equal components, until the rank is high enough for all.
_DECISIVE = 0.1  # A rank that leaves this share of the misfit needs no halves, which can miss a sparse component.
_PATIENCE = 3  # Ranks that may fail to replicate, since the last that did, before the search ends.
_DEPENDENT = 1.5  # Residuals with this many times their variance along some factor are not independent noise.
_FIRST_RANKS = 5  # That is looked for up to this rank. A larger model leaves too few directions to compare with.
_LOPSIDED, _GENTLE_STEPS = 30, 40


def least_stability(shape: Sequence[int]) -> float:
    """That of a component whose factors just agree, in each mode but the one that is halved."""
    return _ALIKE ** (sum(size > 1 for size in shape) - 1)


@dataclass(frozen=True)
class RankEvidence:
    """One line of `FittedCP.rank_path`.

    Attributes
    ----------
    rank : int
    strength : float
        The component that this rank adds, over the most that noise would give. Above 1 it stands out.
    held_out_error : float
        The root mean square error, without gross errors, on entries that the fit did not see. NaN if the rank
        was not fitted, or was not chosen from the data.
    stability, explained : float
        As in `FittedCP`, for the rough fit at this rank and its least stable component. NaN as above.
    """

    rank: int
    strength: float
    held_out_error: float = math.nan
    stability: float = math.nan
    explained: float = math.nan


@dataclass(frozen=True, eq=False)
class Rough:
    """A rough fit, with the scores of its residuals and the best next component that they show."""

    model: CP
    objective: Objective
    scores: Scores
    next: Candidate

    @classmethod
    def of(cls, model: CP, objective: Objective, *, thorough: bool = False) -> "Rough":
        scores = Scores.of(objective, objective.whiten(model))
        return cls(model, objective, scores, further_component(objective, model, scores, thorough=thorough))

    @property
    def leftover(self) -> bool:
        return self.next.strength > 1

    @cached_property
    def _dependence(self) -> Array:
        return inflation(self.scores.tensor, self.objective.whiten(self.model).factors)

    @property
    def lopsided(self) -> bool:
        """Along a mode far longer than the rest, a rough fit's own error would pass for dependence."""
        return max(self.objective.data.shape) ** 2 > _LOPSIDED * self.objective.data.size

    @property
    def plain(self) -> bool:
        """Whether the residuals look like independent noise, but for components that are still to come."""
        return self.lopsided or bool(self._dependence.max(initial=1) < _DEPENDENT)

    @property
    def stands_out(self) -> bool:
        """Whether each component is heavier than the model's own residuals could make one."""
        data, whitened = self.objective.data, self.objective.whiten(self.model)
        ceilings = [noise_ceiling(data.shape, column) for column in self._dependence.T]
        level = math.sqrt(self.objective.variance * data.size / data.count)
        return bool(not is_small(data) and np.all(whitened.own_weights > level * np.array(ceilings)))


@dataclass(frozen=True, eq=False)
class Finished:
    """A final fit, the rough one that it came from, and the variance that `refine` returns with it."""

    rough: Rough
    solution: Solution[CP]
    drift: float


@dataclass(frozen=True, eq=False)
class Search:
    data: Data
    empty: CP
    max_iter: int
    report: Callable[[str], object]

    def _fitted(self, data: Data, start: Candidate, before: Objective) -> Rough:
        solution = settle(data, start.model, start.tune, ROUGH, self.max_iter, before)
        return Rough.of(solution.model, solution.objective)

    def one_by_one(self, data: Data) -> Iterator[Rough]:
        """Ranks 0, 1, 2 and so on, each started from the last."""
        rough = Rough.of(self.empty, pilot(data, self.empty, None), thorough=True)
        while True:
            self.report(f"rank {rough.model.rank}: the next component is {rough.next.strength:.2f} times the noise")
            yield rough
            rough = self._fitted(data, rough.next, rough.objective)

    def of_rank(self, rank: int, rng: np.random.Generator) -> list[Rough]:
        """Start all components at once. If that leaves something over, also add them one by one."""
        objective = pilot(self.data, self.empty, None)
        start = components(Scores.of(objective, self.empty), rank, self.empty, rng)
        start = objective.unwhiten(replace(start, weights=start.weights * self.data.size / self.data.count))
        rough = self._fitted(self.data, Candidate(start, math.nan), objective)
        self.report(f"rank {rank}: the next component is {rough.next.strength:.2f} times the noise")
        if not rough.leftover:
            return [rough]
        return [rough, next(rival for rival in self.one_by_one(self.data) if rival.model.rank == rank)]

    def finish(self, roughs: Sequence[Rough]) -> Finished:
        """Refine the fits, and keep the best. Which that will be cannot be told before."""
        return reduce(_better, (fit for rough in roughs for fit in self._refined(rough)))

    def _refined(self, rough: Rough) -> Iterator[Finished]:
        """The fit itself and, if a component is left over that could displace one of its own, that exchange.

        The search's loss prefers a component on many entries to a heavier one on few, so the final loss looks again.
        """
        approximate = rough.leftover or rough.next.dependent
        own, drift = refine(self.data, rough.model, rough.objective, approximate, self.max_iter)
        yield Finished(rough, own, drift)
        if rough.leftover:
            start = Rough.of(own.model, own.objective).next.model
            larger = settle(self.data, start, gentle, ROUGH, self.max_iter, own.objective)
            if (kept := _all_but_the_least(larger.model)).max() == rough.model.rank:
                yield Finished(rough, *refine(self.data, larger.model[kept], larger.objective, True, self.max_iter))

    def choosing_rank(self) -> tuple[Rough, list[RankEvidence], bool]:
        """The components that are really there, the evidence, and whether the limit ended the search.

        If they leave independent noise, they are those that stand out of it. If not, they are those that replicate.
        """
        data, standing, replicating, failures = with_held_out(self.data), 0, 0, 0
        measured = False
        fits: list[Rough] = []
        models: list[CP] = []
        path: list[RankEvidence] = []
        for rank, rough in enumerate(self.one_by_one(data)):
            measured = measured or (rank <= _FIRST_RANKS and not rough.plain)
            line, model, entries = self._evidence(
                rough, fits[-1].next.strength if fits else math.nan, measured=measured
            )
            # A component is judged again by each larger model, in whose noise those after it no longer count.
            standing = rank if (line.strength > 1 and standing == rank - 1) or (rank and rough.stands_out) else standing
            # On the same entries, since a smaller model may take a sparse component for gross errors.
            before = max((explained(smaller, entries) for smaller in models[-_PATIENCE:]), default=0)
            gain, decisive = 1 - before / max(line.explained, 1e-9), 1 - line.explained < _DECISIVE * (1 - before)
            if (
                (decisive or line.stability >= least_stability(data.shape))
                and gain >= _LEAST_SHARE
                and not rough.model.entangled
            ):
                replicating, failures = rank, 0
            elif gain < _LARGE_SHARE and not (rough.leftover and (rough.plain or not measured)):
                failures += 1
            fits, models, path = [*fits, rough], [*models, model], [*path, line]
            full = rank == RANK_LIMIT or (rank and 2 * cp_parameters(data.shape, rank + 1) > data.count)
            if (
                full
                or failures == _PATIENCE
                or not (rough.leftover or (rough.next.dependent and not (rank and rough.lopsided)))
            ):
                break
        last = fits[standing]
        in_noise = not last.model.entangled and (full or not last.leftover)
        in_noise = in_noise and (
            not measured or (last.plain and path[standing].stability >= least_stability(data.shape))
        )
        chosen = last if in_noise or math.isnan(line.stability) else fits[max(replicating, min(standing, 1))]
        at_limit = bool(full and chosen is rough and rough.leftover)
        return chosen, [*path, RankEvidence(rank + 1, rough.next.strength)], at_limit

    def _evidence(self, rough: Rough, strength: float, *, measured: bool) -> tuple[RankEvidence, CP, Entries]:
        """Also returns the fit that it describes, and a sample of entries without that fit's gross errors."""
        model, objective = rough.model, rough.objective
        if not measured:
            stabilities = expected_stability(objective, model)
        else:  # The search's loss fits the typical entries of an approximation, and not the tensor.
            solution = settle(objective.data, model, gentle, ROUGH, _GENTLE_STEPS, objective)
            model, objective = solution.model, solution.objective
            self.report(f"rank {model.rank}: fitting halves")
            stabilities = stability(objective, model)
        least = float(stabilities.min()) if model.rank else math.nan
        entries = ordinary(objective, model, objective.data.few)
        line = RankEvidence(model.rank, strength, held_out_error(objective, model), least, explained(model, entries))
        return line, model, entries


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
