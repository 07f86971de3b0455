"""Noise laws by name, as they stand in a grid or a CSV: ``Gaussian``, ``Pareto(2.1)``, ``Mixture(0.1)``."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spikecore import noise
from spikecore.core.options import Array
from spikecore.reproduce.parameters import as_value, require_known


@dataclass(frozen=True)
class Logistic(noise.Law):
    """The logistic law with variance 1."""

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        out[...] = rng.logistic(scale=math.sqrt(3) / math.pi, size=out.size)


@dataclass(frozen=True)
class Gumbel(noise.Law):
    """A skewed law with light tails, with mean 0 and variance 1."""

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        out[...] = (rng.gumbel(size=out.size) - np.euler_gamma) * math.sqrt(6) / math.pi


_PLAIN = {"Gaussian": noise.Gaussian(), "Cauchy": noise.Cauchy(), "Logistic": Logistic(), "Gumbel": Gumbel()}


def law_named(name: str, d: int) -> noise.Law:
    """Return the law for tensors of mode size `d`, on which only the mixture depends."""
    families: dict[str, Callable[[float], noise.Law]] = {
        "Pareto": noise.Pareto,
        "StudentT": noise.StudentT,
        "LogNormal": noise.LogNormal,
        "Mixture": lambda nu: noise.Mixture(nu, d),
    }
    if (match := re.fullmatch(r"(\w+)\((.+)\)", name)) is None:
        require_known("law", name, [*_PLAIN, *(f"{family}(x)" for family in families)])
        return _PLAIN[name]
    require_known("family of laws", match[1], families)
    return families[match[1]](as_value(f"the parameter of {match[1]}", match[2], float))


def tail_index(name: str) -> float:
    law = law_named(name, 2**30)
    return law.nu if isinstance(law, noise.Pareto | noise.StudentT) else 1.0 if name == "Cauchy" else math.inf


def cramer_rao(name: str) -> float:
    """One over the root of the Fisher information for location; 0 where the density jumps or there is none."""
    match law_named(name, 2**30):
        case noise.StudentT(nu=nu):
            return math.sqrt((nu - 2) * (nu + 3) / (nu * (nu + 1)))
        case noise.LogNormal(sigma=sigma):
            return ((1 + sigma**-2) * math.exp(3 * sigma**2) * math.expm1(sigma**2)) ** -0.5
    known = {"Gaussian": 1.0, "Cauchy": math.sqrt(2), "Logistic": 3 / math.pi, "Gumbel": math.sqrt(6) / math.pi}
    return known.get(name, 0.0)
