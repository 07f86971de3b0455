"""The CP model, its information matrix and its steps."""
