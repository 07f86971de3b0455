"""Find the components: as many as were asked for, or one after another while the data support them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.cp import CP, cp_parameters
from spikecore.fitting.evidence import Candidate, further_component
from spikecore.fitting.objective import Objective
from spikecore.fitting.observed import Data
from spikecore.fitting.refinement import refine
from spikecore.fitting.solver import ROUGH, Solution
from spikecore.fitting.start import Scores, components
from spikecore.fitting.tuning import gentle, monotone, pilot, settle
from spikecore.fitting.validation import held_out_errors, held_out_losses, is_clearly_worse, with_held_out

RANK_LIMIT = 20
_ONE_SLICE = 0.9  # A factor with this share on one index describes only that slice.
_EXPLAINED = 0.75  # The share of the entries that is taken to be free of gross errors.
_SPLITTING = 0.6  # The cosine between two components at which they begin to be pieces of one.
_ELBOW = 3  # The least factor by which the held-out error falls at an elbow.
_PATIENCE = 3  # Ranks in a row that may be neither kept nor of clear help before the search ends.
_WORTHWHILE = 0.9  # A rank that cuts the held-out loss to this share needs no other evidence.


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
    """

    rank: int
    strength: float
    held_out_error: float = math.nan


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
        """Add components while they stand out or help to predict, and keep the last rank that earned its place.

        Also returns whether the limit ended the search.
        """
        data, fits, strengths, chosen = with_held_out(self.data), [], [math.nan], None
        objectives, last_gain = [], 0
        for rough in self.one_by_one(data):
            fits.append(rough.model)
            objectives.append(rough.objective)
            strengths.append(rough.next.strength)
            rank, judge = rough.model.rank, gentle(data, rough.model, rough.objective)
            losses = held_out_losses(judge, fits)
            if chosen is None or _is_better_rank(rough.model, strengths[rank], losses, chosen.model.rank):
                chosen = rough
            helped = rank and is_clearly_worse(*losses[-2:])
            last_gain = rank if helped or chosen is rough else last_gain
            rewarding = rough.leftover or (helped and rough.next.dependent)
            full = rank == RANK_LIMIT or (rank and 2 * cp_parameters(data.shape, rank + 1) > data.count)
            if full or not rewarding or rank - last_gain == _PATIENCE:
                break
        assert chosen is not None
        errors = [*held_out_errors(judge, fits), math.nan]
        if (elbow := _elbow(fits, errors[:-1])) < chosen.model.rank:
            model, objective = fits[elbow], objectives[elbow]
            # Light components may have entered before a heavy one, and are not needed once it is there.
            while model.rank > 2:
                fewer = settle(data, model[_all_but_the_least(model)], monotone, ROUGH, self.max_iter, objective)
                if (error := held_out_errors(judge, [fewer.model, fits[-1]])[0]) > 2 * errors[elbow]:
                    break
                model, objective, errors[fewer.model.rank] = fewer.model, fewer.objective, error
            chosen = Rough.of(model, objective)
        path = [RankEvidence(rank, *pair) for rank, pair in enumerate(zip(strengths, errors, strict=True))]
        return chosen, path, bool(full and chosen is rough and rewarding)


def _elbow(fits: list[CP], errors: list[float]) -> int:
    """The rank that did more for the held-out error than all later ones together, if those split its components.

    Otherwise the last. The first component is often only a baseline, and does not count.
    """
    for rank in range(2, len(fits) - 1):
        steep = errors[rank - 1] > errors[rank] * max(_ELBOW, errors[rank] / min(errors[rank:]))
        if steep and any(later.pairs_beyond(_SPLITTING) for later in fits[rank + 1 :]):
            return rank
    return len(fits) - 1


def _is_better_rank(model: CP, strength: float, losses: list[Array], so_far: int) -> bool:
    """`losses` has the held-out losses of every rank up to the model's."""
    best = min(losses, key=np.sum)
    if (
        losses[-1] is best
        and best.sum() < _WORTHWHILE * losses[so_far].sum()
        and is_clearly_worse(losses[so_far], best)
    ):
        return True
    return strength > 1 and not model.entangled and not is_clearly_worse(losses[-1], best)


def _better(first: Finished, second: Finished) -> Finished:
    """Each would win under its own objective, so they are compared by squares, on entries that one of them explains."""
    entries = first.solution.objective.data.many
    sizes = np.abs([entries.values - fit.solution.model.at(entries) for fit in (first, second)])
    ours, theirs = np.sum(sizes[:, sizes.min(axis=0) <= np.quantile(sizes.min(axis=0), _EXPLAINED)] ** 2, axis=1)
    return first if ours <= theirs else second


def _all_but_the_least(model: CP) -> Array:
    """By their own weights; but a component that only describes an outlying slice is the first to go."""
    confined = [np.max(factor**2, axis=0) > _ONE_SLICE for factor in model.factors if len(factor) > 2 * model.rank]
    return np.argsort(-np.where(np.any(confined, axis=0), 0, model.own_weights))[:-1]
