"""Scores of predicted masks: per image, in float64, NaN where undefined.

Everything is read off tables of pixel counts, so a batch costs a few passes over its pixels.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark.metric_names import METRICS
from benchmark.metrics.matching import best_matching, matched
from ocl_orthorf.errors import UserError

__all__ = ["METRICS", "all_scores", "iou", "renumbered", "score", "segment_masks", "shared_pixels"]

_STANDARD = ("ari_fg", "ari_all", "mbo", "miou", "mbo_amodal")
# Ids below this index a table as they are. Larger ones are renumbered first, which takes a sort.
_SMALL_IDS = 32
_MOST_TABLE_CELLS = 2**25


def score(
    labels: Tensor,
    pred: Tensor,
    amodal_true: Tensor | None = None,
    amodal_pred: Tensor | None = None,
) -> dict[str, Tensor]:
    """`ari_fg`, `ari_all`, `mbo`, `miou` and `mbo_amodal`, each float64 [B].

    labels: [B, H, W]; 0 is background, -1 is ignored, and objects have any positive ids.
    pred: [B, H, W], with any ids.
    amodal_true, amodal_pred: bool [B, M, H, W] and [B, K, H, W]. Empty masks are padding. Without
        `amodal_pred`, the segments of `pred` stand in.
    """
    scores = all_scores(labels, pred, amodal_true, amodal_pred)
    return {name: scores[name] for name in _STANDARD}


def all_scores(
    labels: Tensor,
    pred: Tensor,
    amodal_true: Tensor | None = None,
    amodal_pred: Tensor | None = None,
) -> dict[str, Tensor]:
    """What `score` gives, and `miou_amodal`, `overlap_recall` and `mask_count`."""
    pred = _as_tensor(pred)
    if pred.ndim != 3 or pred.numel() == 0:
        raise UserError(f"Expected predicted labels [B, H, W], not {list(pred.shape)}")
    pred = _ids(pred, "predicted labels", pred)
    labels = _ids(labels, "true labels", pred)
    amodal_true = _masks(amodal_true, "true amodal masks", pred)
    amodal_pred = _masks(amodal_pred, "predicted amodal masks", pred)

    # Row 0 of a table holds the ignored pixels, row 1 the background, and the rest the objects.
    rows, row_count = renumbered(labels.clamp(min=-1).add_(1).flatten(1), reserved=2)
    columns, column_count = renumbered(pred.flatten(1))
    row_count = max(row_count, 3)
    if row_count * column_count > _MOST_TABLE_CELLS:
        raise UserError(
            f"Cannot match {row_count - 2:,} objects to {column_count:,} segments in one image: "
            f"their product may be at most {_MOST_TABLE_CELLS:,}"
        )
    masks = sum(each.shape[1] for each in (amodal_true, amodal_pred) if each is not None)
    budget = 2**21 if pred.device.type == "cpu" else 2**28
    step = max(1, budget // max(rows.shape[1] * (masks + 1), row_count * column_count))

    parts = []
    for start in range(0, len(pred), step):
        part = slice(start, start + step)
        table = _count_table(rows[part], columns[part], row_count, column_count)
        true, own = (None if each is None else each[part] for each in (amodal_true, amodal_pred))
        parts.append(
            _visible_scores(table) | _amodal_scores(true, own, columns[part], table.sum(1))
        )
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _count_table(rows: Tensor, columns: Tensor, row_count: int, column_count: int) -> Tensor:
    """How many pixels have each pair of ids [B, P], as float64 [B, row_count, column_count]."""
    cells = torch.add(columns, rows, alpha=column_count)
    table = cells.new_zeros(len(cells), row_count * column_count)
    table.scatter_add_(1, cells, cells.new_ones(()).expand_as(cells))
    return table.view(-1, row_count, column_count).double()


def iou(shared: Tensor, true_sizes: Tensor, predicted_sizes: Tensor) -> Tensor:
    """From intersections [B, M, K] and the masks' sizes [B, M] and [B, K]; 0 for empty masks."""
    return shared / (true_sizes[:, :, None] + predicted_sizes[:, None] - shared).clamp(min=1)


def shared_pixels(masks: Tensor, predicted: Tensor) -> Tensor:
    """Pixels [B, M, K] of masks [B, M, H, W] in each mask [B, K, H, W] or segment [B, H, W]."""
    if predicted.ndim == 4:
        return _intersections(_countable(masks), _countable(predicted))
    return _segment_intersections(_countable(masks), *renumbered(predicted.flatten(1).long()))


def segment_masks(labels: Tensor) -> Tensor:
    """Bool [B, M, H, W] of labels [B, H, W] from 0. Mask 0 is label 0."""
    ids, count = renumbered(labels.flatten(1).long(), reserved=1)
    return (ids[:, None] == torch.arange(count, device=ids.device)[:, None]).unflatten(
        2, labels.shape[1:]
    )


