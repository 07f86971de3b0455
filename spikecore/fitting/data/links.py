"""How the observed entries link the slices of two modes: not at all, or only weakly."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy

from spikecore.core.options import Array
from spikecore.core.singular import Decomposition
from spikecore.core.tensor import Tensor

_WEAK = 0.5  # Above this canonical correlation, a direction has more than twice its usual variance.
_DIRECTIONS = 24  # Along a band the variances fall like 1 / l**2, so this many hold 97% of their sum.
_UNLINKED = 1e-9  # Nearer to 1 than this, a correlation marks an island, whose scale has no finite variance.


@dataclass(frozen=True, eq=False)
class Links:
    """`islands` are sets of slices in two modes that share no entry with the rest of either, as masks by mode.

    Such a set's loadings can be scaled up in one mode and down in the other with no effect on what is seen.
    `weak` has the pairs of modes in which that is nearly so.
    """

    islands: list[dict[int, Array]]
    weak: list[tuple[int, int]]

    @classmethod
    def of(cls, pair_counts: Iterable[tuple[int, int, Array]]) -> "Links":
        links = cls([], [])
        for k, m, counts in pair_counts:
            links.islands.extend({k: rows, m: columns} for rows, columns in _islands(counts > 0))
            links.weak.extend([(k, m)] if weak_links(counts)[0].size else [])
        return links


def _islands(linked: Array) -> list[tuple[Array, Array]]:
    """Masks of the rows and columns of each connected part of a Boolean matrix; none if it is all one."""
    if len(linked) < linked.shape[1]:
        return [(rows, columns) for columns, rows in _islands(linked.T)]
    # Rows that begin in the same column are connected. Merging them leaves a small graph.
    _, groups, sizes = np.unique(linked.argmax(axis=1), return_inverse=True, return_counts=True)
    merged = np.logical_or.reduceat(linked[np.argsort(groups)], np.cumsum(sizes) - sizes)
    links = scipy.sparse.csr_array(merged)
    count, labels = scipy.sparse.csgraph.connected_components(
        scipy.sparse.block_array([[None, links], [links.T, None]])
    )
    return [(labels[groups] == part, labels[len(merged) :] == part) for part in range(count) if count > 1]


def weak_links(information: Array) -> tuple[Array, Array]:
    """Changes a of the rows and b of the columns that ``sum(information * (a[:, None] + b)**2)`` hardly resists.

    They are returned as columns, whose outer products are the covariance beyond that under evenly spread information.
    """
    rows, columns = (np.sqrt(information.sum(axis=axis, dtype=float)).clip(min=1e-150)[:, None] for axis in (1, 0))
    # The singular values of this are canonical correlations. The first, which is always 1, is taken out.
    matrix = information / rows / columns.T
    matrix -= rows / np.linalg.norm(rows) * (columns / np.linalg.norm(columns)).T
    if not matrix.any() or Decomposition(Tensor(matrix), [0], 1, rough=True).values[0] <= _WEAK:
        return rows[:, :0], columns[:, :0]
    found = Decomposition(Tensor(matrix), [0], _DIRECTIONS)
    values, left = found.values, found.left(len(found.values))
    kept = (values > _WEAK) & (values < 1 - _UNLINKED)
    values, left = values[kept], left[:, kept]
    lengths = np.sqrt(values / (1 - values) / 2)
    return left / rows * lengths, -(matrix.T @ left) / columns * (lengths / values)
