"""Catoni's truncated mean for long modes, known only by its products with vectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spikecore.core.options import Array
from spikecore.core.singular import lanczos_pair, noise_edge
from spikecore.papers.tridiagonal import Product, Tridiagonals

# Products with the mean find its top eigenvector faster than forming it does from this size, if they are few.
LONG_MODE = 400
# They are few enough if the signal's eigenvalue passes the noise's edge by this over the size, as a share of the edge.
# (Measured: a longer mode can afford more products, and so a narrower gap.)
_CLEAR_SIGNAL = 700
# Enough to tell on which side of that it lies.
_ROUGH_TOLERANCE = 0.01
# Each product needs a pole for every factor of 1.4 in theta * S, so past this size they stop paying.
_LARGEST_IMPLICIT = 1e6
# The error allowed in those products and in the eigenvector's residual, where the precision can attain it.
_TOLERANCE = 1e-10
# The Gauss rule that replaces the poles beyond the spectrum meets the tolerance with this many.
_FAR_POLES = 6


def products_pay(gram: Array, fibres: int) -> bool:
    """Whether to leave the mean implicit, given the Gram matrix of all the fibres. Only the speed depends on it."""
    if (size := len(gram)) < LONG_MODE:
        return False
    # Correlations, like the truncated mean, are little moved by outliers.
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    top, _ = lanczos_pair(lambda vector: gram @ (vector / lengths) / lengths - vector, size, _ROUGH_TOLERANCE)
    return bool(top[0] > (1 + _CLEAR_SIGNAL / size) * (noise_edge(size, fibres, 0) ** 2 / fibres - 1))


def few_poles(sums: Array, theta: float) -> bool:
    return bool(theta * np.linalg.norm(sums) <= _LARGEST_IMPLICIT)


def _tolerance(dtype: Any) -> float:
    return max(_TOLERANCE, float(np.finfo(dtype).eps))


def top_vector(times: Product, size: int, dtype: Any) -> Array:
    return lanczos_pair(times, size, _tolerance(dtype))[1][:, 0]


def _partial_fractions(theta: float, radius: float, tolerance: float) -> tuple[Array, Array]:
    """Poles and weights with ``asinh(theta * x) / theta = sum(weight * x / (1 + (x / pole)**2))`` up to `radius`.

    They are the trapezoid rule for ``asinh(x) = 2 / pi * integral(s sinh(s) x / (x**2 + cosh(s)**2), s > 0)``.
    """
    # The integrand is analytic within pi / 2 of the real line, so the error is about 4 pi**2 / step times
    # exp(-pi**2 / step). It decays like exp(-s) once cosh(s) passes x.
    folds = -math.log(tolerance)
    step, edge = math.pi**2 / (folds + math.log(4 * folds)), math.acosh(max(theta * radius, 1))
    nodes = np.arange(step, edge + 2 * folds, step)
    poles, weights = np.cosh(nodes), 2 / math.pi * step * nodes * np.tanh(nodes) / np.cosh(nodes)
    far = nodes > edge
    # The far terms are smooth in 1 / pole**2, so a Gauss rule in that variable sums them.
    points, roots = (poles[far][0] / poles[far]) ** 2, np.sqrt(weights[far])
    basis = np.linalg.qr(roots[:, None] * np.vander(points, _FAR_POLES, increasing=True))[0]
    points, vectors = np.linalg.eigh(basis.T * points @ basis)
    poles = np.append(poles[~far], poles[far][0] / np.sqrt(points))
    return poles / theta, np.append(weights[~far], (roots @ basis @ vectors) ** 2)


class ImplicitMeans:
    """The same means, known only by their products with vectors."""

    def __init__(self, sums: Sequence[Array] | Array, dtype: Any) -> None:
        self._reduced, self._size, self._dtype = Tridiagonals(sums, dtype), len(sums[0]), dtype
        self.radii = self._reduced.radii
        self._witness: Array | None = None

    def _fractions(self, theta: float) -> tuple[Array, Array]:
        return _partial_fractions(theta, self.radii.max(), _tolerance(self._dtype))

    def total(self, theta: float) -> Product:
        """The product with the mean at `theta`, times the number of matrices."""
        return self._reduced.rational(*self._fractions(theta))

    def within(self, first: float, second: float, limit: float) -> bool:
        (poles, weights), (other_poles, other_weights) = self._fractions(first), self._fractions(second)
        gap = self._reduced.rational(
            np.append(poles, other_poles), np.append(weights, -other_weights) / len(self.radii)
        )
        # The direction in which the last two means differed most usually parts these two as well.
        if self._witness is not None and np.linalg.norm(gap(self._witness)) > limit:
            return False
        # An eigenvalue's error is the square of the residual.
        squares, vectors = lanczos_pair(lambda v: gap(gap(v)), self._size, math.sqrt(_tolerance(self._dtype)))
        self._witness = vectors[:, 0]
        return bool(squares[0] <= limit**2)

    def top_vector(self, theta: float) -> Array:
        return top_vector(self.total(theta), self._size, self._dtype)