def _visible_scores(table: Tensor) -> dict[str, Tensor]:
    labelled, objects = table[:, 1:], table[:, 2:]
    sizes = objects.sum(2)
    overlaps = iou(objects, sizes, labelled.sum(1))
    present = sizes.count_nonzero(1)
    return {
        "ari_fg": _adjusted_rand_index(objects),
        "ari_all": _adjusted_rand_index(labelled),
        "mbo": overlaps.amax(2).sum(1) / present,
        "miou": matched(overlaps, best_matching(overlaps)).sum(1) / present,
    }


def _adjusted_rand_index(table: Tensor) -> Tensor:
    """From ordered pairs of pixels. Their counts are exact in float64; int64 products overflow."""
    pixels = table.sum((1, 2))
    squares = table.square().sum((1, 2))
    together = squares - pixels
    split = table.sum(2).square().sum(1) - squares
    merged = table.sum(1).square().sum(1) - squares
    apart = pixels.square() - squares - split - merged
    index = 2 * (together * apart - split * merged)
    index /= (together + split) * (split + apart) + (together + merged) * (merged + apart)
    return index.masked_fill(split + merged == 0, 1).masked_fill(pixels == 0, torch.nan)


def _amodal_scores(
    true: Tensor | None, own: Tensor | None, segments: Tensor, segment_sizes: Tensor
) -> dict[str, Tensor]:
    own = None if own is None else _countable(own)
    own_sizes = segment_sizes if own is None else own.sum(2).double()
    count = {"mask_count": own_sizes.count_nonzero(1).double()}
    if true is None:
        names = ("mbo_amodal", "miou_amodal", "overlap_recall")
        return {name: torch.full_like(own_sizes[:, 0], torch.nan) for name in names} | count

    def shared(masks: Tensor) -> Tensor:
        if own is None:
            return _segment_intersections(masks, segments, own_sizes.shape[1])
        return _intersections(masks, own)

    true = _countable(true)
    in_overlap = true * true.sum(1, keepdim=True).gt_(1)
    sizes = true.sum(2).double()
    overlaps = iou(shared(true), sizes, own_sizes)
    recalls = shared(in_overlap)
    recalls /= in_overlap.sum(2).double().sum(1)[:, None, None]
    # Among equally good matchings the recall decides, or it would depend on the masks' order.
    columns = best_matching(overlaps + 1e-12 * recalls.nan_to_num())
    present = sizes.count_nonzero(1)
    return {
        "mbo_amodal": overlaps.amax(2).sum(1) / present,
        "miou_amodal": matched(overlaps, columns).sum(1) / present,
        "overlap_recall": matched(recalls, columns).sum(1),
    } | count


def _countable(masks: Tensor) -> Tensor:
    """Bool [B, M, H, W] as [B, M, P] in a float type that counts P pixels exactly."""
    flat = masks.flatten(2).view(torch.uint8)
    return flat.float() if flat.shape[2] <= 2**24 else flat.double()


def _intersections(masks: Tensor, others: Tensor) -> Tensor:
    with torch.autocast(masks.device.type, enabled=False):
        return (masks @ others.mT).double()


def _segment_intersections(masks: Tensor, segments: Tensor, count: int) -> Tensor:
    shared = masks.new_zeros(*masks.shape[:2], count)
    return shared.scatter_add_(2, segments[:, None].expand_as(masks), masks).double()


def renumbered(ids: Tensor, reserved: int = 0) -> tuple[Tensor, int]:
    """Ids [B, P] as small indices, and a bound on them. Ids below `reserved` keep their value."""
    low, high = torch.stack(ids.aminmax()).tolist()
    if low >= 0 and high < _SMALL_IDS:
        return ids, high + 1
    fixed = torch.arange(reserved, device=ids.device).expand(len(ids), -1)
    ordered, order = torch.cat([fixed, ids], 1).sort(1)
    ranks = pad((ordered.diff(dim=1) != 0).cumsum(1), (1, 0))
    return torch.empty_like(ranks).scatter_(1, order, ranks)[:, reserved:], int(ranks.max()) + 1


def _as_tensor(values: Any) -> Tensor:
    return values.detach() if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def _ids(values: Any, what: str, pred: Tensor) -> Tensor:
    ids = _as_tensor(values).to(pred.device)
    if ids.shape != pred.shape:
        raise UserError(
            f"The {what} have shape {list(ids.shape)}, the prediction {list(pred.shape)}"
        )
    if ids.is_floating_point() and ids.frac().ne(0).any():
        cause = "fractions" if ids.isfinite().all() else "NaN or infinity"
        raise UserError(f"The {what} must be whole numbers, but hold {cause}")
    return ids.long()


def _masks(values: Any, what: str, pred: Tensor) -> Tensor | None:
    if values is None:
        return None
    masks = _as_tensor(values).to(pred.device)
    batch, height, width = pred.shape
    if masks.ndim != 4 or (len(masks), *masks.shape[2:]) != pred.shape:
        raise UserError(f"Expected {what} [{batch}, M, {height}, {width}], not {list(masks.shape)}")
    if masks.dtype != torch.bool and ((masks != 0) & (masks != 1)).any():
        cause = "NaN" if masks.isnan().any() else "other values"
        raise UserError(f"The {what} must be 0 or 1, but hold {cause}")
    return masks.bool() if masks.shape[1] else masks.new_zeros(batch, 1, height, width).bool()
