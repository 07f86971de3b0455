"""Centre and scale a tensor before it is fitted, and undo that."""

from dataclasses import dataclass

import xarray as xr

from spikecore.core.options import Array
from spikecore.report.prose import literal


@dataclass(frozen=True, eq=False)
class Preparation:
    """The tensor that is fitted is ``(X - centre) / scale``. `steps` says so in words."""

    centre: xr.DataArray | None
    scale: xr.DataArray | None
    steps: list[str]

    @classmethod
    def of(cls, X: xr.DataArray, centre: str | None, scale: str | None) -> "Preparation":
        across, within, steps = _dim(X, "centre", centre), _dim(X, "scale", scale), []
        means = sizes = None
        others = [dim for dim in X.dims if dim != within]
        if across is not None and across == within:  # Centring across the variables would mix their units.
            means = X.mean(others).fillna(0)
            steps.append(f"Each slice of {literal(within)} was centred on its own mean.")
        elif across is not None:
            means = X.mean(across).fillna(0)
            steps.append(f"The data were centred across {literal(across)}: the mean along that axis was subtracted.")
        if within is not None:
            sizes = ((X if means is None else X - means) ** 2).mean(others) ** 0.5
            sizes = sizes.where(sizes > 1e-12 * abs(X).max(others), 1)  # A constant slice leaves only rounding.
            steps.append(f"Each slice of {literal(within)} was scaled to a root mean square of 1.")
        return cls(means, sizes, steps)

    def applied(self, X: xr.DataArray) -> xr.DataArray:
        return X.copy(data=(X.values - _spread(self.centre, X, 0)) / _spread(self.scale, X, 1)) if self.steps else X

    def undone(self, values: Array, X: xr.DataArray) -> Array:
        return values * _spread(self.scale, X, 1) + _spread(self.centre, X, 0) if self.steps else values


def _spread(part: xr.DataArray | None, X: xr.DataArray, default: float) -> Array | float:
    return default if part is None else part.variable.set_dims(X.dims).values


def _dim(X: xr.DataArray, option: str, given: str | None) -> str | None:
    """An axis by its name, or by its number."""
    names = {str(number): dim for number, dim in enumerate(X.dims)} | {str(dim): dim for dim in X.dims}
    if given is not None and given not in names:
        raise ValueError(f"{option} must name one of the axes {', '.join(map(repr, X.dims))}, not {given!r}")
    return None if given is None else str(names[given])
