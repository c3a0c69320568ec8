"""The read-out itself, for any model that gives `Maps`."""

from collections.abc import Callable
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ocl_orthorf.clustering import kmeans
from ocl_orthorf.interface import Segmentation
from ocl_orthorf.readout import Readout
from ocl_orthorf.readout.axes import Axes, read_axes
from ocl_orthorf.readout.ground import border_label, foreground
from ocl_orthorf.readout.pieces import bridged_masks, smallest_segment, split_into_pieces
from ocl_orthorf.readout.views import agreed_objects, view_shifts


class Maps(NamedTuple):
    """What one pass of a network leaves to be read.

    directions: [B, D, H, W], alike within an object and short where there is none.
    reconstruction: [B, C, H, W]. objects: [B, M, D], if it has a vector for each.
    """

    directions: Tensor
    reconstruction: Tensor
    objects: Tensor | None = None
    axes: Axes | None = None


def read_out(
    maps_of: Callable[[Tensor], Maps],
    images: Tensor,
    readout: Readout,
    num_objects: int,
    keep: Tensor | None = None,
) -> Segmentation:
    """The objects in images [B, C, H, W]. Only the pixels in `keep` [B, H, W] place the centres."""
    seeks_ground = readout.lacks_ground and readout.piece_rules > 1

    def object_size(labels: Tensor, masks: Tensor) -> Tensor | None:
        # A part of the ground may be left over, and would dwarf every object.
        return smallest_segment(labels, masks.shape[1]) if seeks_ground else None

    def read_view(shift: tuple[int, int]) -> Segmentation:
        view = images.roll(shift, (2, 3)) if any(shift) else images
        maps, standing_out = maps_of(view), foreground(view, readout)
        features = maps.directions * standing_out[:, None]
        masks = clusters = None
        if readout.method == "kmeans":
            clusters = num_objects + 1
            kept = None if keep is None else keep.roll(shift, (1, 2))
            labels = cluster_pixels(features, clusters, kept)
        else:
            labels, masks = read_axes(cast(Axes, maps.axes), readout, standing_out, view)
        if not readout.regroups:
            return Segmentation(
                labels, masks, maps.objects, maps.reconstruction, features, clusters
            )

        labels = (labels + 1) * standing_out if masks is None else labels
        if seeks_ground:
            labels = labels * features.any(1)
            labels = labels * (labels != border_label(labels))
            masks = None if masks is None else masks & (labels[:, None] > 0)
        masks = bridged_masks(labels, num_objects + 1) if masks is None else masks
        if readout.split_pieces:
            size = object_size(labels, masks)
            labels, masks = split_into_pieces(labels, masks, 2 * num_objects, size)
        # An object is no longer a component or a cluster, so it has no vector of its own.
        back = -shift[0], -shift[1]
        labels, masks = labels.roll(back, (1, 2)), masks.roll(back, (2, 3))
        return Segmentation(labels, masks, None, maps.reconstruction, features)

    found = read_view((0, 0))
    if readout.views > 1:
        views = [read_view(s) if any(s) else found for s in view_shifts(readout.views)]
        labels = torch.stack([view.labels for view in views], 1)
        masks = torch.stack([cast(Tensor, view.amodal) for view in views], 1)
        size = object_size(labels[:, 0], masks[:, 0])
        found.labels, found.amodal = agreed_objects(labels, masks, readout.view_agreement, size)
    return found


def cluster_pixels(features: Tensor, clusters: int, keep: Tensor | None = None) -> Tensor:
    """Labels [B, H, W] by k-means of [B, D, H, W]. Pixels outside `keep` join the nearest mean."""
    points, kept = features.flatten(2).mT, None if keep is None else keep.flatten(1)
    labels = kmeans(points, clusters, kept)
    if kept is not None:
        members = F.one_hot(labels, clusters + 1)[..., :-1].mT.to(points.dtype)
        distances = torch.cdist(points, members @ points / members.sum(2, keepdim=True))
        labels = torch.where(kept, labels, distances.nan_to_num(torch.inf).argmin(2))
    return labels.unflatten(1, features.shape[2:])
