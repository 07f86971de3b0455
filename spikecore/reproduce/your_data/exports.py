"""A fit as netCDF, CSV and .npz files, under names that are not taken."""

import csv
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import spikecore as sc
from spikecore.core.labels import unused_name
from spikecore.core.options import Array
from spikecore.reproduce.publishing import files

SPIKE_FORMAT = 1


def save_spike(spike: sc.FittedSpike, path: Path) -> Path:
    fields: dict[str, Any] = {"format": SPIKE_FORMAT}
    fields |= {name: getattr(spike, name) for name in ("weight", "weight_stderr", "detected", "converged", "loss")}
    for mode, (factor, error) in enumerate(zip(spike.factors, spike.stderr, strict=True)):
        fields |= {f"factor_{mode}": factor, f"stderr_{mode}": error}
    target = files.free_name(path.expanduser().with_name(f"{path.name.removesuffix('.npz')}.npz"))
    with target.open("xb") as file:
        np.savez(file, **fields)
    return target


def save_netcdf(model: sc.FittedCP, tensors: dict[str, Array], about: dict[str, str], folder: Path) -> Path:
    """The model's own variables, and `tensors` on the input's coordinates."""
    results = model.to_xarray()
    for role, values in tensors.items():
        results[unused_name(role, {*results.variables, *results.dims})] = (model.labels.dims, values)
    results = results.drop_encoding().assign_attrs(about)
    for name, coordinate in list(results.coords.items()):
        # Other attributes may describe how the input was packed, or be of a type that netCDF lacks.
        kept = {key: str(value) for key, value in coordinate.attrs.items() if key in ("units", "long_name")}
        results = results.assign_coords({name: (coordinate.dims, _storable(coordinate.values), kept)})
    renamed: dict[Hashable, Hashable] = {}
    for name in (names := dict.fromkeys([*results.dims, *results.variables])):
        if (legal := _netcdf_name(str(name))) != name:
            renamed[name] = unused_name(legal, {*names, *renamed.values()})
            if name in results.variables:
                results[name].attrs["long_name"] = str(name)
    results.rename(renamed).to_netcdf(target := files.free_name(folder / "results.nc"), engine="netcdf4")
    return target


def save_factor_tables(model: sc.FittedCP, folder: Path) -> list[Path]:
    """One file for each mode, with a row for each slice."""
    written, coords = [], xr.Dataset(coords=model.labels.coords).coords
    for dim, factor, errors in zip(model.labels.dims, model.factors, model.stderr, strict=True):
        labels = _storable(coords[dim].values) if dim in coords else np.arange(len(factor))
        index = pd.Index([_inert(label) for label in labels] if labels.dtype.kind in "OU" else labels, name=_inert(dim))
        header = [f"{kind}_{number}" for kind in ("component", "stderr") for number in range(model.rank)]
        stem = re.sub(r"\W+", "_", str(dim))[:50].strip("_") or "mode"
        written.append(files.free_name(folder / f"factors_{stem}.csv"))
        # Without the byte-order mark, Excel takes the file for an 8-bit encoding.
        pd.DataFrame(np.hstack([factor, errors]), index, header).to_csv(
            written[-1], encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC
        )
    return written


def _storable(labels: Array) -> Array:
    """Bytes and objects as text, but for dates of another calendar, which xarray stores itself."""
    if labels.dtype.kind not in "OS" or all(hasattr(label, "calendar") for label in labels.flat):
        return labels
    texts = [label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in labels.flat]
    return np.array(texts, dtype=object).reshape(labels.shape)


def _netcdf_name(name: str) -> str:
    return re.sub(r"^(?!\w)|[/\x00-\x1f\x7f]|\s$", "_", name.encode()[:240].decode(errors="ignore"))


def _inert(text: Hashable) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", str(text))
