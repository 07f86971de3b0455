"""The two papers' estimators and norms, as printed."""
