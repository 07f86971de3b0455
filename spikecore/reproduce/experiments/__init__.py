"""Every experiment. Importing this package fills `spikecore.reproduce.experiment.REGISTRY`."""

from spikecore.reproduce.experiments import section5

__all__ = ["section5"]
