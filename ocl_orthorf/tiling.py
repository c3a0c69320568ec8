"""An image of any size, segmented in overlapping tiles at its own scale, and joined again.

Segments of neighbouring tiles are one object where they agree on the strip that both see. Each
pixel then comes from the tile in whose middle it lies most.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch

from ocl_orthorf.devices import batch_size
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.regions import Box, Region, region_of, united

_OVERLAP = 3 / 16
_LEAST_AGREEMENT = 0.3

Segment = tuple[int, int]
"""A tile's index, and a label in it."""


class Field(NamedTuple):
    """labels: int32 [H, W], objects from 1. 0 is the background, if the model knows it.

    amodal: each object's whole extent, if the model gives that.
    reconstruction: uint8 [C, H, W], if the model makes one.
    """

    labels: np.ndarray
    amodal: dict[int, Region] | None
    reconstruction: np.ndarray | None


class _Tile(NamedTuple):
    """core: the part of the image that it decides."""

    box: Box
    core: Box

    def within(self, box: Box) -> Box:
        rows, columns = (
            slice(part.start - own.start, part.stop - own.start)
            for part, own in zip(box, self.box, strict=True)
        )
        return rows, columns


def segment_tiled(model: ObjectCentricModel, image: np.ndarray) -> Field:
    """For one image [C, H, W] of any height and width, uint8 or float in [0, 1]."""
    channels, *size = model.image_shape
    if image.ndim != 3 or len(image) != channels or not image.size:
        raise UserError(f"Expected one image [{channels}, H, W], not {list(image.shape)}")
    rows, columns = map(_spans, image.shape[1:], size)
    tiles = [_Tile((a[0], b[0]), (a[1], b[1])) for a, b in product(rows, columns)]
    own_labels, wholes, reconstruction = [], {}, None
    for index, (labels, masks, drawn) in enumerate(_segmented(model, image, tiles)):
        place = tiles[index].core
        core = tiles[index].within(place)
        own_labels.append(labels)
        for label, mask in masks.items():
            wholes[index, label] = region_of(mask[core].copy(), place[0].start, place[1].start)
        if drawn is not None:
            if reconstruction is None:
                reconstruction = np.zeros(image.shape, np.uint8)
            reconstruction[:, *place] = drawn[:, *core]

    field, ids = np.zeros(image.shape[1:], np.int32), dict[Segment, int]()
    if model.finds_layers():
        # A strip may show nothing of a layer, but its label names it.
        layers = range(1, 1 + max(int(each.max()) for each in own_labels))
        owner = {(tile, layer): (0, layer) for tile in range(len(tiles)) for layer in layers}
        ids = {(0, layer): layer for layer in layers}
    else:
        owner = _joined(_agreements(tiles, own_labels, len(columns)))
    for index, (tile, labels) in enumerate(zip(tiles, own_labels, strict=True)):
        shown, table = labels[tile.within(tile.core)], np.zeros(int(labels.max()) + 1, np.int32)
        for label in filter(None, np.unique(shown).tolist()):
            table[label] = ids.setdefault(owner.get((index, label), (index, label)), len(ids) + 1)
        field[tile.core] = table[shown]
    parts = defaultdict(list)
    for segment, region in wholes.items():
        if region is not None and (label := ids.get(owner.get(segment, segment), 0)):
            parts[label].append(region)
    amodal = {label: united(regions) for label, regions in parts.items()} if wholes else None
    return Field(field, amodal, reconstruction)


