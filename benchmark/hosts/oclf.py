"""An experiment for OCLF: WebDataset shards and one config."""

import gzip
import io
import shlex
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmark.datasets import Split
from benchmark.hosts.export import Export, Plan, global_config, schedule_options
from ocl_orthorf.files import atomic_write

_SHARD_IMAGES = 1000


def plan_oclf(export: Export) -> Plan:
    def write_data() -> None:
        for name, split in export.splits.items():
            for index, start in enumerate(range(0, len(split), _SHARD_IMAGES)):
                path = _folder(export, name) / f"shard-{index:06}.tar"
                if not path.exists():
                    shard = split.take(slice(start, start + _SHARD_IMAGES))
                    _write_shard(path, shard, start, export.mask_count)

    configs = export.out / "configs"
    path = configs / "experiment" / "ocl_orthorf" / f"{export.pair}.yaml"
    commands = [
        f"python -m ocl.cli.train --config-dir {shlex.quote(str(configs))} "
        f"+experiment=ocl_orthorf/{export.pair}",
        "python -m ocl.cli.eval train_config_path=RUN/config/config.yaml "
        "'train_config_overrides=[\"experiment.split=test\"]'",
    ]
    return Plan({path: global_config(_experiment(export))}, write_data, commands)


def _folder(export: Export, split: str) -> Path:
    return export.out / export.data_name / split


def _experiment(export: Export) -> dict[str, Any]:
    config, train = export.config, export.config["train"]
    experiment = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    experiment["seed"] = config["seed"]
    experiment["trainer"].update(max_steps=train["steps"], gradient_clip_val=train["clip_norm"])
    experiment["models"]["ours"].update(
        model=export.model_section,
        image_shape=list(export.dataset.image_shape),
        num_objects=export.dataset.num_objects,
    )
    optimizer = experiment["optimizers"]["opt0"]
    optimizer["optimizer"].update(lr=train["learning_rate"], weight_decay=train["weight_decay"])
    optimizer["lr_scheduler"].update(schedule_options(config))
    experiment["dataset"]["batch_size"] = train["batch_size"]
    data = experiment["experiment"]["data"] = {}
    for name, split in export.splits.items():
        shards = f"shard-{{000000..{(len(split) - 1) // _SHARD_IMAGES:06}}}.tar"
        data[name] = {"shards": str(_folder(export, name) / shards), "size": len(split)}
    return experiment


def _write_shard(path: Path, shard: Split, first_id: int, mask_count: int) -> None:
    """Each sample is `image` [H, W, C], one-hot `mask` [K, H, W, 1] and `ignore` [1, H, W, 1]."""
    ids = np.arange(mask_count).reshape(-1, 1, 1, 1)
    with (
        atomic_write(path) as scratch,
        tarfile.open(scratch, "w", format=tarfile.USTAR_FORMAT) as tar,
    ):
        for index, image in enumerate(shard.images):
            # Torchvision's ToTensor scales uint8, and passes floats on as they are.
            stored = image if image.dtype == np.uint8 else image.astype(np.float32)
            fields = {"image.npy": _npy(stored.transpose(1, 2, 0))}
            if shard.labels is not None:
                labels = np.asarray(shard.labels[index])[None, :, :, None]
                for name, mask in {"mask": labels == ids, "ignore": labels < 0}.items():
                    fields[f"{name}.npy.gz"] = gzip.compress(_npy(mask), compresslevel=1, mtime=0)
            for name, content in fields.items():
                member = tarfile.TarInfo(f"{first_id + index:08}.{name}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


def _npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, np.ascontiguousarray(array))
    return file.getvalue()
