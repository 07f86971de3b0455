"""How well a model accounts for the entries, and predicts some that were kept from its fit."""

import math
from dataclasses import replace

import numpy as np

from spikecore.fitting.objective import Model, Objective
from spikecore.fitting.observed import Data, Entries

_SHARE, _MOST = 0.1, 2**14
_LEAST = 100  # Fewer entries could tell nothing, and a tensor so small cannot spare them.


def with_held_out(data: Data) -> Data:
    entries = data.few
    count = min(int(_SHARE * data.count), _MOST, len(entries.values) // 2)
    count = count if _SHARE * data.count >= _LEAST else 0
    return replace(data, held_out=entries[np.random.default_rng(data.seed).choice(len(entries.values), count, False)])


def held_out_error(objective: Objective, model: Model) -> float:
    """The root mean square, in the user's units."""
    assert objective.data.held_out is not None
    entries = ordinary(objective, model, objective.data.held_out)
    errors = entries.values - model.at(entries)
    return objective.data.unit * math.sqrt(np.mean(errors**2)) if errors.size else math.nan


def explained(model: Model, entries: Entries) -> float:
    """The share of the sum of squares that the model accounts for."""
    errors = entries.values - model.at(entries)
    return 1 - float(errors @ errors / (entries.values @ entries.values)) if entries.values.any() else 0.0


def ordinary(objective: Objective, model: Model, entries: Entries) -> Entries:
    """The entries but for the gross errors."""
    kept = np.abs(entries.values - model.at(entries)) <= objective.largest_residual
    return entries if kept.all() else entries[kept]