def _spans(side: int, tile: int) -> list[tuple[slice, slice]]:
    """Along one axis, each tile's extent and its core's."""
    stride, room = max(1, tile - math.ceil(_OVERLAP * tile)), max(0, side - tile)
    starts = [round(each) for each in np.linspace(0, room, math.ceil(room / stride) + 1)]
    cuts = pairwise(
        [0, *((first + tile + second) // 2 for first, second in pairwise(starts)), side]
    )
    return [(slice(at, at + tile), slice(*cut)) for at, cut in zip(starts, cuts, strict=True)]


def _segmented(
    model: ObjectCentricModel, image: np.ndarray, tiles: list[_Tile]
) -> Iterator[tuple[np.ndarray, dict[int, np.ndarray], np.ndarray | None]]:
    """For each tile: labels [h, w] with objects from 1, their whole masks, and its pixels."""
    step = batch_size(model.image_shape, next(model.buffers()).device)
    for start in range(0, len(tiles), step):
        batch = np.stack([image[:, *tile.box] for tile in tiles[start : start + step]])
        lacking = np.subtract(model.image_shape, batch.shape[1:])
        batch = np.pad(batch, [(0, 0), *((0, each) for each in lacking)], "symmetric")
        found = model.segment(batch / np.float32(255) if batch.dtype == np.uint8 else batch)
        drawn = found.reconstruction
        drawn = None if drawn is None else (255 * drawn.clamp(0, 1)).round().to(torch.uint8)
        for row, labels in enumerate(found.labels.numpy()):
            if not model.finds_layers():
                used, labels = np.unique(labels, return_inverse=True)
                labels = labels + (not model.knows_background or used[0] > 0)
            labels = labels.astype(np.min_scalar_type(labels.max()))
            masks = {} if found.amodal is None else _wholes(labels, found.amodal[row].numpy())
            yield labels, masks, None if drawn is None else drawn[row].numpy()


def _wholes(labels: np.ndarray, amodal: np.ndarray) -> dict[int, np.ndarray]:
    """Each label's visible pixels, and the mask of [M, h, w] that is most like them."""
    ids = np.arange(1, int(labels.max()) + 1)
    visible = labels == ids[:, None, None]
    if not len(amodal):
        return dict(zip(ids.tolist(), visible, strict=True))
    own, whole = (
        each.reshape(len(each), labels.size).astype(np.float32) for each in (visible, amodal)
    )
    shared = own @ whole.T
    # Of the masks that hold all of a segment, the one that holds least of the others.
    best = (shared - 1e-3 * whole.sum(1) / labels.size).argmax(1)
    holds = 2 * shared[np.arange(len(ids)), best] > own.sum(1)
    return dict(zip(ids.tolist(), visible | (amodal[best] & holds[:, None, None]), strict=True))


def _agreements(
    tiles: list[_Tile], labels: list[np.ndarray], columns: int
) -> list[tuple[Segment, Segment]]:
    """The pairs of segments in neighbouring tiles that look like one object, the surest first."""
    found = []
    for first, tile in enumerate(tiles):
        beside = [first + 1] * ((first + 1) % columns > 0) + [first + columns]
        for second in (each for each in beside if each < len(tiles)):
            rows, across = (
                slice(b.start, a.stop) for a, b in zip(tile.box, tiles[second].box, strict=True)
            )
            one, other = (
                labels[at][tiles[at].within((rows, across))].astype(int) for at in (first, second)
            )
            if not one.size:
                continue
            shape = one.max() + 1, other.max() + 1
            shared = np.bincount(
                (one * shape[1] + other).ravel(), minlength=math.prod(shape)
            ).reshape(shape)
            iou = shared / (shared.sum(1, keepdims=True) + shared.sum(0) - shared).clip(min=1)
            for a, b in (np.argwhere(iou[1:, 1:] > _LEAST_AGREEMENT) + 1).tolist():
                found.append((shared[a, b] * iou[a, b] ** 2, (first, a), (second, b)))
    return [(one, other) for _, one, other in sorted(found, reverse=True)]


def _joined(pairs: list[tuple[Segment, Segment]]) -> dict[Segment, Segment]:
    """The segment that stands for each joined one.

    What any tile tells apart stays apart, so one wrong pair cannot merge two whole layers.
    """
    owner: dict[Segment, Segment] = {}
    members: dict[Segment, dict[int, int]] = {}
    for pair in pairs:
        roots = [owner.setdefault(each, each) for each in pair]
        small, large = sorted(roots, key=lambda root: len(members.setdefault(root, dict([root]))))
        if not any(tile in members[large] for tile in members[small]):
            owner |= dict.fromkeys(members[small].items(), large)
            members[large] |= members.pop(small)
    return owner
