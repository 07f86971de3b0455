"""Relative errors read from the figures of Zheng and Tomioka's poster. Each is probably a single draw."""

import pandas as pd

PHASE_SLOPES = {(3.50, 4.56): -3.81, (4.71, 6.21): -2.38}

SYNTHETIC = pd.DataFrame(
    {
        ("cp", 2): [0.047, 0.286, 0.645],
        ("subspace", 2): [0.073, 0.307, 0.619],
        ("suggested", 2): [0.064, 0.369, 0.669],
        ("subspace", 8): [0.097, 0.453, 0.794],
        ("latent", 2): [0.224, 0.775, 0.934],
        ("overlapped", 2): [0.195, 0.758, 0.964],
    },
    index=pd.Index([0.0803, 0.4694, 0.9557], name="sigma"),
)

AMINO_ACIDS = pd.DataFrame(
    {
        "cp": [0.084, 0.438, 1.029],
        "subspace": [0.102, 0.480, 0.784],
        "suggested": [0.117, 0.511, 0.793],
        "latent": [0.408, 0.934, 1.000],
        "overlapped": [0.184, 0.738, 1.000],
    },
    index=pd.Index([134.68, 673.4, 1346.8], name="sigma"),
)
