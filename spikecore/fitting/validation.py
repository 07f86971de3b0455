"""Entries kept from a fit, and how well models predict them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.objective import Model, Objective
from spikecore.fitting.observed import Data, Entries

_SHARE, _MOST = 0.1, 2**14
_LEAST = 100  # Fewer entries could tell nothing, and a tensor so small cannot spare them.


def can_spare(data: Data) -> bool:
    return _SHARE * data.count >= _LEAST


def with_held_out(data: Data) -> Data:
    entries = data.few
    count = min(int(_SHARE * data.count), _MOST, len(entries.values) // 2)
    count = count if can_spare(data) else 0
    return replace(data, held_out=entries[np.random.default_rng(data.seed).choice(len(entries.values), count, False)])


def held_out_losses(judge: Objective, models: Sequence[Model]) -> list[Array]:
    """For each model, the loss of each held-out entry under one objective."""
    entries = _ordinary(judge, models[-1])
    return [judge.at(judge.whiten(model), entries).losses for model in models]


def held_out_errors(judge: Objective, models: Sequence[Model]) -> list[float]:
    """For each model, the root mean square error in the user's units."""
    entries = _ordinary(judge, models[-1])
    errors = (entries.values - model.at(entries) for model in models)
    return [judge.data.unit * math.sqrt(np.mean(error**2)) if error.size else math.nan for error in errors]


def _ordinary(judge: Objective, model: Model) -> Entries:
    """The held-out entries but for the gross errors."""
    assert judge.data.held_out is not None
    terms = judge.at(judge.whiten(model), judge.data.held_out)
    return judge.data.held_out[(terms.psi != 0) | (terms.centred == 0)]


def is_clearly_worse(losses: Array, others: Array) -> bool:
    """By more than two standard errors of the paired difference."""
    difference = losses - others
    return bool(difference.size) and float(difference.sum()) > 2 * math.sqrt(difference.size) * float(difference.std())
