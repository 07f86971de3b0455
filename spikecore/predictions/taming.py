"""The Gaussian noise that heavy tails are worth, once Catoni's function or the scores of `fit` have tamed them."""

import math
from typing import NamedTuple

import numpy as np

from spikecore.core.options import Array
from spikecore.fitting.noise.losses import Huber, Learned
from spikecore.fitting.noise.tail import Tail
from spikecore.papers.catoni import shrunk
from spikecore.papers.lepski import Scales
from spikecore.predictions.tails import Squares

_SAMPLED_ROWS, _MOST_GROUPS = 2**14, 64
_SCORED_ENTRIES = 2**15
_ATOM = 0.05  # The share of equal values at which noise counts as discrete.
_SPIKY = 20  # The kurtosis of the scores above which they are far from Gaussian.
_CLEAR = 1.1  # Times the spectral threshold. From there Huber's score finds the signal, whatever the learned one does.


class Truncated(NamedTuple):
    """Catoni's mean of one mode's Gram matrices. Its bulk is that of Gaussian noise of this `sigma`, and its top
    eigenvalue is `rival`, or 0 if that lies in the bulk."""

    sigma: float
    rival: Array
    lengths: Array  # Of the rows of one group's matrix. They stand for its eigenvalues.
    theta: float
    groups: float  # Among which the signal is shared; inf where Lepski's rule keeps it from being truncated.

    @classmethod
    def draw(
        cls, size: int, entries: float, squares: Squares, large: Array, groups: int | None, theta: float | None,
        rng: np.random.Generator,
    ) -> "Truncated":  # fmt: skip
        """For a mode of this `size` in as many `entries`, whose largest squares are `large`."""
        count, pairs = groups or max(math.ceil(math.log(size)), 1), (size - 1) * entries / size
        # Near the threshold Lepski's rule takes its lowest level. Its noise level leaves the largest row out.
        sigma = math.sqrt(squares.without_top(1 / entries).mean)
        chosen = theta or Scales(size, count, round(entries), sigma).theta(sigma * entries**0.25)
        lengths = np.sqrt(squares.products.sums(max(pairs / count, 1), _SAMPLED_ROWS, rng))
        energies = sum(np.roll(shrunk(lengths, chosen), shift) ** 2 for shift in range(min(count, _MOST_GROUPS)))
        energies = np.multiply(energies, max(count / _MOST_GROUPS, 1))
        usual = energies.clip(max=np.quantile(energies, 1 - 1 / size)).mean()
        # A large entry and the rest of its fibre make a pair of eigenvalues of their own.
        fibres = rng.choice(squares.sums(size - 1, _SAMPLED_ROWS, rng), large.shape)
        rival = shrunk(np.sqrt((large * fibres).max(axis=1)), chosen)
        rival *= rival**2 > usual
        return cls((usual / pairs) ** 0.25, rival, lengths, chosen, count if theta else math.inf)

    def passed(self, weight: Array) -> Array:
        """The weight that the truncation leaves: its square is multiplied by psi's slope between two eigenvalues."""
        signal = np.mean(weight**2) / self.groups
        # The signal raises the eigenvalues that are smaller than it, by the share of it that lies among them.
        lengths = np.hypot(self.lengths, signal * np.mean((signal / np.hypot(signal, self.lengths)) ** 2))
        slopes = shrunk(lengths, self.theta) / lengths
        return weight * math.sqrt(np.minimum(slopes, np.roll(slopes, 1)).mean())


class Scored(NamedTuple):
    """The noise levels under the score with which `fit` searches, and under that of its `final` fit."""

    search: float
    final: float

    @classmethod
    def of(cls, sample: Array, weight: float, shape: tuple[int, ...]) -> "Scored":
        noise, root = sample[:_SCORED_ENTRIES], math.sqrt(math.prod(shape))
        if np.unique(noise, return_counts=True)[1].max() > _ATOM * len(noise):
            raise ValueError("there is no formula for fit in discrete noise, whose Fisher information is infinite")
        tail = Tail.of(noise, 1e-6)
        huber = math.sqrt(Huber.tuned(noise, tail, 1e-6, 0.0).variance)
        squares = (sharpest := Learned.tuned(noise, tail, 0.0)).psi(noise) ** 2
        learned = min(math.sqrt(sharpest.variance), huber)
        # A learned score is blurred by the fit's own error.
        final = min(math.sqrt(Learned.tuned(noise, tail, learned * math.sqrt(sum(shape)) / root).variance), huber)
        if np.mean(squares**2) < _SPIKY * squares.mean() ** 2:
            return cls(learned, final)
        if learned * math.sqrt(sum(shape)) < weight < _CLEAR * huber * math.sqrt(max(root, *shape)):
            raise ValueError(
                "there is no formula for fit near its threshold in this noise: the density has an edge, so a few "
                "entries hold most of the information. Ask for a weight at which robust_tensor_svd works too"
            )
        return cls(huber, final)
