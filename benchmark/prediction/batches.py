"""From a user's image files to masks, a batch at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets import Split
from benchmark.evaluation.splits import device_of, segment_batches
from benchmark.metrics.matching import best_matching, matched
from benchmark.metrics.scores import iou, renumbered, segment_masks, shared_pixels
from benchmark.prediction.framing import Framed, Framing
from benchmark.prediction.mask_files import Prediction
from ocl_orthorf.devices import batch_size
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel, Segmentation
from ocl_orthorf.readout.ground import border_label
from ocl_orthorf.regions import region_of
from ocl_orthorf.tiling import segment_tiled

_READ_AHEAD = 4
# Of the originals that wait for their batch to fill.
_MOST_HELD_PIXELS = 2**25


def predict_files(
    model: ObjectCentricModel,
    files: list[Path],
    framing: Framing,
    pool: Executor,
    on_error: Callable[[UserError], None],
) -> Iterator[dict[int, Prediction]]:
    """Batches of predictions by the file's index. A file that cannot be read is left out."""
    size = batch_size(model.image_shape, device_of(model))
    held: dict[int, Framed] = {}
    for start in range(0, len(files), _READ_AHEAD):
        indices = range(start, min(start + _READ_AHEAD, len(files)))
        jobs = {i: pool.submit(framing.load, files[i], model.image_shape) for i in indices}
        for index in indices:
            try:
                framed = jobs.pop(index).result()
            except UserError as error:
                on_error(error)
                continue
            if framed.fitted.shape == model.image_shape:
                held[index] = framed
            else:
                yield {index: _predict_in_tiles(model, framed)}
        pixels = sum(each.picture.width * each.picture.height for each in held.values())
        if held and (len(held) >= size or pixels > _MOST_HELD_PIXELS or indices.stop == len(files)):
            yield dict(zip(held, _predict(model, [*held.values()]), strict=True))
            held = {}


def _predict(model: ObjectCentricModel, held: list[Framed]) -> Iterator[Prediction]:
    waiting = iter(held)
    for _, found in segment_batches(model, Split(np.stack([each.fitted for each in held]))):
        labels = _numbered_from_background(found.labels, model.knows_background)
        masks, mask_ids = _amodal_with_ids(found, labels, model.knows_background)
        arrays = (each.cpu().numpy() for each in (labels, masks, mask_ids))
        for own_labels, own_masks, ids in zip(*arrays, strict=True):
            regions = zip(ids.tolist(), map(region_of, own_masks), strict=True)
            amodal = {label: region for label, region in regions if region is not None}
            framed = next(waiting)
            yield Prediction(framed.picture, framed.box, own_labels, amodal)


def _predict_in_tiles(model: ObjectCentricModel, framed: Framed) -> Prediction:
    labels, amodal, _ = segment_tiled(model, framed.fitted)
    amodal = amodal or {}
    if (
        not model.knows_background
        and (ground := int(border_label(torch.from_numpy(labels)[None]))) > 0
    ):
        labels = (labels - (labels > ground)) * (labels != ground)
        amodal = {(key - (key > ground)) * (key != ground): each for key, each in amodal.items()}
    return Prediction(framed.picture, framed.box, labels, amodal, tiled=True)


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
    segments = segment_masks(labels)
    overlaps = iou(shared_pixels(masks, segments), sizes, segments.sum((2, 3)))
    if knows_background:
        overlaps[:, :, 0] = 0
    ids = best_matching(overlaps)
    spare = (matched(overlaps, ids) == 0) & (sizes > 0)
    ids = torch.where(spare, labels.amax((1, 2))[:, None] + spare.cumsum(1), ids)
    return masks, ids.masked_fill(sizes == 0, -1)
