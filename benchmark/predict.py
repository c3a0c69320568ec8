"""`python -m benchmark.predict run=DIR images=PATH out=DIR`: masks for a user's images."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmark.cli import print_error, run_command
from benchmark.images import FIT_MODES, OUTPUT_NAME, find_images
from benchmark.prediction.mask_files import COCO_FILE, existing_outputs, output_names, write_masks
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.files import atomic_write
from ocl_orthorf.options import Section

_MOST_THREADS = 4


def main(
    run: Path,
    images: Path,
    out: Path,
    fit: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    model_class: str | None = None,
    model: Section | None = None,
) -> int:
    """Writes labels, amodal masks and an overlay for each image, and COCO JSON for the lot.

    run                        a run folder, or shipped weights such as orthorf-mnist_shape
    images                     an image file, or a folder with its subfolders
    fit=resize or fit=crop     how images get the model's size. The default is the run's own way
    model.option=…             change how masks are read, such as model.split_pieces=true
    overwrite=true             replace earlier predictions for these images
    model_class=package.Class  the class of a model that is not registered
    """
    if fit is not None:
        check_choice("fit", fit, FIT_MODES)
    files = _input_files(images, out)
    relative = [file.relative_to(images if images.is_dir() else images.parent) for file in files]
    names = output_names(relative)
    earlier = existing_outputs(out, names)
    if earlier and not overwrite:
        raise UserError(f"{earlier[0]} exists. Choose another out=, or add overwrite=true")

    import torch
    from rich.console import Console
    from rich.progress import Progress

    from benchmark.evaluation.splits import has_masks
    from benchmark.prediction.batches import Framing, predict_files
    from ocl_orthorf.building import model_factory, restore_model, scoring_changes
    from ocl_orthorf.checkpoint import read_checkpoint
    from ocl_orthorf.registry import import_class

    checkpoint = read_checkpoint(run)
    factory = model_factory(checkpoint.config["model"], import_class(model_class))
    changes = scoring_changes(checkpoint, factory, model or {})
    network = restore_model(checkpoint, device, factory, changes)
    if not has_masks(network):
        raise UserError(f"The model of {run} only reconstructs, and makes no masks")
    if (channels := network.image_shape[0]) not in (1, 3):
        raise UserError(
            f"The model of {run} takes {channels} channels, and image files have 1 or 3"
        )
    trained_on = checkpoint.config.get("dataset", {})
    own_framing = Framing(trained_on.get("fit", "resize"), trained_on.get("crop"))
    framing = Framing(fit, None) if fit else own_framing

    out.mkdir(parents=True, exist_ok=True)
    for file in earlier:
        file.unlink()
    entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    console = Console(stderr=True)
    with (
        ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS)) as pool,
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task("Predicting", total=len(files))
        for batch in predict_files(network, files, framing, pool, print_error):
            written = pool.map(write_masks, batch.values(), [out / names[i] for i in batch])
            for index, objects in zip(batch, written, strict=True):
                width, height = batch[index].picture.size
                file_name = relative[index].as_posix()
                entries.append(
                    {"id": index + 1, "file_name": file_name, "width": width, "height": height}
                )
                annotations += [{"image_id": index + 1, **each} for each in objects]
            progress.update(task, completed=max(batch) + 1)
    if entries:
        _write_coco(out / COCO_FILE, entries, annotations)
        print(f"Wrote masks for {len(entries)} of {len(files)} images to {out}")
    return int(len(entries) < len(files))


def _input_files(images: Path, out: Path) -> list[Path]:
    """Earlier predictions are no input, even where `out` lies among the images."""
    files = find_images(images)
    if images.is_file():
        return files
    inside = out.resolve()
    files = [
        file
        for file in files
        if not (OUTPUT_NAME.fullmatch(file.name) and file.resolve().is_relative_to(inside))
    ]
    if not files:
        raise UserError(f"{images} holds only predictions, and no images to predict")
    return files


def _write_coco(path: Path, images: list[dict[str, Any]], objects: list[dict[str, Any]]) -> None:
    stored = {
        "info": {"description": "Masks predicted by ocl-orthorf", "format_version": 1},
        "categories": [{"id": 1, "name": "object"}],
        "images": images,
        "annotations": [{"id": number, **each} for number, each in enumerate(objects, 1)],
    }
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(stored), encoding="ascii")


if __name__ == "__main__":
    sys.exit(run_command(main))
