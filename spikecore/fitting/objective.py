"""The function that every fit minimises, and the pass over the tensor that evaluates it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from spikecore.core.kernels import outer
from spikecore.core.machine import thread_count
from spikecore.core.options import Array
from spikecore.core.tensor import Box
from spikecore.fitting.losses import Loss
from spikecore.fitting.observed import Data, Entries
from spikecore.fitting.tail import spread


class Model(Protocol):
    """What the engine asks of a low-rank model."""

    @property
    def rank(self) -> int: ...
    @property
    def parameters(self) -> int: ...
    def predict(self, box: Box, dtype: np.dtype) -> Array: ...
    def at(self, entries: Entries) -> Array: ...
    def leverage(self, entries: Entries) -> Array: ...
    def share_of_a_constant(self, data: Data) -> float: ...
    def scaled(self, scales: Sequence[Array]) -> Self: ...
    def gradient(self, pulls: Iterable[tuple[Box, Array]]) -> list[Array]: ...
    def steps(self, data: Data) -> "list[Callable[[Point[Any]], Step[Any]]]": ...


M = TypeVar("M", bound=Model)
T = TypeVar("T")
# Given a damping, 0 for none: a proposed model, and the fall in the objective that it promises.
Step: TypeAlias = Callable[[float], tuple[M, float]]


@dataclass(frozen=True, eq=False)
class Point(Generic[M]):
    """A model of the whitened data, the objective there, and its gradient with the sign reversed."""

    model: M
    value: float
    downhill: list[Array]


@dataclass(frozen=True, eq=False)
class Terms:
    """For some entries: ``r / (s * g)`` less the loss's centre, rho and psi there, and g unless it is 1."""

    centred: Array
    rho: Array
    psi: Array
    widening: Array | None

    @property
    def losses(self) -> Array:
        return self.rho if self.widening is None else self.rho * np.square(self.widening)

    @property
    def pulls(self) -> Array:
        return self.psi if self.widening is None else self.psi * self.widening


@dataclass(frozen=True, eq=False)
class Objective:
    """The sum over observed entries of ``g**2 * rho(r / (s * g)) / slope``, for residuals r.

    s is the outer product of `scales`, and whitening is division by it. ``g = 1 + growth * |reference|`` widens the
    loss where a fixed, whitened model is large. Whatever the scales, the loss is constant once r passes `gross`.
    The mean curvature is 1, as for half a sum of squares.
    """

    data: Data
    loss: Loss
    scales: list[Array] | None = None
    growth: float = 0.0
    reference: Model | None = None
    gross: float = math.inf
    variance: float = 1.0  # Of the pulls. A fall in the objective, divided by this, is a gain in log-likelihood.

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

    def in_box(self, model: Model, number: int) -> Terms:
        data, box, inverse = self.data, self.data.boxes[number], None
        if self.scales:
            inverse = outer([part[cut].astype(self.dtype) for part, cut in zip(self._inverses, box, strict=True)])
        values, fitted = data.slab(number)[0].astype(self.dtype, copy=False), model.predict(box, self.dtype)
        reference = self.reference.predict(box, data.precision) if self.reference else None
        return self._terms(values, inverse, fitted, reference, data.precision)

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
        return Terms(centred, *self.loss(centred, cap), widening)

    def ignoring(self, block: Array, number: int) -> Array:
        """Set the gaps and the held-out entries of a box to 0, in place."""
        if not self.data.complete:
            block *= self.data.slab(number)[1]
        if self.data.hidden:
            block[self.data.hidden[number]] = 0
        return block

    def pulls(self, model: Model, numbers: Iterable[int], values: list[float]) -> Iterator[tuple[Box, Array]]:
        """Yield ``g * psi`` box by box, and append each box's sum of ``g**2 * rho`` to `values`."""
        for number in numbers:
            terms = self.in_box(model, number)
            values.append(float(self.ignoring(terms.losses, number).sum()))
            yield self.data.boxes[number], self.ignoring(terms.pulls, number)

    def evaluate(self, model: M) -> Point[M]:
        values: list[float] = []
        shares = share_out(self.data, lambda numbers: model.gradient(self.pulls(model, numbers, values)))
        downhill = [sum(parts[1:], parts[0]) / self.loss.slope for parts in zip(*shares, strict=True)]
        return Point(model, sum(sorted(values)) / self.loss.slope, downhill)


def share_out(data: Data, work: Callable[[range], T]) -> list[T]:
    """Give each core a run of the boxes."""
    threads, count = thread_count(4 * data.size), len(data.boxes)  # An entry here costs several reads.
    runs = [range(k * count // threads, (k + 1) * count // threads) for k in range(threads)]
    if threads == 1:
        return [work(runs[0])]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, runs))
