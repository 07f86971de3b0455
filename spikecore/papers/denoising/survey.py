"""The defaults of `denoise` for one tensor. Each is computed only if it is asked for."""

import math
from collections.abc import Sequence
from functools import cached_property

from spikecore.core.options import Array
from spikecore.core.singular import Decomposition
from spikecore.core.tensor import Tensor
from spikecore.papers.denoising import tuning
from spikecore.papers.denoising.modes import singular_values
from spikecore.papers.denoising.projections import Projections

# Noise below this fraction of a typical entry is lost in the rounding of a Gram matrix.
_ROUNDING = 1e-7
# Subspaces taken from the data hold more than their share of its noise. This factor was fitted by simulation.
_SELECTION = 1.5


class Survey:
    def __init__(self, tensor: Tensor, sigma: float | None) -> None:
        self._tensor, self._given_sigma = tensor, sigma
        self._rounding = _ROUNDING * math.sqrt(tensor.energy / tensor.size)
        self._unfoldings: list[Decomposition] = []

    @cached_property
    def _spectra(self) -> list[tuning.Spectrum]:
        self._unfoldings = self._decompose(self._tensor.shape)
        return [_spectrum(unfolding.values, self._tensor.size) for unfolding in self._unfoldings]

    @cached_property
    def sigma(self) -> float:
        return self._given_sigma or max(tuning.noise_level(self._spectra), self._rounding)

    @property
    def is_noiseless(self) -> bool:
        return self.sigma == self._rounding

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuning.choose_ranks(self._spectra, self.sigma)

    def bases(self, ranks: Sequence[int]) -> list[Array]:
        unfoldings = self._unfoldings or self._decompose(ranks)
        return [unfolding.left(count) for unfolding, count in zip(unfoldings, ranks, strict=True)]

    def penalty(self, data: Projections, *, overlapped: bool, own_subspaces: bool) -> float:
        if not own_subspaces and not tuning.has_signal(self._spectra, self.sigma):
            return 1.001 * data.largest_singular_value()
        selected = not own_subspaces and data.bases[0] is not None
        spectra = [_spectrum(singular_values(part, k, precise=False), part.size) for k, part in enumerate(data.parts)]
        threshold = tuning.least_risk_threshold(spectra, self.sigma * (_SELECTION if selected else 1))
        return threshold / len(spectra) if overlapped else threshold

    def _decompose(self, counts: Sequence[int]) -> list[Decomposition]:
        return [Decomposition(self._tensor, [mode], count) for mode, count in enumerate(counts)]


def _spectrum(values: Array, entries: int) -> tuning.Spectrum:
    return tuning.Spectrum(values, entries // len(values))
