"""The pass over residuals: one read of the tensor gives every sum that a step needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from spikecore.core.kernels import HalfContraction, halves, outer
from spikecore.core.options import Array
from spikecore.core.tensor import Box
from spikecore.fitting.observed import Data
from spikecore.fitting.scores import Reweighting, Score

_SLAB = 2**17


@dataclass(frozen=True, eq=False)
class Model:
    """``weight * outer(vectors)`` with unit vectors, as a model of the data divided by ``outer(scales)``."""

    weight: float
    vectors: list[Array]
    scales: list[Array] | None = None

    def with_scales(self, scales: list[Array] | None) -> "Model":
        """The same signal, for the data divided by other scales."""
        ones = [1.0] * len(self.vectors)
        vectors = [v * old / new for v, old, new in zip(self.vectors, self.scales or ones, scales or ones, strict=True)]
        norms = [float(np.linalg.norm(vector)) for vector in vectors]
        return Model(self.weight * math.prod(norms), [v / n for v, n in zip(vectors, norms, strict=True)], scales)

    def on_sample(self, data: Data) -> tuple[Array, Array]:
        """The residuals and the fitted values at the sampled entries."""
        fitted, values = self.weight * data.entries.product(self.vectors), data.entries.values
        return (values / data.entries.product(self.scales) if self.scales else values) - fitted, fitted


class Slabs:
    """Applies a score to the residuals of a model, a slab at a time."""

    def __init__(self, data: Data, model: Model, score: Score) -> None:
        self._tensor, self._score, self._runs = data.tensor, score, halves(data.tensor)
        self._precision = data.precision
        self._signal = self._halves(model.vectors, model.weight) if model.weight else None
        self._shrink = self._halves([1 / scale for scale in model.scales], 1.0) if model.scales else None

    def residuals(self, box: Box) -> tuple[Array, Array | float, Array | None]:
        """Return fresh residuals (0 where missing), the fitted values, and 1 or 0 for observed or missing."""
        block = self._tensor.read(box)
        if self._shrink:
            block = block * self._slab(self._shrink, box)
        fitted = self._slab(self._signal, box) if self._signal else 0.0
        residuals = (block - fitted if self._signal else block).astype(self._precision, copy=not self._signal)
        if self._tensor.complete:
            return residuals, fitted, None
        present = (residuals == residuals).astype(residuals.dtype)
        np.fmax(residuals, -1e30, out=residuals)  # Replaces NaN several times faster than indexing does.
        residuals *= present
        return residuals, fitted, present

    def _halves(self, vectors: Sequence[Array], weight: float) -> list[Array]:
        parts = [weight * outer(vectors[self._runs[0]]), outer(vectors[self._runs[1]])]
        return [np.asarray(part, self._tensor.dtype, order=self._tensor.layout) for part in parts]

    def _slab(self, parts: list[Array], box: Box) -> Array:
        left, right = parts[0][box[self._runs[0]]], parts[1][box[self._runs[1]]]
        shape, layout = left.shape + right.shape, self._tensor.layout
        slow, fast = (left, right) if layout == "C" else (right, left)
        # A matrix product is several times faster than broadcasting over short rows.
        return np.dot(slow.ravel(layout)[:, None], fast.ravel(layout)[None]).ravel().reshape(shape, order=layout)


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over the observed entries. Each list has one vector a mode: a contraction with the other modes' probes."""

    psi: list[Array]
    ones: list[Array]
    leverage: list[Array]  # With squared probes, as are the next two.
    weights: list[Array]  # Empty if the score has none.
    psi_squared: list[Array]  # Empty unless asked for.
    psi_mean: float
    clean_mean: float  # Of the residuals that are not gross, as is the variance.
    clean_variance: float


def sweep(
    data: Data,
    model: Model,
    score: Score,
    *,
    probes: Sequence[Array] | None = None,
    squares: bool = False,
    moments: bool = False,
) -> Sums:
    """Read the tensor once. `probes` default to the model's vectors; `squares` and `moments` ask for extra sums."""
    tensor, slabs, probes = data.tensor, Slabs(data, model, score), probes or model.vectors
    plain, squared = [probe[None] for probe in probes], [probe[None] ** 2 for probe in probes]
    contraction_with = partial(HalfContraction, tensor, sides=(0, 1), dtype=data.precision)
    of_psi = contraction_with(plain)
    of_weights = contraction_with(squared) if isinstance(score, Reweighting) else None
    of_squares = contraction_with(squared) if squares else None
    of_present = [] if tensor.complete else [contraction_with(plain), contraction_with(squared)]
    psi_total, clean = 0.0, np.zeros(3)
    for box in tensor.boxes(_SLAB):
        residuals, fitted, present = slabs.residuals(box)
        if moments and isinstance(score, Reweighting):
            clean += _clean_moments(residuals, score.tail.gross)
        psi, weights = score.apply(residuals, fitted)
        if present is not None:
            psi *= present
            weights = None if weights is None else weights * present
            for contraction in of_present:
                contraction.add(box, present)
        psi_total += _total(psi)
        of_psi.add(box, psi)
        if of_weights and weights is not None:
            of_weights.add(box, weights)
        if of_squares:
            of_squares.add(box, np.square(psi, out=psi))

    def images(contraction: HalfContraction | None) -> list[Array]:
        return [contraction.images(mode)[0] for mode in range(tensor.ndim)] if contraction else []

    ones, leverage = map(images, of_present) if of_present else map(_of_all_ones, (plain, squared))
    mean, mean_square = clean[1:] / max(data.count - clean[0], 1)
    return Sums(
        images(of_psi), ones, leverage, images(of_weights), images(of_squares),
        psi_total / data.count, float(mean), max(float(mean_square - mean**2), 0.0),
    )  # fmt: skip


def _total(block: Array) -> float:
    return float(np.einsum("i->", block.ravel("K")))


def _clean_moments(residuals: Array, gross: float) -> tuple[int, float, float]:
    flat, dropped = residuals.ravel("K"), 0
    if max(flat.max(), -flat.min()) > gross:
        flat = flat[np.abs(flat) <= gross]
        dropped = residuals.size - flat.size
    return dropped, _total(flat), float(np.einsum("i,i", flat, flat))


def _of_all_ones(batch: Sequence[Array]) -> list[Array]:
    totals = [float(rows.sum()) for rows in batch]
    return [np.full(rows.size, math.prod(totals[:mode] + totals[mode + 1 :])) for mode, rows in enumerate(batch)]


@dataclass(frozen=True)
class Centre:
    """An estimate of the residuals' centre, which is 0 for the true signal, with its variance times the count."""

    value: float
    variance: float


def centre_of(data: Data, score: Reweighting, sums: Sums) -> Centre:
    """The residuals' mean; or their robust middle, which is more precise, if the noise shows no skew."""
    middle = score.centre + sums.psi_mean / score.slope
    apart = (sums.clean_mean - middle) ** 2 > 9 * sums.clean_variance / data.count
    if sums.clean_variance and (score.tail.skewed or apart):
        return Centre(sums.clean_mean, sums.clean_variance)
    return Centre(middle, score.variance)


def centred_images(score: Score, sums: Sums, constant: float) -> list[Array]:
    """The contractions of the pseudo-residuals ``(psi - mean psi) / slope + constant``."""
    shift = constant - sums.psi_mean / score.slope
    return [psi / score.slope + shift * ones for psi, ones in zip(sums.psi, sums.ones, strict=True)]
