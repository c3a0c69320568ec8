"""`predictions.json` and `objects.csv`: every object of every image."""

import csv
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from benchmark.images.files import COCO_FILE
from benchmark.text import csv_text
from ocl_orthorf.files import atomic_write
from ocl_orthorf.regions import Region

OBJECTS_FILE = "objects.csv"
_COLUMNS = (
    *("image", "label", "visible_area", "whole_area", "centroid_x", "centroid_y"),
    *("box_x", "box_y", "box_width", "box_height", "hidden_share"),
)


class Described(NamedTuple):
    """One object: its COCO annotation, and its row of the table without the image's name."""

    annotation: dict[str, Any]
    row: list[Any]


class Entry(NamedTuple):
    name: str
    size: tuple[int, int]
    objects: list[Described]


def describe(
    label: int, visible: Region | None, whole: Region | None, size: tuple[int, int]
) -> Described:
    """In an image of `size` (H, W). Place and box are the whole object's, where that is known."""
    annotation = {"category_id": 1, "iscrowd": 0, "score": 1.0, "label": label}
    annotation |= (shown := _coco_region(visible, size))
    extent, best = shown, whole or visible
    if whole is not None:
        extent = _coco_region(whole, size)
        annotation |= {f"amodal_{key}": value for key, value in extent.items()}
    assert best is not None
    y, x = (
        round(start + float(counts @ np.arange(len(counts))) / extent["area"], 2)
        for start, counts in [(best.top, best.mask.sum(1)), (best.left, best.mask.sum(0))]
    )
    hidden = round(max(0, 1 - shown["area"] / extent["area"]), 4)
    area, share = (None, None) if whole is None else (extent["area"], hidden)
    return Described(
        annotation, [label, shown["area"], area, x, y, *map(int, extent["bbox"]), share]
    )


def _coco_region(region: Region | None, size: tuple[int, int]) -> dict[str, Any]:
    """Its runs down the columns are counted in its box, so a large image costs no more."""
    top, left, mask = region or Region(0, 0, np.zeros((0, 0), bool))
    framed = np.zeros((mask.shape[1], mask.shape[0] + 2), bool)
    framed[:, 1:-1] = mask.T
    columns, rows = np.nonzero(framed[:, 1:] != framed[:, :-1])
    edges = (left + columns) * size[0] + top + rows
    # A run that goes on in the next column has no edge there.
    if len(twice := np.flatnonzero(edges[1:] == edges[:-1])):
        edges = np.delete(edges, [twice, twice + 1])
    edges = np.concatenate([[0], edges, [size[0] * size[1]]])
    counts = edges[1:] - edges[:-1]
    runs: Any = {"size": list(size), "counts": (counts if counts[-1] else counts[:-1]).tolist()}
    encoded: Any = coco_mask.frPyObjects(runs, *size)
    return {
        "segmentation": {"size": list(size), "counts": encoded["counts"].decode("ascii")},
        "area": int(np.count_nonzero(mask)),
        "bbox": [float(each) for each in (left, top, *mask.shape[::-1])],
    }


def write_tables(out: Path, entries: dict[int, Entry]) -> None:
    """entries: by the image's id."""
    ordered = sorted(entries.items())
    objects = [{"image_id": key, **o.annotation} for key, entry in ordered for o in entry.objects]
    stored = {
        "info": {"description": "Masks predicted by ocl-orthorf", "format_version": 1},
        "categories": [{"id": 1, "name": "object"}],
        "images": [
            {"id": key, "file_name": name, "width": width, "height": height}
            for key, (name, (height, width), _) in ordered
        ],
        "annotations": [{"id": number, **each} for number, each in enumerate(objects, 1)],
    }
    with atomic_write(out / COCO_FILE) as scratch:
        scratch.write_text(json.dumps(stored), encoding="ascii")
    with (
        atomic_write(out / OBJECTS_FILE) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        rows = ([csv_text(entry.name), *each.row] for _, entry in ordered for each in entry.objects)
        csv.writer(file, lineterminator="\n").writerows([_COLUMNS, *rows])
