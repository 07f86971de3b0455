"""The CP model: a sum of rank-one tensors, and the steps that improve it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from spikecore.core.options import Array
from spikecore.core.tensor import Box
from spikecore.fitting.data.observed import Data, Entries
from spikecore.fitting.data.products import SumOfOuter, row_grams
from spikecore.fitting.models.information import dense_information, gram_without, separable_solve
from spikecore.fitting.models.rows import ridge, solve_rows

# Up to this many unknowns a step solves the exact equations: that is faster for a few, and better past weak links.
_DENSE_STEP, _DENSE_STEP_PAST_WEAK_LINKS = 200, 600
_ENTANGLED = 0.85  # The usual mark of a degenerate pair.
_CANCELLED = 0.75  # The norm of a pair's sum, over its smaller weight.

# Given a damping, 0 for none: a proposed model, and the fall in the objective that it promises.
Step: TypeAlias = Callable[[float], tuple["CP", float]]


@dataclass(frozen=True, eq=False)
class Point:
    """A model of the whitened data, and the objective's value and gradient there."""

    model: "CP"
    value: float
    gradient: list[Array]


@dataclass(frozen=True, eq=False)
class CP:
    """The sum over a of ``weights[a] * outer(factors[k][:, a])``, with unit columns.

    If `only_mode` is set, the other modes' factors are held.
    """

    weights: Array
    factors: list[Array]
    nonnegative: bool = False
    only_mode: int | None = None

    @classmethod
    def empty(cls, shape: Sequence[int], *, nonnegative: bool = False) -> "CP":
        return cls(np.zeros(0), [np.zeros((size, 0)) for size in shape], nonnegative)

    def with_factors(self, weights: Array, factors: Sequence[Array]) -> "CP":
        """A model of this kind from columns of any length. A column of zeros gives a weight of 0."""
        norms = [np.sqrt(np.einsum("ia,ia->a", factor, factor)) for factor in factors]
        units = [factor / np.where(norm > 0, norm, 1) for factor, norm in zip(factors, norms, strict=True)]
        for unit, norm in zip(units, norms, strict=True):
            unit[:, norm == 0] = len(unit) ** -0.5
        return replace(self, weights=weights * np.prod(norms, axis=0), factors=units)

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def parameters(self) -> int:
        if self.only_mode is not None:
            return self.factors[self.only_mode].size
        return cp_parameters([len(factor) for factor in self.factors], self.rank)

    @property
    def entangled(self) -> list[tuple[int, int]]:
        """The pairs of components that are nearly parallel, or so opposed that their sum is lighter than either."""
        cosines, weights = gram_without([factor.T @ factor for factor in self.factors]), self.weights[:, None]
        sums = weights**2 + weights.T**2 + 2 * weights * weights.T * cosines
        flags = (np.abs(cosines) > _ENTANGLED) | (sums < _CANCELLED**2 * np.minimum(weights**2, weights.T**2))
        return [(a, b) for a, b in np.argwhere(np.triu(flags, 1)).tolist()]

    @property
    def own_weights(self) -> Array:
        """The part of each weight that the other components cannot stand in for."""
        cosines = gram_without([factor.T @ factor for factor in self.factors])
        return np.abs(self.weights) / np.sqrt(np.linalg.inv(cosines + 1e-9 * np.eye(self.rank)).diagonal())

    @property
    def energy(self) -> float:
        return float(self.weights @ gram_without([factor.T @ factor for factor in self.factors]) @ self.weights)

    def beyond_rank_one(self) -> float:
        """The largest second singular value of an unfolding, which no tensor of rank one can account for."""
        grams, squares = [factor.T @ factor for factor in self.factors], np.outer(self.weights, self.weights)
        spectra = (np.linalg.eigvals(gram @ (squares * gram_without(grams, k))).real for k, gram in enumerate(grams))
        return math.sqrt(max(0, *(np.sort(values)[-2] for values in spectra)))

    def __getitem__(self, components: Any) -> "CP":
        return replace(self, weights=self.weights[components], factors=[f[:, components] for f in self.factors])

    def __neg__(self) -> "CP":
        return replace(self, weights=-self.weights)

    def __add__(self, other: "CP") -> "CP":
        factors = [np.hstack(pair) for pair in zip(self.factors, other.factors, strict=True)]
        return replace(self, weights=np.append(self.weights, other.weights), factors=factors)

    def part(self, mode: int, rows: Array) -> "CP":
        return self.with_factors(self.weights, [f[rows] if k == mode else f for k, f in enumerate(self.factors)])

    def scaled(self, scales: Sequence[Array]) -> "CP":
        return self.with_factors(self.weights, [f * s[:, None] for f, s in zip(self.factors, scales, strict=True)])

    def balanced(self, data: Data) -> "CP":
        """Of the models that agree on the observed entries, one that gives each island its share in both modes."""
        factors = [factor.copy() for factor in self.factors]
        for island in data.links.islands:
            first, second = (np.linalg.norm(factors[mode][rows], axis=0) + 1e-150 for mode, rows in island.items())
            for (mode, rows), power in zip(island.items(), (0.5, -0.5), strict=True):
                factors[mode][rows] *= (second / first) ** power
        return self.with_factors(self.weights, factors)

    @property
    def rotates(self) -> bool:
        """The components of a matrix can be mixed without changing their sum."""
        return self.rank > 1 and sum(len(factor) > 1 for factor in self.factors) == 2

    def orthogonal(self) -> "CP":
        """A matrix in the form of its singular value decomposition."""
        long = [k for k, factor in enumerate(self.factors) if len(factor) > 1]
        (left, first), (right, second) = (np.linalg.qr(self.factors[k]) for k in long)
        weights = self.weights * math.prod(factor[0] for factor in self.factors if len(factor) == 1)
        turn, values, other_turn = np.linalg.svd(first * weights @ second.T)
        factors = dict(zip(long, (left @ turn, right @ other_turn.T), strict=True))
        return replace(
            self, weights=values, factors=[factors.get(k, np.ones((1, self.rank))) for k in range(len(self.factors))]
        )

    def predictor(self, dtype: np.dtype) -> Callable[[Box], Array]:
        return SumOfOuter([self.factors[0] * self.weights, *self.factors[1:]], dtype)

    def dense(self, dtype: DTypeLike = float) -> Array:
        return self.predictor(np.dtype(dtype))((slice(None),) * len(self.factors))

    def at(self, entries: Entries) -> Array:
        return entries.product(self.factors) @ self.weights

    def leverage(self, entries: Entries) -> Array:
        """How far each fitted entry follows its own noise in a complete tensor. At rank one it is exact."""
        if not self.rank:
            return np.zeros(len(entries.values))
        rows = [np.sum(np.linalg.qr(factor)[0] ** 2, axis=1) for factor in self.factors]
        shares = [(row / row.sum())[index] for row, index in zip(rows, entries.indices, strict=True)]
        modes = range(len(shares)) if self.only_mode is None else [self.only_mode]
        each = sum(math.prod(shares[:mode] + shares[mode + 1 :]) for mode in modes)
        counted_twice = self.rank * sum(len(rows[mode]) for mode in modes) - self.parameters
        return np.maximum(self.rank * each - counted_twice * math.prod(shares), 0)

    def response_to_a_constant(self, data: Data) -> tuple[Array, float]:
        """How the unknowns move if 1 is added to every entry, and how much of it the fitted values then take up."""
        totals = np.array([share @ factor for share, factor in zip(data.coverage, self.factors, strict=True)])
        ones = np.vstack([np.outer(s, np.delete(totals, k, axis=0).prod(axis=0)) for k, s in enumerate(data.coverage)])
        move = separable_solve(self.factors, data.coverage, ones, 0.0)
        return move, min(float(np.vdot(move, ones)) / data.count, 1.0)

    def steps(self, data: Data) -> list[Callable[[Point], Step]]:
        if self.only_mode is not None:
            return [partial(_rows_step, data, self.only_mode)]
        # Gaps and bounds give each row equations of its own, which the joint step only approximates.
        modes = range(len(self.factors) if self.nonnegative or not data.complete else 0)
        return [*(partial(_rows_step, data, mode) for mode in modes), partial(_joint_step, data)]


