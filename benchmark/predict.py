"""`python -m benchmark.predict run=DIR images=PATH out=DIR`: masks for a user's images."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmark.cli import print_error, run_command
from benchmark.images.files import OUTPUT_NAME, find_images
from benchmark.images.sizes import FIT_MODES
from benchmark.prediction.mask_files import existing_outputs, output_names, write_masks
from benchmark.prediction.tables import Entry, write_tables
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import Section

_MOST_THREADS = 4
# On smaller files the work is Python's, and threads only hold each other up.
_BYTES_FOR_THREADS = 2**14


def main(
    run: Path,
    images: Path,
    out: Path,
    fit: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    model_class: str | None = None,
    model: Section | None = None,
    scale: float | None = None,
    dataset: Section | None = None,
) -> int:
    """Writes labels, amodal masks and an overlay for each image, and tables of all objects.

    run                        a run folder, or shipped weights such as orthorf-mnist_shape
    images                     an image file, or a folder with its subfolders
    fit=resize, crop or tile   how images get the model's size. The default is the run's own way,
                               and tiles for an image that would else lose its detail
    scale=S                    tiles, of the image scaled by S. The default is the run's scale
    dataset.option=…           change how files are read: value_range, peak, pages or alpha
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
    from benchmark.prediction.batches import predict_files
    from benchmark.prediction.framing import Framing
    from ocl_orthorf.building import model_factory, restore_model, scoring_changes
    from ocl_orthorf.checkpoint import read_checkpoint
    from ocl_orthorf.registry import import_class

    checkpoint = read_checkpoint(run)
    factory = model_factory(checkpoint.config["model"], import_class(model_class))
    changes = scoring_changes(checkpoint, factory, model or {})
    network = restore_model(checkpoint, device, factory, changes)
    if not has_masks(network):
        raise UserError(f"The model of {run} only reconstructs, and makes no masks")
    framing = Framing.of(checkpoint.config.get("dataset", {}), fit, scale, dataset or {})

    out.mkdir(parents=True, exist_ok=True)
    for file in earlier:
        file.unlink()
    entries: dict[int, Entry] = {}
    tiled = 0
    console = Console(stderr=True)
    are_large = any(each.stat().st_size > _BYTES_FOR_THREADS for each in files if each.is_file())
    with (
        ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS) if are_large else 1) as pool,
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task("Predicting", total=len(files))
        for batch in predict_files(network, files, framing, pool, print_error):
            written = pool.map(write_masks, batch.values(), [out / names[i] for i in batch])
            for index, objects in zip(batch, written, strict=True):
                entries[index + 1] = Entry(relative[index].as_posix(), batch[index].size, objects)
                tiled += batch[index].tiled
            progress.advance(task, len(batch))
    if entries:
        write_tables(out, entries)
        print(f"Wrote masks for {len(entries)} of {len(files)} images to {out}")
    if tiled:
        print(f"{tiled} of them were segmented in tiles, at scale={framing.scale:g}.")
    if shrunk := framing.shrunk:
        worst = max(shrunk, key=shrunk.__getitem__)
        print(
            f"Warning: {len(shrunk)} of them lost detail at the model's size, "
            f"{worst} {shrunk[worst]:.0%} of it. fit=tile keeps it."
        )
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


if __name__ == "__main__":
    sys.exit(run_command(main))
