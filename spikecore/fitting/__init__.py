"""The parts of `spikecore.fit`. docs/fit.md describes the method."""
