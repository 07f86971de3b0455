"""The function that every fit minimises, and the pass over the tensor that evaluates it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikecore.core.options import Array
from spikecore.core.tensor import Box
from spikecore.fitting.data.observed import Data, Entries
from spikecore.fitting.data.products import SumOfOuter, contract_all
from spikecore.fitting.models.cp import CP, Point
from spikecore.fitting.noise.losses import Loss
from spikecore.fitting.noise.tail import spread


@dataclass(frozen=True, eq=False)
class Terms:
    """For some entries: ``r / (s * g)`` less the loss's centre, g unless it is 1, and their own caps if any."""

    centred: Array
    loss: Loss
    widening: Array | None
    cap: Array | None

    @property
    def psi(self) -> Array:
        return self.loss.psi(self.centred, self.cap)

    def losses_and_scores(self) -> tuple[Array, Array]:
        """``g**2 * rho`` and ``g * psi``."""
        rho, psi = self.loss(self.centred, self.cap)
        if self.widening is not None:
            rho *= np.square(self.widening)
            psi *= self.widening
        return rho, psi

    @property
    def losses(self) -> Array:
        return self.losses_and_scores()[0]

    @property
    def scores(self) -> Array:
        return self.losses_and_scores()[1]


@dataclass(frozen=True, eq=False)
class Objective:
    """The sum over observed entries of ``g**2 * rho(r / (s * g)) / slope``, for residuals r.

    s is the outer product of `scales`, and whitening is division by it. ``g = 1 + growth * |reference|`` widens the
    loss where a fixed, whitened model is large. Whatever the scales, the loss is constant once r passes `gross`.
    The mean curvature is 1, as for half a sum of squares. A CP model also pays `penalty` for each unit of weight.
    """

    data: Data
    loss: Loss
    scales: list[Array] | None = None
    growth: float = 0.0
    reference: CP | None = None
    gross: float = math.inf
    variance: float = 1.0  # Of the scores. A fall in the objective, divided by this, is a gain in log-likelihood.
    penalty: float = 0.0

    @property
    def largest_residual(self) -> float:
        """Past this, in the data's own units, a residual is a gross error."""
        return self.gross if self.scales or self.growth else self.loss.gross

    def whiten(self, model: CP) -> CP:
        return model.scaled(self._inverses) if self.scales else model

    def unwhiten(self, model: CP) -> CP:
        return model.scaled(self.scales) if self.scales else model

    @cached_property
    def _inverses(self) -> list[Array]:
        return [1 / scale for scale in self.scales or []]

    @cached_property
    def dtype(self) -> np.dtype:
        """Residuals are formed in the faster type too, unless its rounding would come near the noise."""
        faint = self.variance < (1e-3 * spread(self.data.few.values)) ** 2
        return self.data.dtype if faint else self.data.precision

    def in_boxes(self, model: CP, numbers: Iterable[int]) -> Iterator[tuple[int, Terms]]:
        data, fitted = self.data, model.predictor(self.dtype)
        inverse = SumOfOuter([part[:, None] for part in self._inverses], self.dtype) if self.scales else None
        reference = self.reference.predictor(data.precision) if self.reference else None
        for number in numbers:
            values, box = data.values(number, self.dtype), data.boxes[number]
            parts = inverse(box) if inverse else None, fitted(box), reference(box) if reference else None
            yield number, self._terms(values, *parts, data.precision)

    def at(self, model: CP, entries: Entries) -> Terms:
        inverse = entries.product(self._inverses) if self.scales else None
        reference = self.reference.at(entries) if self.reference else None
        return self._terms(entries.values, inverse, model.at(entries), reference, entries.values.dtype)

    def _terms(
        self, values: Array, inverse: Array | None, fitted: Array, reference: Array | None, precision: np.dtype
    ) -> Terms:
        """Overwrites `fitted` and `reference`."""
        values = values if inverse is None else values * inverse
        centred, widening, cap = np.subtract(values, fitted, out=fitted).astype(precision, copy=False), None, None
        if reference is not None:
            widening = np.abs(reference, out=reference)
            widening *= self.growth
            widening += 1
            centred /= widening
        if self.loss.centre:
            centred -= self.loss.centre
        if self.gross < math.inf:
            cap = np.asarray(
                self.gross * (1 if inverse is None else inverse) / (1 if widening is None else widening), precision
            )
        return Terms(centred, self.loss, widening, cap)

    def ignoring(self, number: int, *blocks: Array) -> tuple[Array, ...]:
        """Set the gaps of a box to 0, in place."""
        if not self.data.complete:
            present = self.data.present(number)
            for block in blocks:
                block *= present
        return blocks

    def scores(self, model: CP, numbers: Iterable[int], values: list[float]) -> Iterator[tuple[Box, Array]]:
        """Yield ``g * psi`` box by box, and append each box's sum of ``g**2 * rho`` to `values`."""
        for number, terms in self.in_boxes(model, numbers):
            losses, scores = self.ignoring(number, *terms.losses_and_scores())
            values.append(float(losses.sum()))
            yield self.data.boxes[number], scores

    def evaluate(self, model: CP) -> Point:
        values: list[float] = []
        sums = contract_all(self.data, lambda numbers: self.scores(model, numbers, values), model.factors)
        # Without a cost, components that cancel each other can grow without end. One alone cannot.
        rate = self.penalty * (1 - 1 / model.rank) if model.rank and model.only_mode is None else 0.0
        cost, slope = rate * np.sign(model.weights), self.loss.slope
        gradient = [cost * factor - part / slope for part, factor in zip(sums, model.factors, strict=True)]
        return Point(model, sum(sorted(values)) / slope + float(cost @ model.weights), gradient)
