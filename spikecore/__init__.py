"""Find a low-rank signal in a noisy tensor."""

from spikecore import bounds, noise
from spikecore.bounds import lambda_crit, lambda_sharp
from spikecore.power import power_iteration, tensor_svd
from spikecore.robust import robust_hosvd, robust_tensor_svd
from spikecore.simulation import Sample, simulate
from spikecore.spike import ConvergenceWarning, Spike, sin_angle
from spikecore.unfolding import hosvd, recursive_unfolding, square_unfolding
from spikecore.fitting.estimator import FittedSpike, NoSignalWarning, fit
