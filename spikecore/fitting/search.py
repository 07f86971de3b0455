"""Find the components: as many as were asked for, or one after another while the data support them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from spikecore.fitting.cp import CP, cp_parameters
from spikecore.fitting.evidence import ROUGH, Candidate, further_component
from spikecore.fitting.objective import Objective
from spikecore.fitting.observed import Data
from spikecore.fitting.start import Scores, components
from spikecore.fitting.tuning import gentle, pilot, settle
from spikecore.fitting.validation import held_out_errors, held_out_losses, is_clearly_worse, with_held_out

RANK_LIMIT = 20
_PATIENCE = 3  # Ranks in a row that may be passed over before the search ends.
_WORTH_ENTANGLING = 0.9  # Components that cannot be told apart must cut the held-out loss to this share.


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
    def of(cls, model: CP, objective: Objective) -> "Rough":
        scores = Scores.of(objective, objective.whiten(model))
        return cls(model, objective, scores, further_component(objective, model, scores))

    @property
    def leftover(self) -> bool:
        return self.next.strength > 1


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
        rough = Rough.of(self.empty, pilot(data, self.empty, None))
        while True:
            self.report(f"rank {rough.model.rank}: the next component is {rough.next.strength:.2f} times the noise")
            yield rough
            rough = self._fitted(data, rough.next, rough.objective)

    def of_rank(self, rank: int, rng: np.random.Generator) -> tuple[Rough, list[RankEvidence]]:
        """Start all components at once. If that leaves something over, see whether one by one does better."""
        objective = pilot(self.data, self.empty, None)
        start = components(Scores.of(objective, self.empty), rank, self.empty, rng)
        start = objective.unwhiten(replace(start, weights=start.weights * self.data.size / self.data.count))
        rough = self._fitted(self.data, Candidate(start, math.nan), objective)
        self.report(f"rank {rank}: the next component is {rough.next.strength:.2f} times the noise")
        if rough.leftover:
            rival = next(rough for rough in self.one_by_one(self.data) if rough.model.rank == rank)
            rough = self.better(rough, rival)
        return rough, [RankEvidence(rank + 1, rough.next.strength)]

    def better(self, first: Rough, second: Rough) -> Rough:
        """Each has scales of its own, so they are compared under both."""
        margin = 0.0
        for judge in (first.objective, second.objective):
            ours, theirs = (judge.evaluate(judge.whiten(rough.model)).value for rough in (first, second))
            margin += (theirs - ours) / judge.variance
        return first if margin >= 0 else second

    def choosing_rank(self) -> tuple[Rough, list[RankEvidence], bool]:
        """The highest rank whose components all stand out, unless a lower one predicts clearly better.

        Also returns whether the limit ended the search.
        """
        data, fits, strengths, chosen = with_held_out(self.data), [], [math.nan], None
        for rough in self.one_by_one(data):
            fits.append(rough.model)
            strengths.append(rough.next.strength)
            rank, judge = rough.model.rank, gentle(data, rough.model, rough.objective)
            losses = held_out_losses(judge, fits)
            best = min(losses, key=np.sum)
            worthwhile = chosen and losses[-1].sum() < _WORTH_ENTANGLING * losses[chosen.model.rank].sum()
            sound = strengths[rank] > 1 and not is_clearly_worse(losses[-1], best)
            if chosen is None or (sound and (worthwhile or not rough.model.entangled)):
                chosen = rough
            rewarding = rough.leftover or (rank and rough.next.dependent and is_clearly_worse(*losses[-2:]))
            full = rank == RANK_LIMIT or (rank and 2 * cp_parameters(data.shape, rank + 1) > data.count)
            if full or not rewarding or rank - chosen.model.rank == _PATIENCE:
                break
        assert chosen is not None
        errors = [*held_out_errors(judge, fits), math.nan]
        path = [RankEvidence(rank, *pair) for rank, pair in enumerate(zip(strengths, errors, strict=True))]
        return chosen, path, bool(full and chosen is rough and rewarding)
