"""Every experiment. Importing this package fills `spikecore.reproduce.experiment.REGISTRY`."""

from spikecore.reproduce.experiments import beyond, least_squares, norms, robust, section5, subspace, unfolding

__all__ = ["beyond", "least_squares", "norms", "robust", "section5", "subspace", "unfolding"]
