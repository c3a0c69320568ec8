"""Datasets from the files that users bring."""
