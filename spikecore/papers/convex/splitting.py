"""One solver for three norms.

Each asks for components M_k that minimise ``1/2 |Y - sum_k fold(M_k S_k')|**2 + sum_k g(M_k)``. For the subspace
and latent norms, g is the penalty times the nuclear norm and the sum is the estimate. For the overlapped norm
this is the dual problem: g confines the spectral norm to the penalty, and the estimate is what the sum leaves of Y.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikecore.core.modes import shrink, singular_values
from spikecore.core.options import Array
from spikecore.papers.convex.projections import Projections, squared_norm

_HISTORY = 6
_STEPS_A_CHECK = 3
_RELAXATION = 1.7

# Tensors of the size of one part that the solver holds, for each mode.
WORKSPACE = 2 * _HISTORY + 7


@dataclass(frozen=True, eq=False)
class Solution:
    """The estimate, the objective there, and the duality gap relative to it."""

    estimate: Array
    objective: float
    gap: float
    n_iter: int


class Splitting:
    """Douglas-Rachford splitting, which is ADMM, on the components."""

    def __init__(self, data: Projections, penalty: float, *, overlapped: bool, tol: float) -> None:
        self.data, self.penalty, self.overlapped = data, penalty, overlapped
        largest = data.largest_singular_value()
        self.precise = tol < 1e-7 or penalty < 1e-5 * largest
        # Moving signal from one component to another hardly changes the objective, so strong signals need long steps.
        strength = 1 if overlapped else max(largest / penalty, 1)
        self.stride = max(0.7 * math.sqrt(strength), strength / 100)
        self._ends = np.cumsum([part.size for part in data.parts])
        self.size = int(self._ends[-1])

    def split(self, flat: Array) -> list[Array]:
        pieces = np.split(flat, self._ends[:-1])
        return [piece.reshape(part.shape) for piece, part in zip(pieces, self.data.parts, strict=True)]

    def components(self, state: Array) -> tuple[list[Array], float]:
        """The proximal step on g; also the sum of nuclear norms that it leaves."""
        threshold, points = self.penalty * (1 if self.overlapped else self.stride), self.split(state)
        shrunk, norms = zip(*(shrink(x, k, threshold, precise=self.precise) for k, x in enumerate(points)), strict=True)
        if self.overlapped:
            return [point - part for point, part in zip(points, shrunk, strict=True)], 0.0
        return list(shrunk), sum(norms)

    def move(self, state: Array, components: Sequence[Array], out: Array) -> None:
        """Write the change of state: the proximal step on the squared error, from the reflected point."""
        data, stride = self.data, self.stride
        reflected = [2 * component - point for component, point in zip(components, self.split(state), strict=True)]
        cores = [data.to_core(point, mode) for mode, point in enumerate(reflected)]
        shared = (data.core - sum(cores)) * (stride / (1 + len(cores) * stride))
        for mode, change in enumerate(self.split(out)):
            np.subtract(reflected[mode], components[mode], out=change)
            change += data.from_core(shared, mode)
            if data.bases[mode] is not None:
                unshared = data.parts[mode] - reflected[mode] - data.from_core(data.core - cores[mode], mode)
                change += stride / (1 + stride) * unshared
        out *= _RELAXATION

    def bounds(self, components: Sequence[Array], nuclear: float) -> tuple[float, float]:
        """Return the objective, and how far it can be above its minimum."""
        data, penalty = self.data, self.penalty
        cores = [data.to_core(component, mode) for mode, component in enumerate(components)]
        total = sum(cores[1:], cores[0])
        core = data.core - total
        residuals = [
            core if data.bases[k] is None else data.parts[k] - components[k] - data.from_core(total - cores[k], k)
            for k in range(len(cores))
        ]
        spectra = [singular_values(residual, mode, precise=self.precise) for mode, residual in enumerate(residuals)]
        aligned = sum(float(np.vdot(r, c)) for r, c in zip(residuals, components, strict=True))
        if self.overlapped:
            cost = penalty * sum(float(spectrum.sum()) for spectrum in spectra)
            return squared_norm(total) / 2 + cost, cost - aligned
        misfit = sum(map(squared_norm, residuals)) - (len(cores) - 1) * squared_norm(core)
        feasible = penalty / max(penalty, *(float(spectrum[0]) for spectrum in spectra))
        gap = (1 - feasible) ** 2 * misfit / 2 + penalty * nuclear - feasible * aligned
        return (misfit + data.outside) / 2 + penalty * nuclear, gap


class _Anderson:
    """Extrapolates from the last few steps, and starts afresh when that makes the step longer."""

    def __init__(self, size: int) -> None:
        self._depth = min(max(2**18 // size, _HISTORY), 40)  # A long memory helps, while it fits the cache.
        self._targets, self._changes = np.zeros((2, self._depth, size))
        self._products = np.zeros((self._depth, self._depth))
        self._count = 0

    @property
    def slot(self) -> Array:
        """Where the caller writes the next change."""
        return self._changes[self._count % self._depth]

    def advance(self, state: Array) -> Array:
        new, old, used = self._count % self._depth, (self._count - 1) % self._depth, min(self._count + 1, self._depth)
        self._products[new, :used] = self._products[:used, new] = self._changes[:used] @ self._changes[new]
        if self._count > 1 and self._products[new, new] > 2 * self._products[old, old]:
            self._count = 0
            return self._targets[old].copy()
        np.add(state, self._changes[new], out=self._targets[new])
        self._count += 1
        products = self._products[:used, :used]
        mixture = np.linalg.solve(products / (np.trace(products) or 1) + 1e-10 * np.eye(used), np.ones(used))
        return mixture / mixture.sum() @ self._targets[:used]


def solve(data: Projections, penalty: float, *, overlapped: bool, tol: float, max_iter: int) -> Solution:
    splitting = Splitting(data, penalty, overlapped=overlapped, tol=tol)
    state, anderson = np.zeros(splitting.size), _Anderson(splitting.size)
    components = splitting.split(state)
    for n_iter in range(1, max_iter + 1):
        splitting.move(state, components, anderson.slot)
        state = anderson.advance(state)
        components, nuclear = splitting.components(state)
        if n_iter % _STEPS_A_CHECK == 0 or n_iter == max_iter:
            objective, gap = splitting.bounds(components, nuclear)
            if gap <= tol * objective:
                break
    estimate = data.expand(components)
    if overlapped:
        estimate = data.core - estimate
        # The dual iterates only approach a zero estimate, so try zero itself.
        if (at_zero := squared_norm(data.core) / 2) <= objective:
            estimate, objective, gap = np.zeros_like(estimate), at_zero, gap - objective + at_zero
    return Solution(estimate, objective, max(gap, 0.0) / objective if objective else 0.0, n_iter)
