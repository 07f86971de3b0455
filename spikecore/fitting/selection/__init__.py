"""Which components are really there."""
