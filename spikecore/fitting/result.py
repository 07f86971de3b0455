"""What `fit` returns."""

import math
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spikecore.core.kernels import outer
from spikecore.core.options import Array
from spikecore.core.tensor import as_real_array
from spikecore.fitting.observed import Data
from spikecore.fitting.residuals import Model
from spikecore.fitting.scores import Gentle, Huber, Learned, Reweighting
from spikecore.fitting.scoring import State, huber_score
from spikecore.fitting.uncertainty import assess
from spikecore.spike import Spike, orient

Loss: TypeAlias = Literal["learned", "huber", "gentle", "none"]
_LOSSES: dict[type, Loss] = {Learned: "learned", Huber: "huber", Gentle: "gentle"}


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSpike(Spike):
    """A `Spike` with its uncertainty.

    Attributes
    ----------
    stderr : tuple of ndarray
        A standard error for each entry of each factor; inf where the data say nothing.
    weight_stderr : float
        The weight's standard error.
    detected : bool
        Whether the signal stands out of the noise. If not, the factors mean nothing and all errors are inf.
    loss : str
        What gave the answer: "learned" or "huber" where the noise looks independent, "gentle" where rank one
        is only an approximation, and "none" where nothing was detected.
    """

    stderr: tuple[Array, ...]
    weight_stderr: float
    detected: bool
    loss: Loss
    _weighting: tuple[Reweighting, list[Array], int] = field(repr=False)

    def entry_weights(self, X: ArrayLike) -> Array:
        """Return each entry's pull on the fit relative to least squares: from 0 to 1, or NaN if it is missing.

        `X` is the tensor that was fitted. A learned score has no such weights, so Huber's stand in for it.
        """
        (array, mask), (score, scales, exponent) = as_real_array(X, "X"), self._weighting
        if array.shape != (shape := tuple(map(len, self.factors))):
            raise ValueError(f"X must be the tensor that was fitted, of shape {shape}, not {array.shape}")
        fitted = self.to_tensor()
        with np.errstate(over="ignore"):
            residuals = np.ldexp(array - fitted, -exponent).clip(-1e100, 1e100) / outer(scales)
        weights = score.weights(residuals, np.ldexp(fitted, -exponent))
        return weights if mask is None else np.where(mask, np.nan, weights)


def result(data: Data, outcome: State | Model) -> FittedSpike:
    """Describe a finished fit or, given only a model, the best direction in what looks like noise."""
    tensor = data.tensor
    if isinstance(outcome, State):
        model, score, progress = outcome.model, outcome.score, (outcome.converged, outcome.n_iter)
        raw, weight_error, errors = assess(data, outcome)
    else:
        model, score, progress = outcome, None, (True, 0)
        raw, weight_error, errors = model.with_scales(None), math.inf, [np.full(n, np.inf) for n in tensor.shape]

    def restored(vectors: list[Array], seen: float, unseen: float) -> list[Array]:
        """Put back the slices that were set aside, with one value for those of zeros and one for those never seen."""
        full = [np.where(flags, seen, unseen) for flags in data.seen]
        for mode, vector in enumerate(vectors):
            full[mode][tensor.kept[mode] if tensor.kept else slice(None)] = vector
        return full

    reweighting = score if isinstance(score, Reweighting) else huber_score(data, model)
    return FittedSpike(
        *orient(tensor.to_user_units(raw.weight), restored(raw.vectors, 0.0, 0.0)),
        *progress,
        stderr=tuple(restored(errors, 0.0 if score else np.inf, np.inf)),
        weight_stderr=tensor.to_user_units(weight_error),
        detected=score is not None,
        loss=_LOSSES.get(type(score), "none"),
        _weighting=(reweighting, restored(model.scales or [], 1.0, 1.0), tensor.exponent),
    )
