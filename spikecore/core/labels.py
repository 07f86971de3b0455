"""The names and coordinates of a tensor's modes, carried from the input to the results."""

import sys
import unicodedata
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from spikecore.core.extras import optional_module
from spikecore.core.options import Array

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True, eq=False)
class Labels:
    """What a ``DataArray`` has besides its values. `coords` is anything that xarray takes as coordinates."""

    dims: tuple[Hashable, ...]
    coords: Any = field(default_factory=dict)
    name: Hashable | None = None
    attrs: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any, shape: Sequence[int]) -> "Labels":
        """Return the labels of a ``DataArray`` or a data frame; other modes are ``mode_0``, ``mode_1``, ..."""
        numbered = tuple(f"mode_{mode}" for mode in range(len(shape)))
        if is_instance(X, "xarray", "DataArray"):
            # `X.coords` is a view that holds on to X.
            return cls(X.dims, X.coords.to_dataset().copy().coords, X.name, dict(X.attrs))
        if is_instance(X, "pandas", "DataFrame"):
            dims: list[Hashable] = []
            for axis, default in zip(X.axes, numbered, strict=True):
                name = unicodedata.normalize("NFC", axis.name) if isinstance(axis.name, str) else axis.name
                dims.append(unused_name(default if name is None else name, dims))
            # A column of the frame that became its index may be a view of all the data.
            axes = [axis.to_flat_index().copy(deep=True) for axis in X.axes]
            return cls(tuple(dims), {dim: (dim, axis) for dim, axis in zip(dims, axes, strict=True)})
        return cls(numbered)

    def aligned(self, X: Any, name: str, free: int | None = None) -> Any:
        """Put a labelled `X` in the order of these modes and labels. The labels of mode `free` may be new."""
        if not is_instance(X, "xarray", "DataArray") or not set(X.dims) & set(self.dims):
            return X
        if set(X.dims) != set(self.dims):
            raise ValueError(f"{name} must have the modes {self.dims} of the tensor that was fitted, not {X.dims}")
        for mode, dim in enumerate(self.dims):
            ours = getattr(self.coords, "indexes", {}).get(dim)
            if mode == free or ours is None or dim not in X.indexes or ours.equals(theirs := X.indexes[dim]):
                continue
            if not theirs.is_unique or len(theirs) != len(ours) or not ours.isin(theirs).all():
                raise ValueError(f"{name} must have the labels along {dim!r} of the tensor that was fitted, each once")
            X = X.isel({dim: theirs.get_indexer(ours)})
        return X.transpose(*self.dims)

    def _storable_coords(self) -> Any:
        """pandas' own types, such as categories and periods, would keep a result from being saved."""
        held = optional_module("xarray", "labelled results").Dataset(coords=self.coords)
        for name, coordinate in list(held.coords.items()):
            dtype = held.indexes[name].dtype if name in held.indexes else coordinate.dtype
            if coordinate.ndim == 1 and not isinstance(dtype, np.dtype) and dtype.name not in ("str", "string"):
                labels = held.indexes.get(name, coordinate.data)
                held = held.assign_coords({name: (coordinate.dims, storable(labels), coordinate.attrs)})
        return held.coords

    def tensor(self, array: Array) -> "xarray.DataArray":
        """Return an array of the input's shape with the input's name, coordinates and attributes."""
        xr = optional_module("xarray", "labelled results")
        return xr.DataArray(array, coords=self._storable_coords(), dims=self.dims, name=self.name, attrs=self.attrs)

    def components(
        self,
        weights: Array,
        factors: Sequence[Array],
        weight_stderr: Array | None = None,
        stderr: Sequence[Array] | None = None,
    ) -> "xarray.Dataset":
        """Return ``weight`` and each ``factor_<dim>``, with ``weight_stderr`` and ``stderr_<dim>`` if they are given.

        The user's names stay as they are. Where one of ours would clash, it gets a trailing underscore.
        """
        xr = optional_module("xarray", "labelled results")
        taken = {*self.dims, *self.coords}
        component = unused_name("component", taken)
        result = xr.Dataset(coords=self._storable_coords()).assign_coords({component: np.arange(len(weights))})

        def add(name: str, dims: tuple[Hashable, ...], values: Array) -> None:
            result[unused_name(name, {*taken, *result.variables})] = (dims, values)

        for name, values in (("weight", weights), ("weight_stderr", weight_stderr)):
            if values is not None:
                add(name, (component,), values)
        for prefix, matrices in (("factor", factors), ("stderr", stderr)):
            if matrices is not None:
                for dim, matrix in zip(self.dims, matrices, strict=True):
                    add(f"{prefix}_{dim}", (dim, component), matrix)
        return result


def storable(labels: Any) -> Array:
    """Numbers, dates (in UTC if they have a zone) or text: the types that a netCDF file of results can hold."""
    pd = optional_module("pandas", "labels")
    index = pd.Index(list(labels), tupleize_cols=False)
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if index.inferred_type in ("date", "datetime", "datetime64"):
        return pd.to_datetime(index, utc=True).tz_localize(None).to_numpy()
    if index.dtype.kind in "biufm" or all(hasattr(label, "calendar") for label in index):
        return index.to_numpy()
    return np.array(
        [label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in index], object
    )


def unused_name(name: Hashable, taken: Collection[Hashable]) -> Hashable:
    while name in taken:
        name = f"{name}_"
    return name


def is_instance(value: Any, module: str, kind: str) -> bool:
    """Test for another library's class without importing it: if it is not loaded, nothing is of that class."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))
