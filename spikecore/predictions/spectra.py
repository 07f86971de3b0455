"""Top eigenvectors of spiked random matrices, from secular equations. Each array has one row for each draw.

A mode's coordinates are gathered in *bins*, single at the top of the spectrum and ever larger below, so the work
grows only with the logarithm of its size.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from spikecore.core.options import Array
from spikecore.predictions.tails import Squares

_GROWTH = 1.35  # Of each bin over the one before.


def _edges(size: float) -> Array:
    steps = np.arange(math.log(size + 1) / math.log(_GROWTH) + 1)
    return np.unique(np.append(0, np.ceil(_GROWTH**steps).clip(max=size)))


def shares(counts: Array, rng: np.random.Generator) -> Array:
    """The squared length of a random unit vector in each of several groups of `counts` coordinates."""
    squares = rng.gamma(counts / 2)
    return squares / squares.sum(axis=1, keepdims=True)


def secular(depths: Array, masses: Array, strength: Array) -> tuple[Array, Array]:
    """The top eigenvalue of ``diag(-depths) + strength * u u'``, with ``u**2 = masses``, and its vector's squares."""
    strength, top = strength.clip(min=1e-100), np.where(depths == 0, masses, 0).sum(axis=1)
    root = strength * top.clip(min=1e-30)
    for _ in range(60):  # Newton's method on the reciprocal of the sum, which is concave, rises to the root.
        inverse = 1 / (root[:, None] + depths)
        value = np.einsum("ij,ij->i", masses, inverse)
        terms = masses * (inverse / value[:, None]) ** 2
        step = (strength - 1 / value) / terms.sum(axis=1)
        root = root + step.clip(min=0)
        if np.all(step <= 1e-4 * root):
            break
    return root, terms / terms.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Wigner:
    """A symmetric Gaussian matrix with its eigenvalues in [-2, 2], and a unit vector u in its eigenbasis."""

    depths: Array
    masses: Array

    @classmethod
    def draw(cls, size: int, draws: int, rng: np.random.Generator) -> "Wigner":
        edges, angles = _edges(size), np.geomspace(1e-5, math.pi, 400)
        above = (angles - np.sin(2 * angles) / 2) / math.pi  # The semicircle's mass above 2 cos(angle).
        values = 2 * np.cos(np.interp((edges[1:] + edges[:-1]) / 2 / size, above, angles))
        return cls((values[0] - values)[None], shares(np.tile(np.diff(edges), (draws, 1)), rng))

    def overlap(self, strength: Array, turn: int | None = None) -> Array:
        """Of u with the top eigenvector, once ``strength * u u'`` is added. Each `turn` pairs the draws anew."""
        masses = self.masses if turn is None else np.roll(self.masses, 1 + turn, axis=0)
        return np.sqrt(masses * secular(self.depths, masses, strength)[1]).sum(axis=1).clip(max=1)


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of an unfolding of the noise. The first bin is the row of its largest entry."""

    columns: float
    largest_energy: Array
    depths: Array  # Each row's energy, its sum of squares, lies this far below the largest.
    counts: Array
    masses: Array  # Of the signal's factor.

    @classmethod
    def draw(cls, size: int, columns: float, large: Array, bulk: Squares, rng: np.random.Generator) -> "Rows":
        """The squares of the `large` entries fall into random rows, and `bulk` gives all the others."""
        draws, terms = large.shape
        places = rng.integers(size, size=large.shape)
        firsts = (places[:, :, None] == places[:, None, :]).argmax(axis=2)
        holds = firsts == np.arange(terms)
        added = np.zeros(large.shape)
        np.add.at(added, (np.arange(draws)[:, None], firsts), large - bulk.mean)
        # The other rows come in the order of their energies, as order statistics of uniform numbers.
        counts = np.diff(np.minimum(_edges(size), size - holds.sum(axis=1, keepdims=True)))
        gaps = rng.gamma(counts)
        ends = gaps.cumsum(axis=1) - gaps * (1 - 1 / counts.clip(min=1)) / 2
        ranks = ends / (gaps.sum(axis=1, keepdims=True) + rng.exponential(size=(draws, 1)))
        scores = np.hstack([rng.standard_normal(large.shape), -scipy.special.ndtri(ranks)])
        counts = np.hstack([holds, counts])
        excess = bulk.excess_of_sum(columns, scores) + np.pad(added, [(0, 0), (0, gaps.shape[1])])
        top = excess.max(axis=1, where=counts > 0, initial=-np.inf)
        depths = np.where(counts > 0, top[:, None] - excess, 1)
        return cls(columns, columns * bulk.mean + top, depths, counts, shares(counts, rng))

    def leading(self, weight: float) -> tuple[Array, Array, Array, Array]:
        """The top eigenvector of ``diag(energies) + weight**2 u u'``, and what the rest of the Gram matrix does to it.

        Return its overlaps with u and with the first bin; the strength with which it stands out of the rest, as in
        `Wigner.overlap`; and the right singular vector's overlap with the signal's, over the left one's.
        """
        root, squares = secular(self.depths, self.masses, np.full(len(self.depths), weight**2))
        level, inverse = self.largest_energy + root, 1 / (root[:, None] + self.depths)
        # A row does not mix with itself.
        pull = self.counts * (self.depths > 0) * (self.largest_energy[:, None] - self.depths).clip(min=0) * inverse
        gain = 1 + pull.sum(axis=1) / self.columns
        mixing = level * np.einsum("ij,ij->i", pull, inverse) / self.columns / gain
        overlap = np.sqrt(self.masses * squares).sum(axis=1).clip(max=1)
        return overlap, np.sqrt(squares[:, 0]), mixing.clip(min=1e-30) ** -0.5, weight * np.sqrt(gain / level)


def spiked_strength(size: float, columns: float, weight: Array) -> Array:
    """The strength, as in `Wigner.overlap`, of the left vector of a spike in a matrix of unit Gaussian noise."""
    return weight * np.sqrt((weight**2 + size) / (size * (columns + weight**2)))
