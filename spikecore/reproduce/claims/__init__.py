"""Each statement of the two papers, with a check that can fail and a control that must."""

import spikecore.reproduce.experiments  # noqa: F401  (Claims look their experiments up.)

from spikecore.reproduce.claims import spectral_norm, least_squares, robust, section5, poster  # isort: skip
from spikecore.reproduce.claims.table import CLAIMS, UNDECIDED, Finding, as_note

__all__ = [
    "CLAIMS",
    "UNDECIDED",
    "Finding",
    "as_note",
    "least_squares",
    "poster",
    "robust",
    "section5",
    "spectral_norm",
]
