"""A mode's Gram matrix over a growing share of its fibres, so that a strong signal costs less than a weak one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikecore.core.kernels import gram, other_modes
from spikecore.core.machine import share_out
from spikecore.core.options import Array
from spikecore.core.tensor import Box, Tensor

# Each look costs an eigendecomposition, so there are few.
_FRACTIONS = (1 / 16, 1 / 4)
# A share is a random sample of the fibres, and this many times as many of the longest, so that no small patch hides.
_LONGEST = 1 / 4
# With this many fibres for each row, the noise's eigenvalues reach at most 1.5 times as far up as down.
_FIBRES_A_ROW = 8
# Twice as far up as the noise reaches down: the eigenvector then has a cosine of about 0.95 with the signal.
_CLEAR = 2
# With fewer rows, the whole Gram matrix costs no more than ranking and gathering the fibres.
_FEWEST_ROWS = 100
# Gathering fibres that lie across memory costs this many times as much.
_ACROSS = 4
# A block of this many entries stays in the cache while it is converted and multiplied.
_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class Share:
    """The Gram matrix of a random `fraction` of a mode's fibres, and of the longest ones."""

    gram: Array
    fraction: float

    @cached_property
    def _excess(self) -> Array:
        """The eigenvalues less their median, largest first."""
        values = np.linalg.eigvalsh(self.gram)[::-1]
        return values - values[len(values) // 2]

    def stands_out(self, count: int = 1) -> bool:
        """Whether `count` eigenvalues are clear of the noise, whose reach is read off the lowest one."""
        return bool(2 * count < len(self.gram) and self._excess[count - 1] > -_CLEAR * self._excess[-1])

    @property
    def runner_up(self) -> float:
        """The largest squared weight that a component beside the leading one could have in the whole tensor.

        About `fraction` of its energy is in the share, or more if it lies on fibres too few to be sampled.
        """
        return float(max(self._excess[1], -self._excess[-1])) / self.fraction


def gram_until_clear(tensor: Tensor, mode: int, count: int = 1) -> Array:
    """Return the Gram matrix of the first share in which `count` eigenvalues stand out, or else of all fibres.

    The diagonal is no evidence, since uneven noise alone spreads it. The result is not scaled up to all fibres.
    """
    for share in growing_shares(tensor, mode):
        if share.fraction == 1 or Share(share.gram - np.diag(share.gram.diagonal()), share.fraction).stands_out(count):
            break
    return share.gram


def growing_shares(tensor: Tensor, mode: int) -> Iterator[Share]:
    """Yield larger and larger shares, ending with the whole."""
    if not (fractions := worthwhile_fractions(tensor, mode)):
        yield Share(gram(tensor, [mode]), 1.0)
        return
    energies, total = _fibre_energies(tensor, mode), np.zeros((tensor.shape[mode],) * 2)
    taken, lots = np.zeros(energies.shape, bool), np.random.default_rng(0).random(energies.shape, np.float32)
    for fraction in fractions:
        rank = int((1 - _LONGEST * fraction) * energies.size)
        chosen = (lots < fraction) | (energies > np.partition(energies, rank, axis=None)[rank])
        total, taken = total + _gram_of(tensor, mode, chosen & ~taken), chosen
        yield Share(total, fraction)
    # Where fibres lie across memory, reading them all in order is faster than gathering the rest.
    yield Share(total + _gram_of(tensor, mode, ~taken) if _along_memory(tensor, mode) else gram(tensor, [mode]), 1.0)


def worthwhile_fractions(tensor: Tensor, mode: int) -> list[float]:
    """The fractions of the fibres that are worth a look before the whole."""
    rows, fewest = tensor.shape[mode], _FEWEST_ROWS * (1 if _along_memory(tensor, mode) else _ACROSS)
    return [part for part in _FRACTIONS if rows >= fewest and part * tensor.size >= _FIBRES_A_ROW * rows**2]


def _along_memory(tensor: Tensor, mode: int) -> bool:
    return abs(tensor.array.strides[mode]) == tensor.array.itemsize


def _fibre_energies(tensor: Tensor, mode: int) -> Array:
    axes, others = list(range(tensor.ndim)), other_modes(tensor.ndim, [mode])
    # No conversion is needed to rank the fibres of a floating-point array.
    source = Tensor(tensor.array, tensor.exponent) if tensor.array.dtype.kind == "f" else tensor

    def over(boxes: Sequence[Box]) -> Array:
        energies = np.zeros([tensor.shape[other] for other in others])
        for box in boxes:
            block = source.read(box)
            energies[tuple(box[other] for other in others)] += np.einsum(block, axes, block, axes, others)
        return energies

    return np.sum(share_out(list(source.boxes(_BLOCK)), tensor.size, over), axis=0)


def _gram_of(tensor: Tensor, mode: int, chosen: Array) -> Array:
    rows = tensor.shape[mode]
    moved = Tensor(np.moveaxis(tensor.array, mode, -1), tensor.exponent, precision=tensor.dtype.type)
    places = np.nonzero(chosen.T)[::-1] if tensor.layout == "F" else np.nonzero(chosen)  # In the order of memory.
    total, step = np.zeros((rows, rows)), max(_BLOCK // rows, _FIBRES_A_ROW * rows)
    for first in range(0, len(places[0]), step):
        block = moved.read(tuple(index[first : first + step] for index in places))
        total += block.T @ block
    return total
