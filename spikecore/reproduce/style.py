"""The house style: Okabe and Ito's colour-blind safe palette, with one colour for each estimator."""

from typing import NamedTuple

import matplotlib as mpl
from cycler import cycler

from spikecore.reproduce.parameters import require_known

BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7"
BLACK, GREY = "#000000", "#7F7F7F"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE, BLACK, GREY]


class Look(NamedTuple):
    label: str
    colour: str
    marker: str = "o"


LOOKS = {
    "hosvd": Look("HOSVD", VERMILION, "s"),
    "power_iteration": Look("power iteration", ORANGE, "^"),
    "tensor_svd": Look("tensor SVD", PURPLE, "D"),
    "informed_svd": Look("tensor SVD, started at the truth", PURPLE, "D"),
    "robust_tensor_svd": Look("robust tensor SVD", BLUE),
    "robust_hosvd": Look("robust HOSVD", SKY),
    "deleted_diagonal": Look("diagonal deleted", GREY),
    **{f"catoni_{n}": Look(f"robust HOSVD, {n} group{'s' * (n > 1)}", SKY) for n in (1, 6, 40)},
    "clip_median": Look("entries clipped at 2 medians", ORANGE),
    "clip_5": Look("entries clipped at 5", ORANGE),
    "clip_high": Look("entries clipped at $d^{3/4}$", ORANGE),
    "catoni": Look("Catoni's mean", SKY),
    "mean": Look("plain mean", GREY, "s"),
    "concatenated": Look("halves concatenated as they come", GREY, "s"),
    "unit_halves": Look("halves normalised, then concatenated", BLACK, "x"),
    "lepski_corrected": Look("corrected rule", BLUE),
    "lepski_printed": Look("printed rule", GREY, "s"),
    "square_unfolding": Look("square unfolding", BLACK, "v"),
    "recursive_unfolding": Look("recursive unfolding", GREY, "x"),
    "subspace": Look("subspace norm, best penalty", BLUE),
    "suggested": Look("subspace norm, suggested penalty", PURPLE, "D"),
    "default": Look("denoise(Y), no options", GREEN, "P"),
    "latent": Look("latent norm", ORANGE, "^"),
    "overlapped": Look("overlapped norm", SKY, "v"),
    "independent": Look("independent subspaces", BLUE),
    "same_data": Look("subspaces from the same data", BLUE),
    "fitted": Look("subspaces fitted by HOOI", BLUE),
    "containing": Look("subspaces that contain the signal", BLUE),
    "missing": Look("subspaces that miss it", GREY, "s"),
    "cp": Look("CP", VERMILION, "s"),
    "cp_ridge": Look("CP with ridge", BLACK, "x"),
    "fit": Look("fit (ours)", GREEN, "P"),
    "decompose": Look("decompose (ours)", GREEN, "P"),
    "hooi": Look("HOOI, true ranks", VERMILION, "s"),
    "robust_pca": Look("TensorLy robust_pca, best setting", ORANGE, "^"),
    "least_squares": Look("least squares", PURPLE, "D"),
    "tensorly": Look("TensorLy parafac", PURPLE, "D"),
    "pyttb_huber": Look("pyttb, Huber loss", ORANGE, "^"),
}


# The scale of type and lines, and the dots to an inch. A projector needs larger type; a journal's is 8 points.
_THEMES = {"page": (1.0, 110), "slides": (1.5, 130), "journal": (0.84, 300)}
_applied = ["page"]


def is_journal() -> bool:
    return _applied[0] == "journal"


def apply(theme: str = "page") -> None:
    require_known("theme", theme, _THEMES)
    _applied[0], (scale, dpi) = theme, _THEMES[theme]
    mpl.rcParams.update(
        {
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.prop_cycle": cycler(color=PALETTE),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 10 * scale,
            "figure.constrained_layout.use": True,
            "figure.titlesize": 10.5 * scale,
            "font.size": 9.5 * scale,
            "grid.color": "#ebebeb",
            "legend.fontsize": 9 * scale,
            "legend.frameon": False,
            "lines.linewidth": 1.4 * scale,
            "lines.markersize": 4.5 * scale,
            "pdf.fonttype": 42,  # TrueType, which publishers ask for.
            "savefig.dpi": dpi,
            "figure.figsize": (7.2 * scale**0.75, 3.9 * scale**0.75),
        }
    )
