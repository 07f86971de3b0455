"""Rational functions of symmetric matrices, applied to vectors without solving for the eigenvectors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy

from spikecore.core.options import Array

Product: TypeAlias = Callable[[Array], Array]

# Reflections are grouped by this many, so that each group is a few matrix products.
_PANEL = 32


class Tridiagonals:
    """Symmetric matrices as ``S = Q T Q'`` with T tridiagonal, which is the first third of an eigendecomposition."""

    def __init__(self, matrices: Sequence[Array] | Array, dtype: Any) -> None:
        count, size = len(matrices), len(matrices[0])
        reduce = scipy.linalg.get_lapack_funcs("sytrd", dtype=dtype)
        # A trailing zero off the diagonal lets all the T be chained into one system.
        self._diagonals, self._offs, taus = np.zeros((3, count, size), dtype)
        starts = range(0, size - 1, _PANEL)
        panels = [np.empty((count, min(_PANEL, size - 1 - start), size - 1 - start), dtype) for start in starts]
        for k, matrix in enumerate(matrices):
            packed, self._diagonals[k], self._offs[k, :-1], taus[k, :-1], _ = reduce(
                matrix.T, lower=True, lwork=_PANEL * size
            )
            for start, panel in zip(starts, panels, strict=True):
                panel[k] = packed.T[start : start + panel.shape[1], start + 1 :]
        self._panels = [_merged(panel, taus[:, start:]) for start, panel in zip(starts, panels, strict=True)]
        self._backwards = [(panel, mixing.mT) for panel, mixing in reversed(self._panels)]
        self.radii = np.array([_radius(*pair) for pair in zip(self._diagonals, self._offs[:, :-1], strict=True)])

    def rational(self, poles: Array, weights: Array) -> Product:
        """The product with the sum of ``weight * S / (1 + (S / pole)**2)``, over the matrices and the poles."""
        dtype = self._diagonals.dtype
        # Each term is the real part of weight * pole**2 / (S + i pole).
        diagonal = (self._diagonals.ravel() + 1j * poles.astype(dtype)[:, None]).ravel()
        off = np.tile(self._offs.ravel(), len(poles))[:-1].astype(diagonal.dtype)
        factorise, solve = scipy.linalg.get_lapack_funcs(("gttrf", "gttrs"), (diagonal,))
        *factors, _ = factorise(off, diagonal, off)

        def times(vector: Array) -> Array:
            rows = _reflected(np.tile(vector.astype(dtype), (len(self.radii), 1, 1)), self._panels)
            terms, _ = solve(*factors, np.tile(rows.ravel().astype(diagonal.dtype), len(poles)), overwrite_b=True)
            rows[...] = np.tensordot(weights * poles**2, terms.real.reshape(-1, *rows.shape), 1)
            return _reflected(rows, self._backwards).sum(axis=(0, 1), dtype=np.float64)

        return times


def _merged(panel: Array, taus: Array) -> tuple[Array, Array]:
    """LAPACK's reflections ``I - tau v v'`` as the V and M of their product ``I - V' M V``. Overwrites `panel`."""
    width = panel.shape[1]
    identity, taus = np.eye(width, dtype=panel.dtype), taus[:, :width, None]
    panel[:, :, :width] = np.triu(panel[:, :, :width], 1) + identity
    return panel, np.linalg.solve(identity + taus * np.triu(panel @ panel.mT, 1), taus * identity)


def _reflected(rows: Array, panels: Sequence[tuple[Array, Array]]) -> Array:
    for panel, mixing in panels:
        tail = rows[..., -panel.shape[-1] :]
        tail -= tail @ panel.mT @ mixing @ panel
    return rows


def _radius(diagonal: Array, off: Array) -> float:
    diagonal, off = diagonal.astype(np.float64), off.astype(np.float64)  # Their squares can overflow float32.
    ends = ((index, index) for index in (0, len(off)))
    return max(abs(float(scipy.linalg.eigvalsh_tridiagonal(diagonal, off, "i", end)[0])) for end in ends)
