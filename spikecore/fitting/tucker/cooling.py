"""Start with everything taken for noise, and lower the noise level until the residuals match it."""

import math
from collections.abc import Sequence

import numpy as np

from spikecore.core.modes import multiply
from spikecore.core.options import Array
from spikecore.core.singular import left_singular
from spikecore.core.tensor import Tensor
from spikecore.fitting.data.observed import Data
from spikecore.fitting.tucker.noise import Target, noise_of
from spikecore.fitting.tucker.patterns import spectral_peak
from spikecore.fitting.tucker.posterior import Posterior, energy, times

_ROUNDS, _SWEEPS, _TRIAL_SWEEPS = 60, 25, 3
_CANDIDATES = 8  # New directions on trial in each mode, or two for every three that it has if that is more.
_DEEPEST = 4  # A trial may be this many times colder than the residuals, which hold the components still to come.
_FRONT = (0.2, 0.8)  # With no gaps and with many, the share of the strongest candidate's energy that others need.
_ENTRIES = 9  # A first component needs the energy of this many of the largest entries that are trusted.
_COOLING = 0.7  # With gaps, the most by which a sweep lowers the temperature.
_STILL = 0.01  # A sweep that moves the mean by this share of the posterior variance is a round's last.
_PROGRESS, _SAME = 0.15, 0.03  # Changes in the noise or the parameters that earn another round, and that do not count.
_UNEVEN = 3  # Noise that grows with the signal counts at most this many times more where the model lies.
_LARGE_RANK, _CROWDED = 16, 1 / 3  # Past this rank and these parameters for each entry, no direction is added.


