"""The instance masks of Pascal VOC."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmark.datasets.base import Split
from benchmark.datasets.readers.labels import label_maps, mark_ignored
from benchmark.datasets.readers.reader import Reader, Size, as_bytes, existing_path, plan_splits
from benchmark.images import read_image, read_mask, reading
from ocl_orthorf.errors import UserError

VOID = 255
LISTS = Path("ImageSets", "Segmentation")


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
    ) -> None:
        if size is None:
            raise UserError("Pascal VOC's images differ in size. Set dataset.size")
        self.path = _find_root(existing_path(path))
        lists = {"train": f"{train_list}.txt", "val": "val.txt"}
        files = {split: self.path / LISTS / name for split, name in lists.items()}
        if train_list != "train":
            existing_path(files["train"])
        self._ids = {split: _read_ids(file) for split, file in files.items() if file.is_file()}
        if not self._ids:
            raise UserError(f"Found neither train.txt nor val.txt in {self.path / LISTS}")
        train, val = (set(self._ids.get(split, ())) for split in lists)
        if both := train & val:
            raise UserError(f"{files['train']} shares images with val.txt, such as {min(both)}")
        self._plan = plan_splits(self._ids, self.path)
        may_lack_mask = set() if train_list == "train" else train
        self._unlabelled = {each for each in may_lack_mask if not self._mask(each).is_file()}
        sources = [
            *(files[split] for split in self._ids),
            *map(self._image, sorted(train | val)),
            *map(self._mask, sorted((train | val) - self._unlabelled)),
        ]
        super().__init__(self.path, sources, size, fit, num_objects, limit, train_list=train_list)

    def _image(self, image_id: str) -> Path:
        return self.path / "JPEGImages" / f"{image_id}.jpg"

    def _mask(self, image_id: str) -> Path:
        return self.path / "SegmentationObject" / f"{image_id}.png"

    def generate(self, name: str) -> Iterator[Split]:
        share = self._plan[name]
        return self.read_each(self._read, share.take(self._ids[share.source], self.path))

    def _read(self, image_id: str) -> Split:
        image, mask = read_image(self._image(image_id)), self._mask(image_id)
        if image_id in self._unlabelled:
            labels = np.full(image.shape[1:], -1)
        else:
            labels = label_maps(read_mask(mask)[None], mask)[0]
            if labels.max() > VOID:
                raise UserError(f"{mask} has lost its palette, so void cannot be told from objects")
            labels = mark_ignored(labels, VOID, mask)
        return as_bytes(self.scene(image, labels, 3, self._image(image_id)))


def _find_root(path: Path) -> Path:
    for root in (path, path / "VOC2012", path / "VOCdevkit" / "VOC2012"):
        if (root / LISTS).is_dir():
            return root
    raise UserError(f"Found no {LISTS} in {path}")


def _read_ids(file: Path) -> list[str]:
    with reading(file):
        return file.read_text(encoding="utf-8-sig").split()
