"""Saved models. A checkpoint is plain tensors and containers, and never names code to run."""

import hashlib
import io
import zipfile
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator
from torch import Tensor

from ocl_orthorf.errors import UserError
from ocl_orthorf.files import atomic_write
from ocl_orthorf.formats import CHECKPOINT_FILE, FORMAT_VERSION, format_of, upgrade_config
from ocl_orthorf.options import explain

SHIPPED_WEIGHTS = Path(__file__).parent / "weights"


class Checkpoint(BaseModel):
    """config: `model`; and from a run, `dataset`, `backbone`, `train`, `recipe` and `seed`.

    image_shape, num_objects: what the model was built for.
    weights: the state dict of the trained part. A backbone leaves only `backbone_digest`.
    step, finished, timing, environment: how far the run came, how fast, and on what.
    restarts: each attempt that was given up: its `step`, its `flags` and the `seconds` until then.
    training: what a resume needs; only in an unfinished run.
    """

    model_config = ConfigDict(frozen=True, protected_namespaces=(), defer_build=True)

    config: dict[str, Any]
    model_version: str
    image_shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    num_objects: PositiveInt
    weights: dict[str, Any] = Field(repr=False)
    backbone_digest: str | None = None
    dataset_fingerprint: str = ""
    step: int = 0
    finished: bool = True
    timing: dict[str, float | None] = {}
    environment: dict[str, Any] = {}
    restarts: list[dict[str, Any]] = []
    training: dict[str, Any] | None = Field(default=None, repr=False)

    @field_validator("config")
    @classmethod
    def _names_a_model(cls, config: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(config.get("model"), dict) or "name" not in config["model"]:
            raise ValueError("should name a model")
        return config


def list_shipped_weights() -> list[str]:
    return sorted(path.stem for path in SHIPPED_WEIGHTS.glob("*.pt"))


def find_checkpoint(run: Path | str) -> Path:
    path = Path(run).expanduser()
    if (path / CHECKPOINT_FILE).is_file():
        return path / CHECKPOINT_FILE
    if path.is_file():
        return path
    shipped = list_shipped_weights()
    if str(run) in shipped:
        return SHIPPED_WEIGHTS / f"{run}.pt"
    if path.is_dir():
        raise UserError(f"{path} is not a run folder: it has no {CHECKPOINT_FILE}")
    beside = [str(each.parent) for each in path.parent.glob(f"*/{CHECKPOINT_FILE}")]
    hint = f"Shipped weights: {', '.join(shipped) or 'none'}"
    if nearest := get_close_matches(str(run), shipped + beside):
        hint = f"Did you mean: {', '.join(nearest)}"
    raise UserError(f"The run {run} does not exist. {hint}")


def read_checkpoint(run: Path | str) -> Checkpoint:
    """That of a run folder, a file or shipped weights, in any released format."""
    path = find_checkpoint(run)
    with path.open("rb") as file:
        try:
            # torch writes a checksum for each part of the archive, but never reads one.
            if part := zipfile.ZipFile(file).testzip():
                raise ValueError(f"{part} does not match its checksum")
            file.seek(0)
            stored = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:
            raise UserError(f"{path} is damaged, or holds more than plain tensors") from error
    try:
        if format_of(stored) == 1:
            config, version = upgrade_config(stored.get("config"))
            stored |= {"config": config, "model_version": version}
        return Checkpoint.model_validate(stored)
    except ValueError as error:
        cause = explain(error, Checkpoint) if isinstance(error, ValidationError) else error
        raise UserError(f"{path} is not a checkpoint that can be read: {cause}") from error


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    # Straight to a file, torch reports a full disk as a broken archive.
    content = io.BytesIO()
    checksums = torch.serialization.get_crc32_options()
    torch.serialization.set_crc32_options(True)
    try:
        torch.save({**dict(checkpoint), "format_version": FORMAT_VERSION}, content)
    finally:
        torch.serialization.set_crc32_options(checksums)
    with atomic_write(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def weights_digest(weights: dict[str, Any]) -> str:
    content = hashlib.sha256()
    for each in weights.values():
        if isinstance(each, Tensor):
            content.update(each.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()[:8]


def export_weights(run: Path | str, path: Path | str) -> None:
    """Writes a run's model at half the size: in float16, without the state of training."""
    checkpoint = read_checkpoint(run)
    for name, tensor in checkpoint.weights.items():
        # Running statistics [2, C] can lie beyond float16's range, and vectors take little room.
        halved = tensor.is_floating_point() and tensor.ndim > 1 and len(tensor) > 2
        # A view would bring all of the storage that it shares.
        checkpoint.weights[name] = tensor.half() if halved else tensor.clone()
    write_checkpoint(Path(path), checkpoint.model_copy(update={"training": None}))