class Cooling:
    """`fit` is the posterior mean divided by the slices' scales, and `temperature` the noise variance assumed.

    `ranks` and `sigma` are the user's, if any.
    """

    def __init__(self, data: Data, ranks: Sequence[int] | None, sigma: float | None, max_iter: int) -> None:
        self.target, self.ranks, self.sigma, self.max_iter = Target(data), ranks, sigma, max_iter
        self.values = self.target.values(np.float32)
        self.fit, self.bases = np.zeros_like(self.values), [np.zeros((size, 0)) for size in data.shape]
        self.noise, self._coldest = noise_of(self.target, self.values, None, 0.0, None), self.target.rounding**2
        self.temperature, self.parameters, self.n_iter = math.inf, 0.0, 0
        self.converged = self._run()

    @property
    def leverage(self) -> float:
        return min(self.parameters / self.noise.count, 0.9)

    @property
    def full(self) -> bool:
        return self.leverage > _CROWDED and max(basis.shape[1] for basis in self.bases) > _LARGE_RANK

    def _run(self) -> bool:
        """Rounds go on while they gain. Then the score may be learned, and they go on while that gains."""
        final = quiet = blocked = False
        most, lowest = 0.0, math.inf
        for _ in range(_ROUNDS):
            whitened = self.noise.whiten(self.values)
            scores = self.scores = self.noise.scores(whitened, self.fit)
            peak = 1.0 if self.noise.lined_up else spectral_peak(scores)
            variance = self._variance(scores, peak / (1 - self.leverage), 0.0)
            if quiet and variance > (1 - _SAME) * lowest:
                return True
            if self.n_iter >= self.max_iter:
                break
            restrained = self._admit(scores, variance, deep=not final, wary=not blocked)
            self._settle(whitened, scores, peak, variance)
            self.posterior.prune()
            self._adopt()
            grew = self.parameters > (1 + _PROGRESS) * most + 0.5
            blocked = restrained and not grew
            fell = self.temperature < (1 - _PROGRESS) * min(variance, lowest)
            quiet = self.full or not (restrained or grew or fell)
            most, lowest, final = max(self.parameters, most), min(self.temperature, lowest), final or quiet
            self._retune(learn=final)
        return False

    def _adopt(self) -> None:
        self.fit, self.bases, self.parameters = self.posterior.mean(), self.posterior.bases, self.posterior.parameters()

    def _retune(self, *, learn: bool) -> None:
        power = energy(self.fit) / self.fit.size
        if self.fit.dtype != float and self.temperature < 1e-7 * power:
            self.values, self.fit = self.target.values(float), self.fit.astype(float)
        self._coldest = max(self.target.rounding**2, 1e-14 * power)
        old, mean = self.noise, self.noise.unwhiten(self.fit)
        blur = math.sqrt(self.temperature * self.leverage) if learn else None
        self.noise = noise_of(self.target, self.target.residuals(self.values, mean), old, self.leverage, blur)
        self.fit, ratios = self.noise.whiten(mean), map(np.divide, old.scales, self.noise.scales)
        self.bases = [basis * ratio[:, None] for basis, ratio in zip(self.bases, ratios, strict=True)]

    def _variance(self, scores: Array, factor: float, absorbed: float) -> float:
        """The noise that the model's directions meet: that of the scores, and what the fit has `absorbed` of it."""
        if self.sigma:
            return self.sigma**2
        variance = energy(scores) / self.noise.count
        if not self.noise.additive and self.parameters > 1:
            rows = [np.sum(basis**2, axis=1)[None] / energy(basis) for basis in self.bases]
            local = times(scores * scores, rows).item() * scores.size / self.noise.count
            variance = min(max(local, variance), _UNEVEN * variance)
        return max(factor * variance + absorbed, self._coldest)

    def _admit(self, scores: Array, variance: float, *, deep: bool, wary: bool) -> bool:
        """Try new directions on fixed data. Return whether weak ones had to wait for a later round."""
        share, closed = self.noise.count / scores.size, self.full or self.noise.loss.name == "learned"
        counts = [int(not basis.any()) if closed else max(_CANDIDATES, 2 * basis.shape[1] // 3) for basis in self.bases]
        data = _implied(self.fit, scores, share)
        self.posterior = Posterior(data, widened(self.bases, scores, counts), variance / share)
        found = np.square(times(scores, [basis.T for basis in self.posterior.bases]))
        # Judge them against the noise that the larger model leaves, in the dimensions that it leaves.
        room = _room(self.posterior.bases) / max(_room(self.bases), 1)
        left = (1 - float(found.sum()) / (energy(scores) or 1)) / room if room > 0 else 0
        left = min(max(left, 1 / _DEEPEST), 1) if deep and not self.sigma else 1
        # Until a component is fitted, its gaps and the outliers of its size could pass for further ones.
        needed = float(np.clip(2 * math.sqrt(1 - share), *_FRONT) * found.max()) / share
        needed = max(needed, _ENTRIES * self.noise.lined_up**2 * share * (not self.n_iter))
        front = wary * needed / sum(map(math.sqrt, scores.shape)) ** 2
        self.temperature = max(variance * left, front, self._coldest)
        for _ in range(_TRIAL_SWEEPS):
            self.posterior.sweep(data, self.temperature / share)
        return front > variance

    def _settle(self, whitened: Array, scores: Array, peak: float, variance: float) -> None:
        """Alternate between the scores and the posterior of the data that they imply."""
        share, posterior = self.noise.count / scores.size, self.posterior
        anchor = plain = self.fit
        length, last, age = 1.0, None, 0
        for _ in range(min(_SWEEPS, self.max_iter - self.n_iter)):
            posterior.sweep(_implied(anchor, scores, share), self.temperature / share, self.ranks)
            self._adopt()
            self.n_iter += 1
            # With gaps or a sharp score, whole steps overshoot in some directions and crawl in others.
            step = self.fit - anchor
            size = energy(step)
            turned = last is not None and float(np.vdot(step, last)) < -0.5 * math.sqrt(size) * math.sqrt(energy(last))
            length, age = min(length * (0.7 if turned else 1.05), 1, 1.5 * share), 0 if turned else age
            ahead = self.fit if length == 1 else anchor + length * step
            anchor = ahead + age / (age + 3) * (ahead - plain) if share < 1 and age else ahead
            plain, last, age = ahead, step, age + 1
            scores = self.noise.scores(whitened, anchor)
            found = self._variance(scores, peak, self.temperature * self.parameters / self.noise.count)
            still = size < _STILL * self.parameters * self.temperature / share
            if posterior.empty or (still and abs(found / self.temperature - 1) < _SAME):
                self.temperature = found
                return
            self.temperature = found if share == 1 else max(found, _COOLING * min(self.temperature, variance))


def _room(bases: Sequence[Array]) -> int:
    """The number of entries, less the dimension of the Tucker model."""
    sizes, ranks = np.array([basis.shape for basis in bases]).T
    return int(sizes.prod() - ranks.prod() - ranks @ (sizes - ranks))


def _implied(fit: Array, scores: Array, share: float) -> Array:
    """Complete data in nearly Gaussian noise that say what the real ones do, of which this `share` counts."""
    return fit + (scores if share == 1 else scores / share)


def widened(bases: Sequence[Array], scores: Array, counts: Sequence[int]) -> list[Array]:
    """Orthonormal bases, each with up to `counts` more directions: the scores' leading ones outside it."""
    result = []
    for mode, (basis, count) in enumerate(zip(bases, counts, strict=True)):
        basis = np.linalg.qr(basis[:, basis.any(axis=0)])[0]
        # One column of the unfolding is left to show the noise, for as long as another can be tried.
        spare = scores.size // len(basis) - basis.shape[1]
        if (count := min(count, len(basis) - basis.shape[1], spare - (spare > 1))) > 0:
            inside, outside = basis.astype(scores.dtype), scores
            if basis.size:
                outside = multiply(multiply(scores, inside.T, mode), -inside, mode)
                outside += scores
            basis = np.linalg.qr(np.hstack([basis, left_singular(Tensor(outside), [mode], count, rough=True)]))[0]
        result.append(basis)
    return result
