"""How well a model accounts for the entries, and would predict one that it had not seen."""

import math

import numpy as np

from spikecore.fitting.data.observed import Entries
from spikecore.fitting.models.cp import CP
from spikecore.fitting.solver.objective import Objective


def held_out_error(objective: Objective, model: CP, entries: Entries) -> float:
    """The root mean square, in the user's units, by the formula for leaving out one entry at a time."""
    data = objective.data
    leverage = objective.whiten(model).leverage(entries) * data.size / data.count
    errors = (entries.values - model.at(entries)) / (1 - leverage.clip(max=0.5))
    return data.unit * math.sqrt(np.mean(errors**2)) if errors.size else math.nan


def explained(model: CP, entries: Entries) -> float:
    """The share of the sum of squares that the model accounts for."""
    errors = entries.values - model.at(entries)
    return 1 - float(errors @ errors / (entries.values @ entries.values)) if entries.values.any() else 0.0


def ordinary(objective: Objective, model: CP, entries: Entries) -> Entries:
    """The entries but for the gross errors."""
    rounding = 1e-6 * np.abs(fitted := model.at(entries)).max()
    kept = np.abs(entries.values - fitted) <= max(objective.largest_residual, rounding)
    return entries if kept.all() else entries[kept]
