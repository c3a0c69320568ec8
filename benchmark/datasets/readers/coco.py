"""The instance annotations of COCO, and of datasets in its format."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from benchmark.datasets.base import Split
from benchmark.datasets.readers.reader import Reader, Size, as_bytes, existing_path, plan_splits
from benchmark.images import find_images, read_image, reading
from ocl_orthorf.errors import UserError

Record = dict[str, Any]


class Coco(Reader):
    """COCO's val is the test split, and the last tenth of its train the val split.

    path: holds `annotations/instances_<split><year>.json` and the folders `<split><year>`.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        year: int | str = 2017,
        size: Size = 224,
        fit: str = "crop",
        num_objects: int | None = 6,
        limit: int | None = None,
    ) -> None:
        if size is None:
            raise UserError("COCO's images differ in size. Set dataset.size")
        self.path = existing_path(path)
        # The annotations of both splits come in one download, so the images say which are wanted.
        self._folders = {
            split: folder
            for parent in (self.path / "images", self.path)
            for split in ("train", "val")
            if (folder := parent / f"{split}{year}").is_dir()
        }
        if not self._folders:
            raise UserError(f"Found neither train{year} nor val{year} in {self.path}")
        self._plan = plan_splits(self._folders, self.path)
        sources = [
            file
            for folder in self._folders.values()
            for file in (self._annotation_file(folder), *find_images(folder))
        ]
        super().__init__(self.path, sources, size, fit, num_objects, limit, year=year)

    def _annotation_file(self, folder: Path) -> Path:
        return self.path / "annotations" / f"instances_{folder.name}.json"

    def generate(self, name: str) -> Iterator[Split]:
        share = self._plan[name]
        folder = self._folders[share.source]
        file = self._annotation_file(folder)
        with reading(f"{file} as COCO instances"):
            content = json.loads(file.read_bytes())
            images = share.take(sorted(content["images"], key=lambda image: image["id"]), file)
            annotations = defaultdict(list)
            for annotation in content["annotations"]:
                annotations[annotation["image_id"]].append(annotation)
        return self.read_each(partial(self._read, folder, annotations), images)

    def _read(self, folder: Path, annotations: dict[int, list[Record]], record: Record) -> Split:
        with reading(f"image {record['id']} of {self._annotation_file(folder)}"):
            file = folder / record["file_name"]
            image = read_image(file)
            _, height, width = image.shape
            if (height, width) != (record["height"], record["width"]):
                stated = f"{record['width']}×{record['height']}"
                raise UserError(f"{file} is {width}×{height}, but its annotations are for {stated}")
            labels = _instance_labels(annotations.get(record["id"], []), height, width)
        return as_bytes(self.scene(image, labels, 3, file))


def _instance_labels(annotations: list[Record], height: int, width: int) -> np.ndarray:
    """Labels [H, W], with -1 on crowds and where objects overlap."""
    labels = np.zeros((height, width), np.int32, order="F")
    for index, annotation in enumerate(annotations, start=1):
        mask = _decode(annotation["segmentation"], height, width)
        labels[mask] = -1 if annotation.get("iscrowd") else np.where(labels[mask], -1, index)
    return labels


def _decode(segmentation: list[list[float]] | Record, height: int, width: int) -> np.ndarray:
    encoded: Any
    if isinstance(segmentation, list):
        if not segmentation:
            raise ValueError("an object has a box but no mask")
        # pycocotools would take a polygon of two points for a box.
        polygons: Any = [polygon for polygon in segmentation if len(polygon) >= 6]
        if not polygons:
            return np.zeros((height, width), bool)
        encoded = rle.merge(rle.frPyObjects(polygons, height, width))
    elif segmentation["size"] != [height, width]:
        raise ValueError(f"a mask is {segmentation['size']}, not [{height}, {width}]")
    else:
        encoded = segmentation
        if isinstance(encoded["counts"], list):
            encoded = rle.frPyObjects(encoded, height, width)
    return rle.decode(encoded).astype(bool)
