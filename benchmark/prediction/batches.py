"""From a user's image files to masks, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchmark.datasets import Split
from benchmark.evaluation.splits import device_of, segment_batches
from benchmark.figures.colours import paint_image
from benchmark.images import fit_box, fit_image, read_image
from benchmark.metrics.matching import best_matching, matched
from benchmark.metrics.scores import iou, renumbered, shared_pixels
from benchmark.prediction.mask_files import UNSEEN, Prediction
from ocl_orthorf.devices import batch_size
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel, Segmentation
from ocl_orthorf.readout.ground import border_label

_READ_AHEAD = 4
# Of the originals that wait for their batch to fill.
_MOST_HELD_PIXELS = 2**25


class Framing(NamedTuple):
    """How a dataset brought images to the model's size: `crop` first, then `fit`."""

    fit: str
    crop: Sequence[int] | None


class _Loaded(NamedTuple):
    position: int
    picture: Image.Image
    box: tuple[slice, slice]
    fitted: np.ndarray


def predict_files(
    model: ObjectCentricModel,
    files: list[Path],
    framing: Framing,
    pool: Executor,
    on_error: Callable[[UserError], None],
) -> Iterator[dict[int, Prediction]]:
    """Batches of predictions by the file's index. A file that cannot be read is left out."""
    size = batch_size(model.image_shape, device_of(model))
    held: list[_Loaded] = []
    held_pixels = 0
    for start in range(0, len(files), _READ_AHEAD):
        indices = range(start, min(start + _READ_AHEAD, len(files)))
        for job in [pool.submit(_load, i, files[i], model.image_shape, framing) for i in indices]:
            try:
                held.append(job.result())
                held_pixels += held[-1].picture.width * held[-1].picture.height
            except UserError as error:
                on_error(error)
        full = len(held) >= size or held_pixels > _MOST_HELD_PIXELS
        if held and (full or indices.stop == len(files)):
            yield dict(_predict(model, held))
            held, held_pixels = [], 0


def _load(index: int, file: Path, shape: tuple[int, int, int], framing: Framing) -> _Loaded:
    image = read_image(file)
    _, height, width = image.shape
    top, bottom, left, right = framing.crop or (0, height, 0, width)
    if bottom > height or right > width:
        raise UserError(
            f"{file} is {width}×{height}, too small for the run's crop {framing.crop}. "
            "Say fit=resize or fit=crop to do without it"
        )
    rows, columns = fit_box((bottom - top, right - left), shape[1:], framing.fit)
    box = (
        slice(top + rows.start, top + rows.stop),
        slice(left + columns.start, left + columns.stop),
    )
    return _Loaded(
        index, Image.fromarray(paint_image(image)), box, fit_image(image[:, *box], shape)
    )


def _predict(model: ObjectCentricModel, held: list[_Loaded]) -> Iterator[tuple[int, Prediction]]:
    waiting = iter(held)
    for _, found in segment_batches(model, Split(np.stack([each.fitted for each in held]))):
        labels = _numbered_from_background(found.labels, model.knows_background)
        masks, mask_ids = _amodal_with_ids(found, labels, model.knows_background)
        if max(labels.max(), mask_ids.max()) >= UNSEEN:
            raise UserError(
                f"The model finds more than the {UNSEEN - 1} objects that a PNG can hold"
            )
        arrays = (each.cpu().numpy() for each in (labels.byte(), masks, mask_ids))
        for own_labels, own_masks, ids in zip(*arrays, strict=True):
            loaded = next(waiting)
            amodal = {int(i): mask for i, mask in zip(ids, own_masks, strict=True) if i >= 0}
            yield loaded.position, Prediction(loaded.picture, loaded.box, own_labels, amodal)


def _numbered_from_background(labels: Tensor, knows_background: bool) -> Tensor:
    """Small ids [B, H, W]. Unless the model knows better, 0 is what holds over half the border."""
    labels = renumbered(labels.flatten(1).long(), reserved=1)[0].view_as(labels)
    if knows_background:
        return labels
    ground = border_label(labels)
    return torch.where(ground >= 0, (labels + (labels < ground)) * (labels != ground), labels + 1)


def _amodal_with_ids(
    found: Segmentation, labels: Tensor, knows_background: bool
) -> tuple[Tensor, Tensor]:
    """Masks [B, M, H, W] and the label [B, M] that each completes, or -1 for an empty mask.

    An object that is wholly hidden gets an id that no visible one has.
    """
    if found.amodal is None or found.amodal.numel() == 0:
        return torch.zeros_like(labels[:, None], dtype=torch.bool), labels.new_full(
            (len(labels), 1), -1
        )
    masks, sizes = found.amodal, found.amodal.sum((2, 3))
    segments = (
        labels[:, None] == torch.arange(int(labels.max()) + 1, device=labels.device)[:, None, None]
    )
    overlaps = iou(shared_pixels(masks, segments), sizes, segments.sum((2, 3)))
    if knows_background:
        overlaps[:, :, 0] = 0
    ids = best_matching(overlaps)
    spare = (matched(overlaps, ids) == 0) & (sizes > 0)
    ids = torch.where(spare, labels.amax((1, 2))[:, None] + spare.cumsum(1), ids)
    return masks, ids.masked_fill(sizes == 0, -1)
