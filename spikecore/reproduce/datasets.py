"""Real tensors. None is distributed with spikecore."""

import os
from pathlib import Path

import numpy as np

from spikecore.core.options import Array
from spikecore.loading import load_tensor

AMINO_URL = "https://raw.githubusercontent.com/andrewssobral/nway/a6dc5b3970ef395c03fc7e6dc1ea2fc105185b86/claus.mat"
AMINO_HASH = "sha256:383f0475e608c6628f63e52da8db7711dd33dd00cc4ace100b09a1ffa8a63aae"
DORRIT_HASH = "sha256:42043f24205d8c6c076a0d9b5193b9515aa20ffc9ec799d391ffecd022afab99"


def amino_acids_file(url: str = AMINO_URL, known_hash: str = AMINO_HASH) -> Path:
    return _published("claus.mat", url, known_hash)


def _published(name: str, url: str, known_hash: str) -> Path:
    """Return a file checked against its hash: from the folder `SPIKECORE_DATA` names, or else downloaded."""
    import pooch

    if (folder := os.environ.get("SPIKECORE_DATA")) and (file := Path(folder) / name).exists():
        # pooch would replace a file that differs, and this one is the user's.
        if f"sha256:{pooch.file_hash(str(file))}" != known_hash:
            raise ValueError(f"{file} is not the published {name}: its SHA-256 differs")
        return file
    return Path(pooch.retrieve(url, known_hash, name, pooch.os_cache("spikecore")))


def amino_acids() -> Array:
    """Fluorescence of 5 samples at 201 emission and 61 excitation wavelengths (Andersson; Bro 1997)."""
    return np.ascontiguousarray(load_tensor(amino_acids_file(), "X"))


def amino_concentrations() -> Array:
    """Of the three amino acids in each of the 5 samples."""
    return load_tensor(amino_acids_file(), "y")


def dorrit() -> tuple[Array, Array]:
    """Fluorescence of 27 samples, and their concentrations of 4 compounds (Baunsgaard 1999; Riu and Bro 2003).

    As usual, emission is kept from 250 to 481 nm and excitation from 230 to 315 nm.
    """
    file = _published("dorrit.mat", AMINO_URL.replace("claus", "dorrit"), DORRIT_HASH)
    return np.ascontiguousarray(load_tensor(file, "EEM.data")[:, 50:282, 6:]), load_tensor(file, "Y.data")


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
