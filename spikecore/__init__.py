"""Find a low-rank signal in a noisy tensor."""

from spikecore import bounds, noise
from spikecore.bounds import lambda_crit, lambda_sharp
from spikecore.denoising import Denoised, denoise, dual_norm
from spikecore.fitting.estimators import decompose, fit
from spikecore.fitting.result import FittedCP, FittedSpike
from spikecore.loading import load_labelled, load_tensor
from spikecore.papers.norm import Bracket, spectral_norm
from spikecore.papers.power import power_iteration, tensor_svd
from spikecore.papers.robust import robust_hosvd, robust_tensor_svd
from spikecore.papers.unfolding import hosvd, recursive_unfolding, square_unfolding
from spikecore.predictions import Prediction, critical_weight, predict
from spikecore.predictions.tails import tail_index
from spikecore.simulation import Sample, simulate
from spikecore.spike import AmbiguityWarning, ConvergenceWarning, NoSignalWarning, Spike, sin_angle

__version__ = "0.4.0"

__all__ = [
    "AmbiguityWarning",
    "Bracket",
    "ConvergenceWarning",
    "Denoised",
    "FittedCP",
    "FittedSpike",
    "NoSignalWarning",
    "Prediction",
    "Sample",
    "Spike",
    "bounds",
    "critical_weight",
    "decompose",
    "denoise",
    "dual_norm",
    "fit",
    "hosvd",
    "lambda_crit",
    "lambda_sharp",
    "load_labelled",
    "load_tensor",
    "noise",
    "power_iteration",
    "predict",
    "recursive_unfolding",
    "robust_hosvd",
    "robust_tensor_svd",
    "simulate",
    "sin_angle",
    "spectral_norm",
    "square_unfolding",
    "tail_index",
    "tensor_svd",
]  # fmt: skip