def cp_parameters(shape: Sequence[int], rank: int) -> int:
    """The dimension of the model. A matrix's factors can also be rotated into each other."""
    long = [size for size in shape if size > 1]
    return rank * (sum(long) - rank if len(long) == 2 else sum(long) - len(long) + 1)


def _rows_step(data: Data, mode: int, point: Point) -> Step:
    """Each row of one factor solves its own least-squares equations on the pseudo-data."""
    model, gradient = point.model, point.gradient[mode]
    others = model.factors[:mode] + model.factors[mode + 1 :]
    if data.complete:
        grams = gram_without([factor.T @ factor for factor in others])[None]
    else:
        grams = row_grams(data.presence(), model.factors, mode)

    def propose(damping: float) -> tuple[CP, float]:
        rows, promise = solve_rows(
            model.factors[mode] * model.weights, grams, gradient, damping, nonnegative=model.nonnegative
        )
        moved = model.with_factors(np.ones(model.rank), [*others[:mode], rows, *others[mode:]])
        return moved if model.only_mode is not None else moved.balanced(data), promise

    return propose


def _joint_step(data: Data, point: Point) -> Step:
    """Gauss-Newton in all modes at once, which does not crawl when components are alike."""
    model, gradient = point.model, np.vstack(point.gradient)
    stacked, ends = np.vstack(model.factors), np.cumsum(data.shape)[:-1]
    free = (stacked > 0) | (gradient < 0) if model.nonnegative else np.ones(stacked.shape, bool)
    small = free.size <= (_DENSE_STEP_PAST_WEAK_LINKS if data.links.weak or data.links.islands else _DENSE_STEP)
    exact = dense_information(model.factors, None if data.complete else data) if small else None

    def propose(damping: float) -> tuple[CP, float]:
        if exact is None:
            move = separable_solve(
                model.factors, data.coverage, -gradient, damping, free if model.nonnegative else None
            )
        else:
            move, matrix = np.zeros(stacked.shape), exact[np.ix_(free.ravel(), free.ravel())]
            move[free] = np.linalg.solve(matrix + np.diag(ridge(matrix.diagonal(), damping)), -gradient[free])
        moves = np.split(move, ends)
        along = [np.einsum("ia,ia->a", change, factor) for change, factor in zip(moves, model.factors, strict=True)]
        weights = model.weights + sum(along)
        lengths = np.where(weights == 0, np.inf, weights)
        turned = [f + (m - a * f) / lengths for f, m, a in zip(model.factors, moves, along, strict=True)]
        if model.nonnegative:
            turned, weights = [factor.clip(min=0) for factor in turned], weights.clip(min=0)
        return replace(model.with_factors(weights, turned), weights=weights), -float(np.vdot(move, gradient)) / 2

    return propose
