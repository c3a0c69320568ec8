"""The instance annotations of COCO, and of the tools that export its format."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from benchmark.datasets.base import Split
from benchmark.datasets.readers.reader import Reader, Size, as_bytes, existing_path, plan_splits
from benchmark.images.files import COCO_FILE, find_images, reading
from benchmark.images.pairing import split_named
from benchmark.images.pictures import Reading, read_image
from ocl_orthorf.errors import UserError, check_choice

Record = dict[str, Any]

_LONGEST_OUTLINE = 2**22
# In the order in which they are looked for, each in the folder itself or one below.
_EXPORTS = ("instances*.json", "*annotation*.json", "*.json")


class Coco(Reader):
    """COCO's val is the test split, and the last tenth of its train the val split.

    path: holds `annotations/instances_<split><year>.json` and the folders `<split><year>`. Or it
        is another tool's export, or that export's annotation file.
    crowds: `auto` ignores their pixels, unless a tool marked its ordinary masks as crowds.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        year: int | str = 2017,
        size: Size = 224,
        fit: str = "crop",
        num_objects: int | None = 6,
        limit: int | None = None,
        scale: float | None = None,
        crowds: str = "auto",
        reading: int = 2,
    ) -> None:
        if size is None:
            raise UserError("COCO's images differ in size. Set dataset.size")
        check_choice("dataset.crowds", crowds, ["auto", "ignore", "keep"])
        self.path, self._crowds = existing_path(path), "ignore" if reading == 1 else crowds
        # The annotations of both splits come in one download, so the images say which are wanted.
        official = {
            split: (self.path / "annotations" / f"instances_{folder.name}.json", folder)
            for parent in (self.path / "images", self.path)
            for split in ("train", "val")
            if (folder := parent / f"{split}{year}").is_dir()
        }
        self._sources = official or _exported(self.path)
        self._plan = plan_splits(self._sources, self.path)
        files = [
            each for file, folder in self._sources.values() for each in (file, *find_images(folder))
        ]
        options = [year, self._crowds]
        super().__init__(
            self.path, files, size, fit, num_objects, limit, scale, reading, own=options
        )

    def scenes(self, name: str) -> tuple[int, Iterator[Split]]:
        share = self._plan[name]
        file, folder = self._sources[share.source]
        with reading(f"{file} as COCO instances"):
            content = json.loads(file.read_bytes())
            images = share.take(sorted(content["images"], key=lambda image: image["id"]), file)
            objects = content["annotations"]
            # CVAT, which adds attributes, calls every brushed mask a crowd.
            only_so_called = all(_is_crowd(each) or "attributes" in each for each in objects)
            keep = self._crowds == "keep" or (self._crowds == "auto" and only_so_called)
            classes = sorted({str(each.get("category_id")) for each in objects})
            annotations = defaultdict(list)
            for each in objects:
                kind = classes.index(str(each.get("category_id"))) + 1
                each["class"] = -1 if _is_crowd(each) and not keep else kind
                annotations[self._image_key(each["image_id"])].append(each)
        return len(images), self.read_each(partial(self._read, file, folder, annotations), images)

    def _image_key(self, image_id: object) -> object:
        return image_id if self.reading == 1 else str(image_id)

    def _read(
        self, source: Path, folder: Path, annotations: dict[object, list[Record]], record: Record
    ) -> Split:
        with reading(f"image {record['id']} of {source}"):
            file = _image_file(record["file_name"], folder, source)
            image = read_image(file, Reading().updated(reading=self.reading))
            _, height, width = image.shape
            if (height, width) != (
                int(record.get("height") or height),
                int(record.get("width") or width),
            ):
                stated = f"{record['width']}×{record['height']}"
                raise UserError(f"{file} is {width}×{height}, but its annotations are for {stated}")
            labels, classes = np.zeros((2, width, height), np.int32).swapaxes(1, 2)
            for index, each in enumerate(
                annotations.get(self._image_key(record["id"]), []), start=1
            ):
                mask = _decode(each["segmentation"], height, width, self.reading)
                labels[mask] = -1 if each["class"] < 0 else np.where(labels[mask], -1, index)
                classes[mask] = np.where(
                    np.isin(classes[mask], [0, each["class"]]), each["class"], -1
                )
        return as_bytes(self.scene(image, labels, 3, file, classes))


def _is_crowd(annotation: Record) -> bool:
    return bool(int(annotation.get("iscrowd") or 0))


def _exported(path: Path) -> dict[str, tuple[Path, Path]]:
    """The annotation file of each split, and a folder that holds its images."""
    if path.is_file():
        return {"all": (path, path.parents[path.parent.name.lower() == "annotations"])}
    for pattern in _EXPORTS:
        files = sorted({*path.glob(pattern), *path.glob(f"*/{pattern}")})
        files = [file for file in files if file.name != COCO_FILE and file.name[0] != "."]
        splits = {}
        for file in files:
            words = re.split(r"[\W\d_]+", file.relative_to(path).as_posix())
            split = next(filter(None, map(split_named, words)), "all")
            splits[split] = file, file.parent if split_named(file.parent.name) else path
        if len(splits) < len(files) or ("all" in splits and len(splits) > 1):
            names = ", ".join(file.name for file in files[:3])
            raise UserError(
                f"{path} holds several annotation files. Give one as dataset.path: {names}"
            )
        if splits:
            return splits
    raise UserError(f"Found no annotation file in {path}")


def _image_file(name: str, folder: Path, source: Path) -> Path:
    relative, subset = Path(name.replace("\\", "/")), source.stem.removeprefix("instances_")
    places = [".", f"images/{subset}", "images", subset, "data", "JPEGImages"]
    files = (folder / place / each for each in (relative, relative.name) for place in places)
    return next((file for file in files if file.is_file()), folder / relative)


def _decode(segmentation: list[Any] | Record, height: int, width: int, version: int) -> np.ndarray:
    encoded: Any
    if isinstance(segmentation, list):
        if not segmentation:
            raise ValueError("an object has a box but no mask")
        nested = segmentation if isinstance(segmentation[0], list) else [segmentation]
        # pycocotools would take a polygon of two points for a box.
        outlines = [np.array(each, float).reshape(-1, 2) for each in nested if len(each) >= 6]
        if not outlines:
            return np.zeros((height, width), bool)
        polygons: Any = [_in_pixels(each, height, width, version) for each in outlines]
        encoded = rle.merge(rle.frPyObjects(polygons, height, width))
    elif segmentation["size"] != [height, width]:
        raise ValueError(f"a mask is {segmentation['size']}, not [{height}, {width}]")
    else:
        encoded = segmentation
        if isinstance(encoded["counts"], list):
            encoded = rle.frPyObjects(encoded, height, width)
    return rle.decode(encoded).astype(bool)


def _in_pixels(points: np.ndarray, height: int, width: int, version: int) -> list[float]:
    """pycocotools walks every step of an outline [N, 2], and keeps them all in memory."""
    if not (abs(points) <= 4 * max(height, width)).all():
        raise ValueError("a polygon holds NaN, or a point far outside the image")
    if version > 1 and points.max() <= 1:
        points = points * [width, height]
    if abs(np.diff(points, axis=0)).sum() > _LONGEST_OUTLINE:
        raise ValueError(f"a polygon's outline is over {_LONGEST_OUTLINE:,} pixels long")
    return points.ravel().tolist()
