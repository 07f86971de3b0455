"""Noise laws. All have mean 0 and variance 1, except `Cauchy`, which has neither."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from spikecore.core.options import Array, real

__all__ = ["Cauchy", "Gaussian", "Gumbel", "Law", "LogNormal", "Logistic", "Mixture", "Pareto", "StudentT"]

_COARSE = 2**12


class Law(ABC):
    """A law of independent entries. Subclass it to simulate with your own."""

    @abstractmethod
    def fill(self, out: Array, rng: np.random.Generator) -> None:
        """Overwrite the contiguous 1-D float array `out` with independent draws."""


def _fill_uniform(out: Array, rng: np.random.Generator) -> Array:
    """Fill `out` with uniforms on (0, 1] that stay precise near 0, and return one spare random sign bit for each.

    The smallest uniforms become the largest entries, which decide the experiments. With 31 bits they would
    lie on a coarse grid, so those few get a second draw for their fractional part.
    """
    bits = 8 * out.itemsize
    words = rng.integers(0, 2**64, size=math.ceil(out.nbytes / 8), dtype=np.uint64).view(f"i{out.itemsize}")[: out.size]
    levels = words & (2 ** (bits - 1) - 1)
    words ^= levels
    out[...] = levels
    if levels.min() < _COARSE:
        coarse = np.flatnonzero(levels < _COARSE)
        out[coarse] += 1 - rng.random(coarse.size)
    out *= 2.0 ** (1 - bits)
    return words


def _apply_signs(out: Array, signs: Array) -> None:
    words = out.view(signs.dtype)
    words |= signs


def _fill_student(out: Array, rng: np.random.Generator, nu: float, scale: float) -> None:
    """The polar method: a radius from one uniform, times the cosine of a uniform angle."""
    _fill_uniform(out, rng)
    radius = np.sqrt(np.expm1(np.log(out) * (-2 / nu)))
    np.multiply(radius, np.cos(rng.random(out.size, dtype=out.dtype) * math.pi), out=out)
    out *= scale * math.sqrt(nu)


@dataclass(frozen=True)
class Gaussian(Law):
    """The standard normal law."""

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        rng.standard_normal(dtype=out.dtype, out=out)


@dataclass(frozen=True)
class Pareto(Law):
    """Auddy and Yuan's symmetric Pareto law: ``P(|E| > t) = (floor / t)**nu`` for ``t >= floor``; ``nu > 2``."""

    nu: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "nu", real("Pareto's nu", self.nu, above=2))

    @property
    def floor(self) -> float:
        """The smallest magnitude, ``sqrt((nu - 2) / nu)``."""
        return math.sqrt((self.nu - 2) / self.nu)

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        signs = _fill_uniform(out, rng)
        np.log(out, out=out)
        out *= -1 / self.nu
        np.exp(out, out=out)
        out *= self.floor
        _apply_signs(out, signs)


@dataclass(frozen=True)
class Mixture(Law):
    """Auddy and Yuan's four-point law; ``0 < nu < d``.

    The magnitude is ``sqrt((d - nu) / nu)`` with probability ``nu / d`` and its reciprocal otherwise.
    """

    nu: float
    d: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "nu", real("Mixture's nu", self.nu, above=0))
        if self.nu >= real("Mixture's d", self.d, above=0):
            raise ValueError(f"Mixture needs 0 < nu < d, but nu is {self.nu:g} and d is {self.d:g}")

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        signs = _fill_uniform(out, rng)
        rare = np.flatnonzero(out < self.nu / self.d)
        magnitude = math.sqrt((self.d - self.nu) / self.nu)
        out.fill(1 / magnitude)
        out[rare] = magnitude
        _apply_signs(out, signs)


@dataclass(frozen=True)
class StudentT(Law):
    """Student's law with ``nu > 2`` degrees of freedom, scaled to variance 1."""

    nu: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "nu", real("StudentT's nu", self.nu, above=2))

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        _fill_student(out, rng, self.nu, math.sqrt((self.nu - 2) / self.nu))


@dataclass(frozen=True)
class Cauchy(Law):
    """The standard Cauchy law."""

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        _fill_student(out, rng, 1.0, 1.0)


@dataclass(frozen=True)
class LogNormal(Law):
    """A skewed law: ``exp(sigma * Z)``, centred and scaled to variance 1; ``0 < sigma <= 10``."""

    sigma: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigma", real("LogNormal's sigma", self.sigma, above=0))
        if self.sigma > 10:
            raise ValueError(f"LogNormal's sigma must be at most 10, or its draws underflow; it is {self.sigma:g}")

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        rng.standard_normal(dtype=out.dtype, out=out)
        np.expm1(self.sigma * out - self.sigma**2 / 2, out=out)
        out *= 1 / math.sqrt(math.expm1(self.sigma**2))


@dataclass(frozen=True)
class Logistic(Law):
    """The logistic law with variance 1."""

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        out[...] = rng.logistic(scale=math.sqrt(3) / math.pi, size=out.size)


@dataclass(frozen=True)
class Gumbel(Law):
    """A skewed law with light tails, with mean 0 and variance 1."""

    def fill(self, out: Array, rng: np.random.Generator) -> None:
        out[...] = (rng.gumbel(size=out.size) - np.euler_gamma) * math.sqrt(6) / math.pi
