"""What each estimator would find, in many draws of a few numbers that stand for a tensor. Notebook 15 derives it."""

import math
from functools import cached_property

import numpy as np

from spikecore.core.options import Array
from spikecore.predictions.landscape import bulk_norm, echoes
from spikecore.predictions.spectra import Rows, Wigner, shares, spiked_strength
from spikecore.predictions.tails import Noise, rarest
from spikecore.predictions.taming import Scored, Truncated

_LARGE_ENTRIES = 32  # This many are followed one by one.
# The two constants that were fitted, to Gaussian noise at sizes of 4 to 400. After this many sweeps a start is caught
# by a summit; and in a finite tensor chance helps a climb by this many standard deviations of weight.
_NOISY_SWEEPS, _HEAD_START = 3, 1.0
_LEAST_INDEX = 1.8  # A variance needs 2, but an estimated tail index may fall a little short.


class Draws:
    """Each method gives overlaps of shape (modes, draws). The same random numbers serve every weight."""

    def __init__(
        self, shape: tuple[int, ...], noise: Noise, count: int, rng: np.random.Generator,
        groups: int | None, theta: float | None,
    ) -> None:  # fmt: skip
        self.shape, self.noise, self.count, self.groups, self.theta = shape, noise, count, groups, theta
        self.sizes, self.entries = np.array(shape, float)[:, None], float(math.prod(shape))
        terms = int(min(_LARGE_ENTRIES, self.entries // 4))
        self.large = noise.squares.passed_with(rarest(self.entries, terms, count, rng))
        self.bulk = noise.squares.without_top(terms / self.entries)
        self._seed = int(rng.integers(2**63))

    def _rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, *purpose.encode()])

    @cached_property
    def _wigners(self) -> list[Wigner]:
        rng = self._rng("wigners")
        return [Wigner.draw(size, self.count, rng) for size in self.shape]

    @cached_property
    def _unfoldings(self) -> list[tuple[Rows, Wigner]]:
        """Each mode's unfolding, transposed if it has more rows than columns."""
        rng, sides = self._rng("rows"), [min(size, round(self.entries / size)) for size in self.shape]
        rows = [Rows.draw(side, self.entries / side, self.large, self.bulk, rng) for side in sides]
        return list(zip(rows, (Wigner.draw(side, self.count, rng) for side in sides), strict=True))

    @cached_property
    def _by_chance(self) -> Array:
        """The overlaps of a vector that has missed."""
        return np.abs(self._blurred(np.zeros((len(self.shape), self.count)), "chance"))

    @cached_property
    def _sigma(self) -> Array:
        """The noise that the signal's own factors meet: the bulk, and whichever large entries they touch."""
        touched = self._rng("sigma").chisquare(1, (len(self.shape) - 1, *self.large.shape)).prod(axis=0)
        return np.sqrt(self.bulk.mean + (touched * self.large).sum(axis=1) / self.entries)

    def _blurred(self, along: Array, purpose: str) -> Array:
        """For each mode, the cosine between u and ``along * u`` plus a standard Gaussian vector."""
        rng = self._rng(purpose)
        own = along + rng.standard_normal(along.shape)
        return own / np.sqrt(own**2 + rng.chisquare(self.sizes - 1, along.shape))

    def hosvd(self, weight: float) -> Array:
        return self._spectral(weight)[0]

    def _spectral(self, weight: float) -> Array:
        """HOSVD's overlaps with the signal's factors, and with the coordinate vectors of the largest entry."""
        found = np.empty((2, len(self.shape), self.count))
        for mode, (rows, wigner) in enumerate(self._unfoldings):
            overlap, on_entry, strength, ratio = rows.leading(weight)
            kept = wigner.overlap(strength)
            scale = ratio.clip(max=1) if self.shape[mode] ** 2 > self.entries else 1
            own = np.array([overlap * scale, on_entry]) * kept
            stray = self._blurred(np.zeros((2, 1, self.count)) * self.sizes, f"stray {mode}")[:, mode]
            found[:, mode] = own + np.sqrt((1 - own**2) * (1 - (kept * scale) ** 2)) * stray
        return np.abs(found).clip(max=1)

    def power_iteration(self, weight: float) -> Array:
        if len(self.shape) == 2:
            return self.hosvd(weight)
        sigma = math.sqrt(self.bulk.mean)
        overlaps, on_entry = self._spectral(sigma * float(self._helped(weight / sigma)))
        return self._climbed(weight / self._sigma, overlaps, np.sqrt(self.large[:, 0]) / self._sigma, on_entry)[0]

    def _climbed(self, weight: Array, overlaps: Array, entry: Array, on_entry: Array) -> tuple[Array, Array]:
        """As `_summit`, but after some power sweeps in which the noise and its largest `entry` can lead astray."""
        rng, shared = self._rng("sweeps"), self._blurred(np.zeros(overlaps.shape), "shared")
        apart = np.sqrt(1 - shared**2)
        for _ in range(_NOISY_SWEEPS):
            signal, rival = self._helped(weight) * _of_the_others(overlaps), entry * _of_the_others(on_entry)
            along, across = np.array([signal + rival * shared, rival * apart]) + rng.standard_normal((2, *signal.shape))
            length = np.sqrt(along**2 + across**2 + rng.gamma(self.sizes / 2 - 1, 2, signal.shape))
            overlaps, on_entry = along / length, (along * shared + across * apart) / length
        is_ahead = weight * np.abs(overlaps.prod(axis=0)) >= entry * np.abs(on_entry.prod(axis=0))
        found, value = self._summit(weight, np.abs(overlaps) * is_ahead)
        return np.where(value > 0, found, np.abs(overlaps)), value

    def _summit(self, weight: Array, start: Array | float = 1.0) -> tuple[Array, Array]:
        """The local maximum of least squares that `start` leads to, in unit noise: its overlaps, and its value or 0."""
        sizes, weight = self.sizes - 1, (weight + self._rng("summit").standard_normal(self.count)).clip(min=1e-30)
        weight, overlaps = self._helped(weight), np.ones((len(self.shape), self.count)) * start
        for _ in range(100):
            signal = weight * overlaps.prod(axis=0)
            gains = echoes(sizes, signal)
            overlaps, before = np.sqrt(signal / (signal + gains)), overlaps
            if np.abs(overlaps - before).max() < 1e-4:
                break
        value = np.where(signal > 1, signal + gains.sum(axis=0), 0)
        return np.abs(self._blurred(np.sqrt(sizes * signal / gains), "summit's noise")), value

    def _helped(self, weight: Array | float) -> Array:
        """The weight with its head start, which fades far from the thresholds."""
        near = np.minimum(weight, 1) / (1 + np.minimum(weight / (self._bulk_norm + self.entries**0.25), 1e9) ** 4)
        return weight + _HEAD_START * near * (len(self.shape) > 2)

    def tensor_svd(self, weight: float) -> Array:
        if len(self.shape) == 2:
            return self.hosvd(weight)
        overlaps, value = self._summit(weight / self._sigma)
        return np.where(value * self._sigma > self._norm, overlaps, self._by_chance)

    @cached_property
    def _bulk_norm(self) -> float:
        return bulk_norm([size - 1 for size in self.shape])

    @cached_property
    def _norm(self) -> Array:
        """The noise's spectral norm: that of its bulk, or the summit on its largest fibre."""
        sigma, rng = math.sqrt(self.bulk.mean), self._rng("fibres")
        energies = [
            Rows.draw(round(min(self.entries / size, 1e15)), size, self.large, self.bulk, rng).largest_energy
            - size * self.bulk.mean
            for size in self.shape
        ]
        excess = np.sqrt(np.max([*energies, self.large[:, 0]], axis=0))
        return sigma * np.maximum(self._summit(excess / sigma)[1], self._bulk_norm)

    def _hollow(self, mode: int, weight: Array, part: float, wigner: Wigner) -> Array:
        """The top eigenvector's overlap, for a Gram matrix without its diagonal, of a `part` of unit noise's fibres."""
        size = self.shape[mode]
        kept = 1 - 3 / (size + 2) + 1 / size  # The diagonal held the rest of the signal; its mean turns no eigenvector.
        return wigner.overlap(spiked_strength(size - 1, part * self.entries / size, weight * math.sqrt(kept)))

    def _truncations(
        self, sizes: tuple[int, ...], part: float, large: Array, purpose: str
    ) -> list[tuple[Truncated, Wigner]]:
        if self.noise.index < _LEAST_INDEX:
            raise ValueError(
                f"the robust methods set their truncation from the noise's variance, and at a tail index of "
                f"{self.noise.index:.2g} it has none, so there is no formula; fit needs no variance"
            )
        rng, noise = self._rng(purpose), (part * self.entries, self.noise.squares, large)
        return [
            (Truncated.draw(size, *noise, self.groups, self.theta, rng), Wigner.draw(size, self.count, rng))
            for size in sizes
        ]

    @cached_property
    def _whole(self) -> list[tuple[Truncated, Wigner]]:
        return self._truncations(self.shape, 1.0, self.large, "whole")

    @cached_property
    def _halves(self) -> list[list[tuple[Truncated, Wigner]]]:
        sides = self._rng("sides").integers(2, size=self.large.shape)
        return [self._truncations(self.shape[:-1], 0.5, self.large * (sides == k), f"half {k}") for k in (0, 1)]

    def _robust_start(self, weight: Array, part: float, truncations: list[tuple[Truncated, Wigner]]) -> Array:
        found = []
        for mode, (truncated, wigner) in enumerate(truncations):
            passed = truncated.passed(weight)
            overlap = self._hollow(mode, passed / truncated.sigma, part, wigner)
            found.append(np.where(passed**2 > truncated.rival, overlap, self._by_chance[mode]))
        return np.array(found)

    def robust_hosvd(self, weight: float) -> Array:
        return self._robust_start(np.full(self.count, weight), 1.0, self._whole)

    def robust_tensor_svd(self, weight: float) -> Array:
        rng, counts = self._rng("cross step"), np.array([self.shape[-1] - self.shape[-1] // 2, self.shape[-1] // 2])
        weights = weight * np.sqrt(shares(np.tile(counts, (self.count, 1)), rng).T)
        along, across = np.zeros((2, 2, len(self.shape) - 1, self.count))
        for side, other in ((0, 1), (1, 0)):
            starts = self._robust_start(weights[side], 0.5, self._halves[side])
            # The other half's piece of the last factor: along the signal, and the square of the rest.
            own, rest = rng.standard_normal(self.count), rng.gamma((counts[other] - 1) / 2, 2, self.count)
            signal = weights[other] / self._sigma * _of_the_others(starts)
            piece = signal[0] * starts[0] + own
            # The step meets the noise in that piece again, which pulls it back toward the start.
            echo, length = own * piece + rest, np.sqrt(piece**2 + rest)
            fresh, sines = length * rng.standard_normal(starts.shape), np.sqrt(1 - starts**2)
            along[side] = signal * piece + echo * starts + fresh * sines
            across[side] = (echo * sines - fresh * starts) ** 2
            across[side] += length**2 * rng.gamma(self.sizes[:-1] / 2 - 1, 2, sines.shape)
        # The two updates are added with the sign that makes them agree.
        mutual = np.sqrt(across.prod(axis=0)) * self._blurred(np.zeros(self._by_chance.shape), "join")[:-1]
        sign = np.sign(along.prod(axis=0) + mutual)
        joined = along[0] + sign * along[1]
        overlaps = np.abs(joined) / np.sqrt(joined**2 + across.sum(axis=0) + 2 * sign * mutual)
        last = self._blurred(np.ones(self.sizes.shape) * weight / self._sigma * overlaps.prod(axis=0), "last")[-1]
        return np.vstack([overlaps, np.abs(last)])

    def fit(self, weight: float) -> Array:
        scored = Scored.of(self.noise.sample, weight, self.shape)
        strength = np.full(self.count, weight / scored.search)
        start = np.zeros((len(self.shape), self.count))
        for first in range(len(self.shape)):
            found, columns = np.zeros(start.shape), self.entries / self.shape[first]
            found[first] = self._hollow(first, strength, 1.0, self._wigners[first])
            left = strength * found[first]
            for mode in sorted(set(range(len(self.shape))) - {first}, key=self.shape.__getitem__):
                columns /= self.shape[mode]
                found[mode] = self._wigners[mode].overlap(spiked_strength(self.shape[mode] - 1, columns, left), first)
                left = left * found[mode]
            start = np.where(found.prod(axis=0) > start.prod(axis=0), found, start)
        if len(self.shape) == 2:
            return self._summit(np.where(strength > self._bulk_norm, weight / scored.final, strength))[0]
        found, value = self._climbed(strength, start, 0 * strength, 0 * start)
        return np.where(value > self._bulk_norm, self._summit(np.full(self.count, weight / scored.final))[0], found)


def _of_the_others(overlaps: Array) -> Array:
    return np.array([np.delete(overlaps, mode, axis=0).prod(axis=0) for mode in range(len(overlaps))])
