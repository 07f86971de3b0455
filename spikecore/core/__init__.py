"""The checked view of an array, and the passes over it."""
