"""Statements that a finite calculation settles: Lemma 1, the split's Chernoff bound, and the Kronecker lemma."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np

from spikecore.core.options import Array
from spikecore.papers.denoising.modes import unfold


def lemma_1_moments(u: Array, w: Array, weight: float) -> tuple[Array, Array]:
    """The mean and mean square of one group's sum S, by enumerating noise that is 2 or -1/2 with odds 1 : 4."""
    rare = np.array(list(itertools.product([False, True], repeat=len(u) * len(w)))).reshape(-1, len(u), len(w))
    chances = np.where(rare, 0.2, 0.8).prod(axis=(1, 2))
    fibres = weight * np.outer(u, w) + np.where(rare, 2, -0.5)
    sums = fibres @ fibres.swapaxes(1, 2) * (1 - np.eye(len(u)))
    return np.tensordot(chances, sums, 1), np.tensordot(chances, sums @ sums, 1)


def lemma_1_formulas(u: Array, w: Array, weight: float, miscount: int = 0) -> tuple[Array, Array]:
    """The same two matrices in closed form. A `miscount` spoils the coefficient d - 2, as a control."""
    d, mass, identity = len(u), w @ w, np.eye(len(u))
    V = weight**2 * np.outer(u, u) * (1 - identity)
    cross = weight**2 * mass * ((d - 2 + miscount) * np.outer(u, u) + identity)
    return mass * V, mass**2 * V @ V + cross + (d - 1) * len(w) * identity


def split_masses(u: Array) -> Array:
    """The sum of u**2 over every subset of the coordinates."""
    return reduce(lambda masses, square: np.concatenate([masses, masses + square]), u**2, np.zeros(1))


def distance_from_span(vectors: Array, basis: Array) -> float:
    """The largest relative distance of a column of `vectors` from the span of an orthonormal `basis`."""
    return float(
        np.max(np.linalg.norm(vectors - basis @ (basis.T @ vectors), axis=0) / np.linalg.norm(vectors, axis=0))
    )


def singular_spaces(tensor: Array, mode: int) -> tuple[Array, Array]:
    """Bases P and Q of the column and row spaces of an unfolding."""
    left, values, right = np.linalg.svd(unfold(tensor, mode), full_matrices=False)
    kept = values > 1e-10 * values[0]
    return left[:, kept], right[kept].T


def kronecker_residuals(factors: Sequence[Array], *, reverse: bool = False) -> tuple[float, float]:
    """For a CP tensor of order 3: how far the factors lie from the P's, and the Q's from the P's Kronecker products."""
    tensor = np.einsum("ir,jr,kr->ijk", *factors)
    lefts, rights = zip(*(singular_spaces(tensor, mode) for mode in range(3)), strict=True)
    others = [[lefts[k] for k in range(3) if k != mode][:: -1 if reverse else 1] for mode in range(3)]
    return (
        max(map(distance_from_span, factors, lefts)),
        max(distance_from_span(right, np.kron(*pair)) for right, pair in zip(rights, others, strict=True)),
    )
