"""Noise laws by name, as they stand in a grid or a CSV: ``Gaussian``, ``Pareto(2.1)``, ``Mixture(0.1)``."""

import math
import re
from collections.abc import Callable
from typing import Any

from spikecore import noise
from spikecore.reproduce.parameters import as_value, require_known

_PLAIN = {name: getattr(noise, name)() for name in ("Gaussian", "Cauchy", "Logistic", "Gumbel")}
_FAMILIES: dict[str, Callable[[float, int], noise.Law]] = {
    "Pareto": lambda nu, d: noise.Pareto(nu),
    "StudentT": lambda nu, d: noise.StudentT(nu),
    "LogNormal": lambda sigma, d: noise.LogNormal(sigma),
    "Mixture": noise.Mixture,
}


def law_named(name: str, d: int) -> noise.Law:
    """Return the law for tensors of mode size `d`, on which only the mixture depends."""
    if (match := re.fullmatch(r"(\w+)\((.+)\)", name)) is None:
        require_known("law", name, [*_PLAIN, *(f"{family}(x)" for family in _FAMILIES)])
        return _PLAIN[name]
    require_known("family of laws", match[1], _FAMILIES)
    value = as_value(f"the parameter of {match[1]}", match[2], float)
    return _FAMILIES[match[1]](value, d)


def full_name(law: str, nu: float) -> str:
    """A family, such as ``Pareto``, with `nu` filled in. A law that is named in full stays as it is."""
    return f"{law}({str(float(nu)).removesuffix('.0')})" if law in _FAMILIES else law


def parameters_for(law: str, usual: list[float]) -> list[float]:
    """The values of nu: the `usual` ones for a family. A law that is named in full has only its own."""
    if law in _FAMILIES:
        return usual
    index = tail_index(law)
    return [float(law[law.index("(") + 1 : -1]) if "(" in law else index]


def law_of(cell: Any, d: int | None = None) -> noise.Law:
    """The cell's `law`, Gaussian if it has none. A family takes its parameter from the cell's `nu`."""
    name = getattr(cell, "law", "Gaussian")
    if hasattr(cell, "law") and hasattr(cell, "nu"):
        if parameters_for(name, [cell.nu]) != [cell.nu]:
            raise ValueError(f"{name} leaves no room for nu = {cell.nu:g}; give a family, such as StudentT, or no nu")
        name = full_name(name, cell.nu)
    return law_named(name, d or getattr(cell, "d", 2**30))


def tail_index(name: str) -> float:
    law = law_named(name, 2**30)
    return law.nu if isinstance(law, noise.Pareto | noise.StudentT) else 1.0 if name == "Cauchy" else math.inf
