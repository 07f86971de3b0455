"""The Tucker model: a core and an orthonormal basis for each mode, and the steps that improve it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from spikecore.core.modes import multiply, multiply_all, unfold
from spikecore.core.options import Array
from spikecore.core.singular import top_eigenpairs
from spikecore.core.tensor import Box
from spikecore.fitting.objective import Point, Step
from spikecore.fitting.observed import Data, Entries, Slabs
from spikecore.fitting.products import pairs
from spikecore.fitting.rows import solve_rows


@dataclass(frozen=True, eq=False)
class Tucker:
    core: Array
    bases: list[Array]

    @classmethod
    def of(cls, core: Array, factors: Sequence[Array]) -> "Tucker":
        """From factors that need not be orthonormal."""
        bases, triangles = zip(*map(np.linalg.qr, factors), strict=True)
        return cls(multiply_all(core, triangles, skip=[]), list(bases))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.bases))

    @property
    def rank(self) -> int:
        return max(self.core.shape)

    @property
    def parameters(self) -> int:
        return tucker_parameters(self.shape, self.core.shape)

    def scaled(self, scales: Sequence[Array]) -> "Tucker":
        return Tucker.of(self.core, [basis * scale[:, None] for basis, scale in zip(self.bases, scales, strict=True)])

    @cached_property
    def _fibres(self) -> tuple[int, Array]:
        """The most compressed mode, and the core expanded in all others. Any entry is one short product from there."""
        last = max(range(self.core.ndim), key=lambda mode: (self.shape[mode] / self.core.shape[mode], mode))
        return last, multiply_all(self.core, self.bases, skip=[last])

    def predictor(self, dtype: np.dtype) -> Callable[[Box], Array]:
        last, fibres = self._fibres

        def predict(box: Box) -> Array:
            part = fibres[*box[:last], :, *box[last + 1 :]].astype(dtype, copy=False)
            return multiply(part, self.bases[last][box[last]].astype(dtype), last)

        return predict

    def at(self, entries: Entries) -> Array:
        (last, fibres), indices = self._fibres, list(entries.indices)
        return np.einsum("ea,ea->e", self.bases[last][indices.pop(last)], np.moveaxis(fibres, last, -1)[*indices])

    def leverage(self, entries: Entries) -> Array:
        """How far each fitted entry follows its own noise in a complete tensor."""
        rows = [np.sum(basis**2, axis=1)[index] for basis, index in zip(self.bases, entries.indices, strict=True)]
        inside = math.prod(rows)
        for mode, rank in enumerate(self.core.shape):
            inside = inside + (1 - rows[mode]) * math.prod(rows[:mode] + rows[mode + 1 :]) * rank**2 / self.core.size
        return np.asarray(inside)

    def share_of_a_constant(self, data: Data) -> float:
        shares = np.array([np.sum(basis.sum(axis=0) ** 2) / len(basis) for basis in self.bases])
        return float(shares.prod() + sum((1 - share) * np.delete(shares, k).prod() for k, share in enumerate(shares)))

    def gradient(self, data: Data, pulls: Slabs) -> list[Array]:
        """With respect to the fitted entries."""
        whole = np.empty(self.shape, np.float32)

        def fill(numbers: Sequence[int]) -> None:
            for box, pull in pulls(numbers):
                whole[box] = pull

        data.on_all_cores(fill)
        return [whole]

    def penalised(self, value: float, downhill: list[Array], penalty: float) -> Point["Tucker"]:
        """Orthogonal directions cannot cancel, so they pay nothing."""
        return Point(self, value, downhill)

    def steps(self, data: Data) -> list[Callable[[Point["Tucker"]], Step["Tucker"]]]:
        # Gaps give each row equations of its own. They are solved if they take no more memory than the tensor.
        modes = [k for k, rank in enumerate(self.core.shape) if not data.complete and rank**2 <= 2 * data.shape[k]]
        return [*(partial(_rows_step, data, mode) for mode in modes), partial(_pseudo_data_step, data)]


def tucker_parameters(shape: Sequence[int], ranks: Sequence[int]) -> int:
    return math.prod(ranks) + sum(rank * (size - rank) for size, rank in zip(shape, ranks, strict=True))


def project(tensor: Array, bases: Sequence[Array | None], skip: int | None = None) -> Array:
    """Express all modes but `skip` in their bases, the one that shrinks most first. None leaves a mode as it is."""
    shrinking = [
        (basis.shape[1] / len(basis), k, basis) for k, basis in enumerate(bases) if basis is not None and k != skip
    ]
    for _, mode, basis in sorted(shrinking, key=lambda item: item[:2]):
        tensor = multiply(tensor, basis.T.astype(tensor.dtype), mode)
    return tensor


def leading(matrix: Array) -> tuple[Array, Array]:
    """Singular values and left singular vectors, through the smaller Gram matrix."""
    matrix = matrix.astype(float, copy=False)
    if len(matrix) > matrix.shape[1]:
        vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
        return values, vectors
    squares, vectors = top_eigenpairs(matrix @ matrix.T, len(matrix))
    return np.sqrt(squares.clip(min=0)), vectors.copy()


def _pseudo_data_step(data: Data, point: Point[Tucker]) -> Step[Tucker]:
    """One sweep of higher-order orthogonal iteration on the fitted values plus their pulls."""
    old, (pulls,) = point.model, point.downhill
    before = float(np.vdot(project(pulls, old.bases), old.core))

    def propose(damping: float) -> tuple[Tucker, float]:
        bases, length = list(old.bases), data.size / data.count / (1 + damping)
        held = old.core  # Turned, mode by mode, into the new bases.
        for mode, rank in enumerate(old.core.shape):
            pulled = project(pulls, bases, skip=mode).astype(float)
            target = multiply(held, old.bases[mode], mode) + length * pulled
            bases[mode] = leading(unfold(target, mode))[1][:, :rank]
            held = multiply(held, bases[mode].T @ old.bases[mode], mode)
        core, pulled = (multiply(part, bases[-1].T, len(bases) - 1) for part in (target, pulled))
        return Tucker(core, bases), (float(np.vdot(pulled, core)) - before) / 2

    return propose


def _rows_step(data: Data, mode: int, point: Point[Tucker]) -> Step[Tucker]:
    model, present = point.model, np.empty(data.shape, np.float32)
    for box, block in data.presence():
        present[box] = block
    # The equations are best conditioned on orthonormal rows of the core.
    vectors, triangle = np.linalg.qr(unfold(model.core, mode).T)
    core = np.moveaxis(vectors.T.reshape(np.moveaxis(model.core, mode, 0).shape), 0, mode)
    design = unfold(multiply_all(core, model.bases, skip=[mode]), mode).T.astype(np.float32)
    columns, where = pairs(design)
    grams, downhill = (unfold(present, mode) @ columns)[:, where], unfold(point.downhill[0], mode) @ design

    def propose(damping: float) -> tuple[Tucker, float]:
        rows, promise = solve_rows(model.bases[mode] @ triangle.T, grams.astype(float), downhill.astype(float), damping)
        return Tucker.of(core, [*model.bases[:mode], rows, *model.bases[mode + 1 :]]), promise

    return propose
