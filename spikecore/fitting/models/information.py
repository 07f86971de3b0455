"""The information matrix of a CP model in unit noise.

Its unknowns are the changes in ``weight * factor``, one mode at a time, stacked as the rows of one array.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from spikecore.core.kernels import other_modes, rowwise_outer
from spikecore.core.options import Array
from spikecore.fitting.data.links import weak_links
from spikecore.fitting.data.observed import Data
from spikecore.fitting.data.products import pairs

_CG_STEPS, _CG_TOLERANCE = 40, 1e-6


def gram_without(grams: Sequence[Array], *modes: int) -> Array:
    return math.prod((gram for k, gram in enumerate(grams) if k not in modes), start=np.ones_like(grams[0]))


def dense_information(factors: Sequence[Array], data: Data | None = None) -> Array:
    """The matrix itself: for the entries observed in `data`, or else for a complete tensor."""
    sizes, rank = [len(factor) for factor in factors], factors[0].shape[1]
    rows = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    matrix, grams = np.zeros((sum(sizes), rank, sum(sizes), rank)), [factor.T @ factor for factor in factors]
    for k, m in itertools.combinations(range(len(sizes)), 2):
        shared = gram_without(grams, k, m) if data is None else _shared_fibres(factors, data, k, m)
        shared = np.broadcast_to(shared, (sizes[k], sizes[m], rank, rank))
        matrix[rows[k], :, rows[m]] = np.einsum("ijab,ja,ib->iajb", shared, factors[m], factors[k])
        matrix[rows[m], :, rows[k]] = matrix[rows[k], :, rows[m]].transpose(2, 3, 0, 1)
        for own, other, view in ((k, m, shared), (m, k, shared.swapaxes(0, 1))):
            if other == (own + 1) % len(sizes):  # Any one partner gives a mode's diagonal blocks.
                index = np.arange(rows[own].start, rows[own].stop)
                matrix[index, :, index] = np.einsum("ijab,ja,jb->iab", view, factors[other], factors[other])
    return matrix.reshape(sum(sizes) * rank, -1)


def _shared_fibres(factors: Sequence[Array], data: Data, k: int, m: int) -> Array:
    """For each index of mode k and of mode m, the Gram matrix of the other modes over the observed entries."""
    columns, where = zip(*map(pairs, factors), strict=True)
    total, rest = np.zeros((data.shape[k], data.shape[m], columns[0].shape[1])), other_modes(len(factors), [k, m])
    for box, present in data.presence():
        target = total[box[k], box[m]]
        product = rowwise_outer([np.ones((total.shape[2], 1)), *(columns[j][box[j]].T for j in rest)], float)
        product = product.reshape(len(product), -1)
        target += (present.transpose(k, m, *rest).reshape(-1, product.shape[1]) @ product.T).reshape(target.shape)
    return total[:, :, where[0]]


def separable_solve(
    factors: Sequence[Array], coverage: Sequence[Array], right: Array, damping: float, free: Array | None = None
) -> Array:
    """Solve for the `free` unknowns, or all, where entries count by the product of `coverage`."""
    roots, ends = np.sqrt(np.concatenate(coverage))[:, None], np.cumsum([len(factor) for factor in factors])[:-1]
    factors, rights = np.split(np.vstack(factors) * roots, ends), np.split(right / roots, ends)
    if free is not None:
        return np.vstack(_conjugate_gradients(factors, rights, damping, np.split(free, ends))) / roots
    # In each mode the solution lies in the span of the factor and the right side, however long the mode is.
    bases, triangles = zip(*(np.linalg.qr(np.hstack(pair)) for pair in zip(factors, rights, strict=True)), strict=True)
    factors, rights = zip(*(np.hsplit(triangle, 2) for triangle in triangles), strict=True)
    moves = _conjugate_gradients(factors, rights, damping, [np.ones_like(part) for part in rights])
    return np.vstack([basis @ move for basis, move in zip(bases, moves, strict=True)]) / roots


def _conjugate_gradients(
    factors: Sequence[Array], rights: Sequence[Array], damping: float, free: Sequence[Array]
) -> list[Array]:
    """The matrix is never formed. The modes are padded to one length, so that a product serves them all."""
    modes, grams = range(len(factors)), [factor.T @ factor for factor in factors]
    couplings = np.array([[gram_without(grams, k, m) * (k != m) for m in modes] for k in modes])
    blocks = np.array([(gram := gram_without(grams, k)) + (damping + 1e-9) * np.diag(gram.diagonal()) for k in modes])
    stacked, residual, mask = np.zeros((3, len(factors), max(map(len, factors)), len(grams[0])))
    for k, factor in enumerate(factors):
        stacked[k, : len(factor)], residual[k, : len(factor)], mask[k, : len(factor)] = factor, rights[k], free[k]
    inverses, residual = np.linalg.inv(blocks), residual * mask
    move, direction, sizes = np.zeros_like(residual), np.zeros_like(residual), [math.inf]
    for _ in range(_CG_STEPS):
        scaled = residual @ inverses * mask
        sizes.append(float(np.vdot(residual, scaled)))
        if sizes[-1] <= _CG_TOLERANCE * sizes[1]:
            break
        direction = scaled + sizes[-1] / sizes[-2] * direction
        image = (direction @ blocks + stacked @ (couplings * (direction.mT @ stacked)).sum(axis=1)) * mask
        length = sizes[-1] / float(np.vdot(direction, image))
        move, residual = move + length * direction, residual - length * image
    return [part[: len(factor)] for part, factor in zip(move, factors, strict=True)]


class Covariance:
    """The inverse of the information, for all that does not depend on how the modes share a weight."""

    def __init__(self, factors: Sequence[Array], data: Data, *, exact: bool) -> None:
        self._weak = _weak_directions(factors, data) if not exact else []
        shares = [np.ones(size) for size in data.shape] if exact else data.coverage
        self._roots = np.sqrt(np.concatenate(shares))[:, None]
        factors = [factor * np.sqrt(share)[:, None] for factor, share in zip(factors, shares, strict=True)]
        # In a complete tensor the modes are coupled only within the span of the factors.
        self._bases = [np.eye(len(factor)) if exact else np.linalg.qr(factor)[0] for factor in factors]
        small = [basis.T @ factor for basis, factor in zip(self._bases, factors, strict=True)]
        grams, rank = [factor.T @ factor for factor in factors], factors[0].shape[1]
        self._outside = [_inverse(gram_without(grams, mode)) for mode in range(len(factors))]
        self._ends, self._small_ends = np.cumsum(data.shape)[:-1], np.cumsum([len(part) for part in small])[:-1]
        matrix = dense_information(small, data if exact else None)
        # Moving weight from one mode to another changes nothing, so those directions are pinned.
        for mode in range(1, len(small)):
            signed = np.vstack([part * ((k == 0) - (k == mode)) for k, part in enumerate(small)])
            gauge = (signed[:, :, None] * np.eye(rank)).reshape(-1, rank)
            matrix += gauge @ gauge.T * matrix.diagonal().mean()
        self._inside = _inverse(matrix)

    def times(self, right: Array) -> Array:
        parts = np.split(right / self._roots, self._ends)
        small = [basis.T @ part for basis, part in zip(self._bases, parts, strict=True)]
        solved = np.split((self._inside @ np.vstack(small).ravel()).reshape(-1, right.shape[1]), self._small_ends)
        pieces = zip(self._bases, parts, small, solved, self._outside, strict=True)
        image = np.vstack([q @ new + (part - q @ old) @ rest for q, part, old, new, rest in pieces]) / self._roots
        for a, directions in self._weak:
            image[:, a] += directions @ (right[:, a] @ directions)
        return image

    def diagonal(self) -> Array:
        rank = len(self._outside[0])
        blocks = np.einsum("iaja->aij", self._inside.reshape((len(self._inside) // rank, rank) * 2))
        rows = []
        for basis, start, rest in zip(self._bases, [0, *self._small_ends], self._outside, strict=True):
            own = slice(start, start + basis.shape[1])
            inside = np.stack([np.sum(basis @ block[own, own] * basis, axis=1) for block in blocks], axis=1)
            rows.append(inside + np.outer((1 - np.sum(basis**2, axis=1)).clip(min=0), rest.diagonal()))
        variances = np.vstack(rows) / self._roots**2
        for a, directions in self._weak:
            variances[:, a] += np.sum(directions**2, axis=1)
        return variances


def _weak_directions(factors: Sequence[Array], data: Data) -> list[tuple[int, Array]]:
    """What each slice's share of observed entries cannot show: a component, and directions of extra variance in it.

    Where two sets of slices meet in few entries, loadings can grow in one mode and shrink in another nearly unseen.
    """
    found, starts = [], np.cumsum([0, *data.shape])
    for k, m, counts in data.pair_counts() if data.links.weak else ():
        for a in range(factors[0].shape[1] if (k, m) in data.links.weak else 0):
            first, second = factors[k][:, a, None], factors[m][:, a, None]
            changes = weak_links(counts * (counts.size / data.size) * (first * second.T) ** 2)
            directions = np.zeros((starts[-1], changes[0].shape[1]))
            directions[starts[k] : starts[k + 1]], directions[starts[m] : starts[m + 1]] = (
                changes[0] * first,
                changes[1] * second,
            )
            found.append((a, directions))
    return found


def _inverse(matrix: Array) -> Array:
    """A direction without information gets an enormous variance, not an error."""
    return np.linalg.inv(matrix + 1e-13 * matrix.diagonal().max() * np.eye(len(matrix)))
