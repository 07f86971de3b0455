"""The objective, and the iterations that minimise it."""
