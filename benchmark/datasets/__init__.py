"""Datasets by name."""

from benchmark.datasets.base import Batch, Dataset, Split
from ocl_orthorf.registry import DATASETS

create_dataset = DATASETS.create
list_datasets = DATASETS.names
register_dataset = DATASETS.register

__all__ = ["Batch", "Dataset", "Split", "create_dataset", "list_datasets", "register_dataset"]
