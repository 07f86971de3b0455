"""The function that every fit minimises, and the pass over the tensor that evaluates it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from spikecore.core.options import Array
from spikecore.core.tensor import Box
from spikecore.fitting.losses import Loss
from spikecore.fitting.observed import Data, Entries, Slabs
from spikecore.fitting.products import SumOfOuter
from spikecore.fitting.tail import spread


class Model(Protocol):
    """What the engine asks of a low-rank model."""

    @property
    def rank(self) -> int: ...
    @property
    def parameters(self) -> int: ...
    def predictor(self, dtype: np.dtype) -> Callable[[Box], Array]: ...
    def at(self, entries: Entries) -> Array: ...
    def leverage(self, entries: Entries) -> Array: ...
    def share_of_a_constant(self, data: Data) -> float: ...
    def scaled(self, scales: Sequence[Array]) -> Self: ...
    def gradient(self, data: Data, pulls: Slabs) -> list[Array]: ...
    def penalised(self, value: float, downhill: list[Array], penalty: float) -> "Point[Any]": ...
    def steps(self, data: Data) -> "list[Callable[[Point[Any]], Step[Any]]]": ...


M = TypeVar("M", bound=Model)
# Given a damping, 0 for none: a proposed model, and the fall in the objective that it promises.
Step: TypeAlias = Callable[[float], tuple[M, float]]


def dense(model: Model, shape: Sequence[int], dtype: np.dtype) -> Array:
    return model.predictor(dtype)(tuple(map(slice, shape)))


@dataclass(frozen=True, eq=False)
class Point(Generic[M]):
    """A model of the whitened data, the objective there, and its gradient with the sign reversed."""

    model: M
    value: float
    downhill: list[Array]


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

    def losses_and_pulls(self) -> tuple[Array, Array]:
        """``g**2 * rho`` and ``g * psi``."""
        rho, psi = self.loss(self.centred, self.cap)
        if self.widening is not None:
            rho *= np.square(self.widening)
            psi *= self.widening
        return rho, psi

    @property
    def losses(self) -> Array:
        return self.losses_and_pulls()[0]

    @property
    def pulls(self) -> Array:
        return self.losses_and_pulls()[1]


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
    reference: Model | None = None
    gross: float = math.inf
    variance: float = 1.0  # Of the pulls. A fall in the objective, divided by this, is a gain in log-likelihood.
    penalty: float = 0.0

    @property
    def largest_residual(self) -> float:
        """Past this, in the data's own units, a residual is a gross error."""
        return self.gross if self.scales or self.growth else self.loss.gross

    def whiten(self, model: M) -> M:
        return model.scaled(self._inverses) if self.scales else model

    def unwhiten(self, model: M) -> M:
        return model.scaled(self.scales) if self.scales else model

    @cached_property
    def _inverses(self) -> list[Array]:
        return [1 / scale for scale in self.scales or []]

    @cached_property
    def dtype(self) -> np.dtype:
        """Residuals are formed in the faster type too, unless its rounding would come near the noise."""
        faint = self.variance < (1e-3 * spread(self.data.few.values)) ** 2
        return self.data.dtype if faint else self.data.precision

    def in_boxes(self, model: Model, numbers: Iterable[int]) -> Iterator[tuple[int, Terms]]:
        data, fitted = self.data, model.predictor(self.dtype)
        inverse = SumOfOuter([part[:, None] for part in self._inverses], self.dtype) if self.scales else None
        reference = self.reference.predictor(data.precision) if self.reference else None
        for number in numbers:
            values, box = data.values(number, self.dtype), data.boxes[number]
            parts = inverse(box) if inverse else None, fitted(box), reference(box) if reference else None
            yield number, self._terms(values, *parts, data.precision)

    def at(self, model: Model, entries: Entries) -> Terms:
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
        """Set the gaps and the held-out entries of a box to 0, in place."""
        present = None if self.data.complete else self.data.present(number)
        for block in blocks:
            if present is not None:
                block *= present
            if self.data.hidden:
                block[self.data.hidden[number]] = 0
        return blocks

    def pulls(self, model: Model, numbers: Iterable[int], values: list[float]) -> Iterator[tuple[Box, Array]]:
        """Yield ``g * psi`` box by box, and append each box's sum of ``g**2 * rho`` to `values`."""
        for number, terms in self.in_boxes(model, numbers):
            losses, pulls = self.ignoring(number, *terms.losses_and_pulls())
            values.append(float(losses.sum()))
            yield self.data.boxes[number], pulls

    def value(self, model: Model) -> float:
        """Without the penalty."""

        def total(numbers: Sequence[int]) -> float:
            return sum(float(self.ignoring(k, terms.losses)[0].sum()) for k, terms in self.in_boxes(model, numbers))

        return sum(self.data.on_all_cores(total)) / self.loss.slope

    def evaluate(self, model: M) -> Point[M]:
        values: list[float] = []
        downhill = model.gradient(self.data, lambda numbers: self.pulls(model, numbers, values))
        for part in downhill:
            part /= self.loss.slope
        return model.penalised(sum(sorted(values)) / self.loss.slope, downhill, self.penalty)
