"""What each `spikecore` command does."""
