"""A fit as netCDF, CSV and .npz files, under names that are not taken."""

import csv
import re
import unicodedata
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import spikecore as sc
from spikecore.core import files
from spikecore.core.labels import storable, unused_name
from spikecore.report.findings import Findings

SPIKE_FORMAT = 1

DESCRIPTION = (
    "## The results as files\n\nThe netCDF file has the weights and factors with their standard errors, the data with "
    "the gaps filled in, the fit, the residuals and each entry's influence. Each CSV file has the factors along one "
    "axis, with their standard errors."
)


def save(found: Findings, folder: Path) -> list[Path]:
    """Write results.nc and the factors as CSV. If one of the names is taken, all get the same number."""
    with files.drafts(folder) as drafts:
        return files.move_together(write(found, drafts), folder)


def save_spike(spike: sc.FittedSpike, path: Path) -> Path:
    fields: dict[str, Any] = {"format": SPIKE_FORMAT}
    fields |= {name: getattr(spike, name) for name in ("weight", "weight_stderr", "detected", "converged", "loss")}
    for mode, (factor, error) in enumerate(zip(spike.factors, spike.stderr, strict=True)):
        fields |= {f"factor_{mode}": factor, f"stderr_{mode}": error}
    with files.drafts(folder := path.expanduser().parent) as drafts:
        np.savez(draft := drafts / f"{path.name.removesuffix('.npz')}.npz", **fields)
        return files.move_together([draft], folder)[0]


def write(found: Findings, folder: Path) -> list[Path]:
    try:
        _results(found).to_netcdf(target := folder / "results.nc", engine="netcdf4")
    except RuntimeError as error:  # netCDF4 does not pass on the system's reason.
        raise OSError(f"results.nc could not be written in {folder.parent}; is the disk full? ({error})") from None
    return [target, *_factor_tables(found.model, folder)]


def _results(found: Findings) -> xr.Dataset:
    """The model's own variables, and the tensors in the data's units, under names that netCDF allows."""
    model, preparation = found.model, found.preparation
    results, fitted = model.to_xarray(), preparation.undone(found.fitted, found.X).copy()
    for mode, flags in enumerate(found.empty):
        np.moveaxis(fitted, mode, 0)[flags] = np.nan
    tensors = {
        "completed": np.where(found.seen, found.X.values, fitted), "fitted": fitted,
        "residuals": found.X.values - fitted, "entry_weights": found.entry_weights,
    }  # fmt: skip
    added: dict[str, Any] = {role: (found.X.dims, values) for role, values in tensors.items()}
    added["stability"] = (unused_name("component", {*found.X.dims, *found.X.coords}), model.stability)
    parts = {"centre": preparation.centre, "scale": preparation.scale}
    added |= {role: (part.dims, part.values) for role, part in parts.items() if part is not None}
    for role, variable in added.items():
        results[unused_name(role, {*results.variables, *results.dims})] = variable
    about = {"source_file": found.source, "source_variable": found.X.name or "", "loss": model.loss}
    about = {key: str(text).encode(errors="replace").decode() for key, text in about.items()} | {
        "spikecore": sc.__version__
    }
    results = results.drop_encoding().assign_attrs(about)
    for name, coordinate in list(results.coords.items()):
        # Other attributes may describe how the input was packed, or be of a type that netCDF lacks.
        kept = {key: str(value) for key, value in coordinate.attrs.items() if key in ("units", "long_name")}
        labels = coordinate.values
        labels = storable(labels.flat).reshape(labels.shape) if labels.dtype.kind in "OS" else labels
        results = results.assign_coords({name: (coordinate.dims, labels, kept)})
    renamed: dict[Hashable, Hashable] = {}
    for name in (names := dict.fromkeys([*results.dims, *results.variables])):
        if (legal := _netcdf_name(str(name))) != name:
            renamed[name] = unused_name(legal, {*names, *renamed.values()})
            if name in results.variables:
                results[name].attrs["long_name"] = str(name)
    return results.rename(renamed)


def _factor_tables(model: sc.FittedCP, folder: Path) -> list[Path]:
    """One file for each mode, with a row for each slice."""
    written, coords = [], model.to_xarray().coords
    for dim, factor, errors in zip(model.labels.dims, model.factors, model.stderr, strict=True):
        labels = storable(coords[dim].values) if dim in coords else np.arange(len(factor))
        index = pd.Index([_inert(label) for label in labels] if labels.dtype.kind in "OU" else labels, name=_inert(dim))
        header = [f"{kind}_{number}" for kind in ("component", "stderr") for number in range(model.rank)]
        stem = re.sub(r"\W+", "_", str(dim))[:50].strip("_") or "mode"
        written.append(files.free_name(folder / f"factors_{stem}.csv"))
        # Without the byte-order mark, Excel takes the file for an 8-bit encoding.
        pd.DataFrame(np.hstack([factor, errors]), index, header).to_csv(
            written[-1], encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC
        )
    return written


def _netcdf_name(name: str) -> str:
    return re.sub(
        r"^(?!\w)|[/\x00-\x1f\x7f]|\s$", "_", unicodedata.normalize("NFC", name).encode()[:240].decode(errors="ignore")
    )


def _inert(text: Hashable) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", str(text))
