"""Draw from the spiked tensor model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from spikecore.core.kernels import outer
from spikecore.core.options import Array, Seed, generator, real, require_memory, sizes_of
from spikecore.core.tensor import Tensor
from spikecore.noise import Gaussian, Law
from spikecore.spike import Spike, orient, unit_factors

_BLOCK = 2**16
_GAUSSIAN = Gaussian()


@dataclass(frozen=True, eq=False)
class Sample:
    """A simulated `tensor`, and the `spike` hidden in it."""

    tensor: Array
    spike: Spike


def simulate(
    shape: Sequence[int],
    *,
    weight: float,
    noise: Law = _GAUSSIAN,
    factors: Spike | Sequence[ArrayLike] | None = None,
    rng: Seed = None,
    dtype: DTypeLike = "float64",
) -> Sample:
    """Draw ``weight * u_1 x ... x u_p`` plus independent noise.

    Parameters
    ----------
    shape : sequence of int
        Two or more mode sizes.
    weight : float
        The signal's strength, the papers' lambda. 0 gives pure noise.
    noise : spikecore.noise.Law
        The law of each entry.
    factors : Spike or sequence of vectors, optional
        The directions, which are normalised. By default each is uniform on its sphere.
    rng : int or Generator, optional
        One seed gives the same factors and noise at every weight.
    dtype : "float64" or "float32"
        The two types use the random bits differently, so their noise differs.

    Returns
    -------
    Sample
        The noisy `tensor`, and the `spike` in it.

    References
    ----------
    A. Auddy and M. Yuan (2021). On estimating rank-one spiked tensors in the presence of heavy tailed errors.

    Examples
    --------
    >>> sample = simulate((4, 5, 6), weight=3.0, rng=0)
    >>> sample.tensor.shape, sample.spike.weight
    ((4, 5, 6), 3.0)
    """
    sizes = sizes_of(shape)
    if not isinstance(noise, Law):
        raise TypeError(f"noise must be a law such as spikecore.noise.Pareto(2.1), not {noise!r}")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    if (weight := real("weight", weight, at_least=0)) > float(np.finfo(np.dtype(dtype).name).max):
        raise ValueError(f"weight {weight:g} is too large for {np.dtype(dtype)}; use float64")
    require_memory(f"a {np.dtype(dtype)} tensor of shape {sizes}", math.prod(sizes) * np.dtype(dtype).itemsize)

    rng = generator(rng)
    drawn = [rng.standard_normal(size) for size in sizes]
    spike = Spike(*orient(weight, unit_factors(drawn if factors is None else factors, sizes, "factors")))
    tensor = np.empty(sizes, dtype)
    vectors = [vector.astype(dtype) for vector in (weight * spike.factors[0], *spike.factors[1:])]
    for box in Tensor(tensor).boxes(_BLOCK):
        block = tensor[box]
        noise.fill(block.reshape(-1), rng)
        if weight:
            block += outer([vector[cut] for vector, cut in zip(vectors, box, strict=True)])
    return Sample(tensor, spike)
