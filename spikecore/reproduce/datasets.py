"""Real tensors. None is distributed with spikecore."""

import os
from pathlib import Path

import numpy as np

from spikecore.core.options import Array
from spikecore.loading import load_tensor

AMINO_URL = "https://raw.githubusercontent.com/andrewssobral/nway/a6dc5b3970ef395c03fc7e6dc1ea2fc105185b86/claus.mat"
AMINO_HASH = "sha256:383f0475e608c6628f63e52da8db7711dd33dd00cc4ace100b09a1ffa8a63aae"


def amino_acids_file(url: str = AMINO_URL, known_hash: str = AMINO_HASH) -> Path:
    """Return claus.mat, checked against its hash: from the folder `SPIKECORE_DATA` names, or else downloaded."""
    import pooch

    if (folder := os.environ.get("SPIKECORE_DATA")) and (file := Path(folder) / "claus.mat").exists():
        # pooch would replace a file that differs, and this one is the user's.
        if f"sha256:{pooch.file_hash(str(file))}" != known_hash:
            raise ValueError(f"{file} is not the published claus.mat: its SHA-256 differs")
        return file
    return Path(pooch.retrieve(url, known_hash, "claus.mat", pooch.os_cache("spikecore")))


def amino_acids() -> Array:
    """Fluorescence of 5 samples at 201 emission and 61 excitation wavelengths (Andersson; Bro 1997)."""
    return np.ascontiguousarray(load_tensor(amino_acids_file(), "X"))


def tensorly_tensors() -> dict[str, Array]:
    """The tensors that come with TensorLy, with NaN where a value is missing."""
    from tensorly import datasets

    kinetic = datasets.load_kinetic()
    return {
        "serology": np.array(datasets.load_covid19_serology().tensor),
        "IL-2 response": np.array(datasets.load_IL2data().tensor),
        "kinetic": np.where(kinetic.missing_values_position, np.nan, kinetic.tensor),
        "Indian Pines": np.array(datasets.load_indian_pines().tensor),
    }


def with_gross_errors(X: Array, fraction: float, rng: int, size: float = 10.0) -> Array:
    """Add or subtract `size` times the largest magnitude at a random `fraction` of the entries."""
    generator = np.random.default_rng(rng)
    errors = generator.choice([-size, 0, size], X.shape, p=[fraction / 2, 1 - fraction, fraction / 2])
    return X + errors * np.nanmax(np.abs(X))
