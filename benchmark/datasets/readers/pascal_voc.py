"""The instance masks of Pascal VOC, and of the tools that export its format."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmark.datasets.base import Split
from benchmark.datasets.readers.labels import label_maps, mark_ignored
from benchmark.datasets.readers.reader import Reader, Size, as_bytes, existing_path, plan_splits
from benchmark.images import format_1
from benchmark.images.files import find_images, reading
from benchmark.images.masks import read_mask
from benchmark.images.pictures import Reading, read_image
from ocl_orthorf.errors import UserError

VOID, _VOID_COLOUR = 255, 0xE0E0C0
LISTS = Path("ImageSets", "Segmentation")
_LARGEST_CLASS = 32_749  # A prime that fits int16, to tell colours apart.


class PascalVoc(Reader):
    """VOC's val is the test split, and the last tenth of `train_list` the val split.

    train_list: a list in ImageSets/Segmentation. Images of one other than "train", such as
        "trainaug", may lack a mask, and are then trained on but never scored.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        train_list: str = "train",
        size: Size = 224,
        fit: str = "crop",
        num_objects: int | None = 5,
        limit: int | None = None,
        scale: float | None = None,
        reading: int = 2,
    ) -> None:
        if size is None:
            raise UserError("Pascal VOC's images differ in size. Set dataset.size")
        self.path = _find_root(existing_path(path))
        self._images, self._masks, self._classes = (
            _files_by_id(self.path, name)
            for name in ("JPEGImages", "SegmentationObject", "SegmentationClass")
        )
        lists = {"train": f"{train_list}.txt", "val": "val.txt"}
        files = {split: self.path / LISTS / name for split, name in lists.items()}
        if train_list != "train":
            existing_path(files["train"])
        self._ids = {split: _read_ids(file) for split, file in files.items() if file.is_file()}
        train, val = (set(self._ids.get(split, ())) for split in lists)
        if both := train & val:
            raise UserError(f"{files['train']} shares images with val.txt, such as {min(both)}")
        sources = [files[split] for split in self._ids]
        self._ids = self._ids or {"all": sorted(self._masks)}
        self._plan = plan_splits(self._ids, self.path)
        ids = {each for listed in self._ids.values() for each in listed}
        labelled = ids if train_list == "train" else ids - (train - self._masks.keys())
        for kind, known, wanted in [("image", self._images, ids), ("mask", self._masks, labelled)]:
            if missing := wanted - known.keys():
                raise UserError(f"{self.path} has no {kind} of {min(missing)}")
        self._has_classes = labelled <= self._classes.keys()
        kinds = (self._images, self._masks, self._classes)
        sources += [kind[each] for kind in kinds for each in sorted(ids & kind.keys())]
        super().__init__(
            self.path, sources, size, fit, num_objects, limit, scale, reading, own=train_list
        )

    def scenes(self, name: str) -> tuple[int, Iterator[Split]]:
        ids = self._plan[name].take(self._ids[self._plan[name].source], self.path)
        return len(ids), self.read_each(self._read, ids)

    def _read(self, image_id: str) -> Split:
        file = self._images[image_id]
        image = read_image(file, Reading().updated(reading=self.reading))
        labels = classes = np.full(image.shape[1:], -1)
        if image_id in self._masks:
            labels = self._ids_in(self._masks[image_id])
            if self._has_classes:
                classes = self._ids_in(self._classes[image_id])
                classes = np.where(classes > VOID, classes % _LARGEST_CLASS + 1, classes)
        return as_bytes(self.scene(image, labels, 3, file, classes if self._has_classes else None))

    def _ids_in(self, mask: Path) -> np.ndarray:
        read = format_1.read_mask if self.reading == 1 else read_mask
        labels = label_maps(read(mask)[None], mask)[0]
        return mark_ignored(labels, _VOID_COLOUR if labels.max() > VOID else VOID, mask)


def _find_root(path: Path) -> Path:
    for root in (path, path / "VOC2012", path / "VOCdevkit" / "VOC2012"):
        if (root / "JPEGImages").is_dir():
            return root
    raise UserError(f"Found no JPEGImages in {path}")


def _files_by_id(root: Path, name: str) -> dict[str, Path]:
    """labelme keeps arrays under the plain name, and pictures in a folder beside it."""
    for folder in (root / f"{name}PNG", root / name):
        if folder.is_dir() and any(folder.iterdir()):
            files = find_images(folder)
            return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}
    return {}


def _read_ids(file: Path) -> list[str]:
    with reading(file):
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]
