"""All that the solver needs of the data: its projections on the Kronecker subspaces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikecore.core.kernels import coordinates
from spikecore.core.modes import multiply, multiply_all, singular_values
from spikecore.core.options import Array
from spikecore.core.tensor import SLAB, Tensor


@dataclass(frozen=True, eq=False)
class Projections:
    """`parts[k]` is the data multiplied by the transposed basis of every mode but k: the poster's Y_(k) S^(k).

    The subspaces of two parts meet only in the core, where every mode is projected. With identity bases
    (None), each part and the core are the data itself.
    """

    bases: Sequence[Array | None]
    parts: list[Array]
    core: Array
    outside: float  # The sum of squares that no subspace reaches.

    @classmethod
    def of(cls, tensor: Tensor, bases: Sequence[Array] | None) -> "Projections":
        if bases is None:
            whole = np.ascontiguousarray(tensor.read(), dtype=np.float64)
            return cls([None] * tensor.ndim, [whole] * tensor.ndim, whole, 0.0)
        transposed, last = [basis.T for basis in bases], tensor.ndim - 1
        # Two reads of the data: after one mode is projected, the rest is small.
        first_done = coordinates(tensor, [0], bases[0])
        last_done = np.moveaxis(coordinates(tensor, [last], bases[last]), 0, last)
        parts = [multiply_all(last_done, transposed, [0, last])]
        parts += [multiply_all(first_done, transposed, [0, mode]) for mode in range(1, tensor.ndim)]
        core = multiply(parts[0], transposed[0], 0)
        inside = sum(squared_norm(part) for part in parts) - last * squared_norm(core)
        return cls(bases, parts, core, max(tensor.energy - inside, 0.0))

    def largest_singular_value(self) -> float:
        """The dual of the subspace norm, or with identity bases of the latent norm."""
        return max(float(singular_values(part, mode, precise=False)[0]) for mode, part in enumerate(self.parts))

    def to_core(self, part: Array, mode: int) -> Array:
        basis = self.bases[mode]
        return part if basis is None else multiply(part, basis.T, mode)

    def from_core(self, core: Array, mode: int) -> Array:
        return multiply(core, self.bases[mode], mode)

    def expand(self, components: Sequence[Array]) -> Array:
        """Return the full tensor that the components add up to."""
        rest = [multiply_all(part, self.bases, [0, mode]) for mode, part in enumerate(components) if mode]
        total = multiply(sum(rest[1:], rest[0].copy()), self.bases[0], 0)
        rows = max(SLAB * len(total) // total.size, 1)  # A slab at a time, so that only one full tensor exists.
        for first in range(0, len(total), rows):
            total[first : first + rows] += multiply_all(components[0][first : first + rows], self.bases, [0])
        return total


def squared_norm(array: Array) -> float:
    return float(np.vdot(array, array))
