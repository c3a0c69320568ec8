"""An experiment for object-centric-library: one HDF5 file, and a dataset and a model config."""

import shlex
from typing import Any

import numpy as np

from benchmark.hosts.export import Export, Plan, global_config, schedule_options
from ocl_orthorf.adapters.library import NAME_PREFIX
from ocl_orthorf.files import atomic_write


def plan_library(export: Export) -> Plan:
    # The prefix keeps the host's own clevr and tetrominoes in reach.
    name = f"exported_{export.config['dataset']['name']}"
    configs = {
        export.out / "config" / "dataset" / f"{name}.yaml": _dataset_config(export, name),
        export.out / "config" / "model" / f"{export.pair}.yaml": _model_config(export),
    }
    launch = f"python -m ocl_orthorf.adapters.launch {shlex.quote(str(export.out))}"
    commands = [
        f"{launch} train_object_discovery.py model={export.pair} dataset={name}",
        f"{launch} eval_metrics.py checkpoint_path=RUN",
    ]
    texts = {path: global_config(content) for path, content in configs.items()}
    return Plan(texts, lambda: _write_data(export), commands)


def _dataset_config(export: Export, name: str) -> dict[str, Any]:
    channels, height, width = export.dataset.image_shape
    return {
        "dataset": {
            "_target_": "data.datasets.MultiObjectDataset",
            "name": name,
            "dataset_path": f"{export.data_name}-full.hdf5",
            "input_channels": channels,
            "height": height,
            "width": width,
            "max_num_objects": export.mask_count,
            "num_background_objects": 1,
            "downstream_features": [],
        },
        "data_sizes": [len(split) for split in export.splits.values()],
    }


def _model_config(export: Export) -> dict[str, Any]:
    config, train = export.config, export.config["train"]
    from_dataset = ("height", "width", "max_num_objects", "num_background_objects")
    return {
        "seed": config["seed"],
        "batch_size": train["batch_size"],
        "model": {
            "_target_": "ocl_orthorf.adapters.library.Model",
            "_convert_": "all",
            "name": NAME_PREFIX + config["model"]["name"],
            "model": export.model_section,
            "channels": "${dataset.input_channels}",
            **{key: f"${{dataset.{key}}}" for key in from_dataset},
            "num_slots": None,
        },
        "trainer": {
            "_target_": "ocl_orthorf.adapters.library_trainer.Trainer",
            "steps": train["steps"],
            "clip_grad_norm": train["clip_norm"],
            "optimizer_config": {
                "alg": "AdamW",
                "lr": train["learning_rate"],
                "weight_decay": train["weight_decay"],
            },
            **schedule_options(config),
        },
    }


def _write_data(export: Export) -> None:
    """The splits in a row. The host has no ignored label, so those pixels become background."""
    import h5py

    path = export.out / f"{export.data_name}-full.hdf5"
    if path.exists():
        return
    channels, height, width = export.dataset.image_shape
    total, count = sum(map(len, export.splits.values())), export.mask_count
    metadata: Any = {"self.dataset": {"type": "dataset_property", "num_samples": total}}
    with atomic_write(export.out / f"{export.data_name}-metadata.npy") as scratch:
        np.save(scratch, metadata)
    with atomic_write(path) as scratch, h5py.File(scratch, "w") as file:
        images = file.create_dataset("image", (total, height, width, channels), np.uint8)
        masks = file.create_dataset("mask", (total, height, width, 1), np.min_scalar_type(count))
        visibility = file.create_dataset("visibility", (total, count, 1), np.uint8)
        objects = file.create_dataset("num_actual_objects", (total, 1), np.int64)
        start = 0
        for chunk in (each for split in export.splits.values() for each in split.chunks()):
            rows = slice(start, start := start + len(chunk))
            pixels = chunk.images if chunk.images.dtype == np.uint8 else np.rint(chunk.images * 255)
            images[rows] = pixels.astype(np.uint8).transpose(0, 2, 3, 1)
            if chunk.labels is not None:
                labels = chunk.labels.clip(min=0)
                masks[rows] = labels[..., None]
                visible = np.stack([(labels == each).any((1, 2)) for each in range(count)], 1)
                visibility[rows] = visible[..., None].astype(np.uint8)
                objects[rows] = visible[:, 1:].sum(1, keepdims=True)
