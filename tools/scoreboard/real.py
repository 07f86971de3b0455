"""The real tensors, from TensorLy and the folder `SPIKECORE_DATA`, and four tasks on each."""

import os
from pathlib import Path

import numpy as np

import spikecore as sc
from spikecore.reproduce import datasets
from tools.scoreboard.cases import Case, missing_fibres

# Every third in the alphabet. No choice in `denoise` was made on these.
SET_ASIDE = ("amino", "girls", "kinetic", "oslo", "sugar")
HELD_OUT, NOISE, GROSS = 0.1, 0.3, 0.05


def tensors():
    folder, shipped = Path(os.environ["SPIKECORE_DATA"]), datasets.tensorly_tensors()
    found = {
        "amino": datasets.amino_acids(),
        "birmingham": sc.load_tensor(folder / "birmingham_parking.mat", missing=0),
        "dorrit": datasets.dorrit()[0],
        "hangzhou": sc.load_tensor(folder / "hangzhou_metro.mat"),
        "il2": shipped["IL-2 response"],
        "kinetic": shipped["kinetic"],
        "microbiome": sc.load_tensor(folder / "microbiome_counts.npz"),
        "pines": shipped["Indian Pines"][::2, ::2, ::3],  # The rivals' search would take an hour on all of it.
        "serology": shipped["serology"],
        **np.load(folder / "real_tensors.npz"),
    }
    return {name: np.ascontiguousarray(found[name], float) for name in sorted(found)}


def cases(seed):
    for number, (name, X) in enumerate(tensors().items()):
        rng = np.random.default_rng([seed, number])
        for task, hidden in (
            ("entries", rng.random(X.shape) < HELD_OUT),
            ("fibres", missing_fibres(X.shape, HELD_OUT, rng)),
        ):
            Y = np.where(hidden, np.nan, X)
            yield Case(name, task, Y, np.where(hidden, X, np.nan), Y)
        noisy = X + NOISE * np.nanstd(X) * rng.standard_normal(X.shape)
        yield Case(name, "noise", noisy, X, noisy)
        yield Case(name, "gross", datasets.with_gross_errors(noisy, GROSS, rng, size=3), X, noisy)
