"""Which directions of a Tucker model stand above the noise, and how far to shrink them."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from spikecore.core.kernels import gram, outer
from spikecore.core.modes import multiply, unfold
from spikecore.core.options import Array
from spikecore.core.singular import noise_edge, top_eigenpairs
from spikecore.core.tensor import Tensor
from spikecore.fitting.tucker import Tucker, leading, project, tucker_parameters

_LARGEST_GRAM = 2000
_MARGIN = 2.5  # In Tracy-Widom units. Noise passes its edge by this much about once in a thousand.
_CORE_ENTRY = 1.5  # What a fitted entry of the core takes of the noise, in variances.
_SWEEPS = 2
_NEIGHBOURS = 3  # In judging an entry of the core, those around it count this many times as much as itself.


def new_directions(pulls: Array, known: Sequence[Array]) -> tuple[int, Array] | None:
    """A mode, and the eigenvectors that stand out of its unfolding of the pulls, outside the `known` bases.

    Noise that is correlated along one mode stands out there too. A signal, once projected, shows in another mode.
    """
    for mode, vectors in _standing_out(pulls, known):
        if sum(size > 1 for size in pulls.shape) == 2:
            return mode, vectors
        inside = multiply(pulls, np.linalg.qr(vectors)[0].T.astype(pulls.dtype), mode)
        others = [np.eye(size, size * (k == mode)) for k, size in enumerate(inside.shape)]
        if next(_standing_out(inside, others), None):
            return mode, vectors
    return None


def _standing_out(pulls: Array, known: Sequence[Array]) -> Iterator[tuple[int, Array]]:
    """Each slice is scaled to unit length, and the rest of the spectrum says how many columns the noise is worth."""
    shape = pulls.shape
    for mode in sorted(range(pulls.ndim), key=lambda k: -shape[k]):
        size, length = shape[mode] - known[mode].shape[1], pulls.size / shape[mode]
        if size < 2 or shape[mode] > min(_LARGEST_GRAM, length):
            continue
        matrix = gram(Tensor(pulls), [mode])
        lengths = np.sqrt(matrix.diagonal()).clip(min=1e-30)[:, None]
        matrix /= lengths * lengths.T
        inside = np.linalg.qr(known[mode] / lengths)[0]
        matrix -= inside @ (inside.T @ matrix)
        matrix -= matrix @ inside @ inside.T
        values = np.linalg.eigvalsh(matrix)[-size:]
        # Several equal components hide each other, so the last that stands out of those below it counts.
        below = np.arange(min(3, size - 1), size)
        means = (np.cumsum(values)[below - 1] / below).clip(min=1e-12)
        variances = (np.cumsum(values**2)[below - 1] / below - means**2).clip(min=1e-30)
        columns = np.minimum(below * means**2 / variances, length - size + below + 1)
        edges = np.array([noise_edge(rows + 1, width, _MARGIN) for rows, width in zip(below, columns, strict=True)])
        if (standing := below[values[below] > means * edges**2 / columns]).size:
            yield mode, lengths * top_eigenpairs(matrix, size - standing[0], rough=True)[1]


def adapted(
    target: Array, bases: Sequence[Array | None], sigma: float, least: int, ranks: Sequence[int] | None
) -> Tucker:
    """Orthogonal iteration that keeps, in each mode, the directions above the noise, or else `ranks` of them.

    A basis of None is not yet known. Every mode keeps at least `least` directions.
    """
    bases = list(bases)
    unknown = sorted((k for k, basis in enumerate(bases) if basis is None), key=lambda k: target.shape[k])
    known = [k for k in range(target.ndim) if k not in unknown]
    for mode in [*unknown, *(known + unknown) * _SWEEPS]:
        values, vectors = leading(matrix := unfold(project(target, bases, skip=mode), mode))
        levels = [
            max(sigma * noise_edge(len(matrix) - k, matrix.shape[1] - k, _MARGIN), 1e-7 * values[0])
            for k in range(len(values))
        ]
        count = max(int(np.argmin(np.append(values > levels, False))), least)
        bases[mode] = vectors[:, : ranks[mode] if ranks else count]
    return compact(Tucker(project(target, bases).astype(float), [basis for basis in bases if basis is not None]))


def compact(model: Tucker) -> Tucker:
    """Turn the bases so that the core's slices are orthogonal and in order, and drop those that it cannot fill."""
    core, bases = model.core, list(model.bases)
    for mode in range(core.ndim):
        turn = leading(unfold(core, mode))[1]
        core, bases[mode] = multiply(core, turn.T, mode), bases[mode] @ turn
    return Tucker(core, bases) if core.shape == model.core.shape else compact(Tucker(core, bases))


def pruned(model: Tucker, sigma: float) -> Tucker:
    """Drop the last directions of several modes at once, if noise that was fitted in all of them could hold as much."""
    while True:
        ranks, squares = np.array(model.core.shape), (model.core / sigma) ** 2
        for modes in itertools.product([1, 0], repeat=len(ranks)):
            if sum(modes) > 1 and (kept := ranks - modes).all():
                lost = squares.sum(where=outer([np.arange(r) < k for r, k in zip(ranks, kept, strict=True)]) == 0)
                if lost < (np.sqrt(model.shape - ranks) @ modes) ** 2 + _CORE_ENTRY * (ranks.prod() - kept.prod() - 1):
                    model = within(model, math.inf, kept.tolist())
                    break
        else:
            return model


def within(model: Tucker, parameters: float, ranks: Sequence[int]) -> Tucker:
    """Drop the weakest directions of a compact model until it has no more than these."""
    energies = [np.sum(unfold(model.core, mode) ** 2, axis=1) for mode in range(model.core.ndim)]
    kept = np.minimum(model.core.shape, ranks)
    while tucker_parameters(model.shape, kept.tolist()) > parameters and kept.max() > 1:
        # A direction's worth is its energy for each parameter that it costs.
        costs = model.shape + kept.prod() / kept
        worths = [e[r - 1] / cost if r > 1 else np.inf for e, r, cost in zip(energies, kept, costs, strict=True)]
        kept[np.argmin(worths)] -= 1
    bases = [basis[:, :rank] for basis, rank in zip(model.bases, kept, strict=True)]
    return compact(Tucker(model.core[tuple(map(slice, kept))], bases))


def shrunk(model: Tucker, sigma: float) -> Tucker:
    """Shrink each direction for the noise in its basis vector, and each entry of the core for its own."""
    model = compact(model)
    squares = (model.core / sigma) ** 2
    around = scipy.ndimage.uniform_filter(squares.clip(max=1e6), 3, mode="reflect")
    kept = 1 - 1 / ((_NEIGHBOURS * around + squares) / (_NEIGHBOURS + 1)).clip(min=1)
    for mode, (size, rank) in enumerate(zip(model.shape, squares.shape, strict=True)):
        energies, outside, columns = unfold(squares, mode).sum(axis=1), size - rank, squares.size / rank
        excess = (energies - outside - columns).clip(min=0)
        signals = ((excess + np.sqrt((excess**2 - 4 * outside * columns).clip(min=0))) / 2).clip(min=1e-9)
        shares = np.sqrt((1 - outside * columns / signals**2).clip(min=0)) * signals / (signals + outside)
        kept = multiply(kept, np.diag(shares), mode)
    return Tucker(model.core * kept, model.bases)
