"""The built-in datasets, drawn from fixed seeds."""
