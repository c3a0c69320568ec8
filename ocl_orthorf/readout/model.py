"""The base of models that leave their masks to the shared read-out."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel, Segmentation
from ocl_orthorf.readout import READOUT_OPTIONS, Readout
from ocl_orthorf.readout.stage import Maps, read_out


class ReadoutModel(ObjectCentricModel):
    """A subclass implements `forward` and `maps`, and takes a parameter of the type `Readout`."""

    readout_options: Sequence[str] = READOUT_OPTIONS
    has_axes = False

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        readout: Readout,
        feature_input: bool = False,
    ) -> None:
        super().__init__(image_shape, num_objects)
        self._on_features = feature_input
        self._use(readout)

    @abstractmethod
    def maps(self, images: Tensor) -> Maps:
        """One pass over images [B, C, H, W], in evaluation mode."""

    def find_objects(self, images: Tensor) -> Segmentation:
        return read_out(self.maps, images, self.reading, self.num_objects)

    def finds_layers(self) -> bool:
        reading = self.reading
        on_no_ground = reading.foreground_margin is None and not self._on_features
        return reading.method == "layers" and on_no_ground and not reading.regroups

    def with_readout(self, readout: str | None = None, **options: Any) -> Self:
        """The same weights, read in another way: `with_readout("kmeans", split_pieces=True)`."""
        options = {"readout": readout or self.readout, "piece_rules": 2} | options
        other = copy.copy(self)
        other._use(self.reading.updated(**options))
        if (origin := self._origin) is not None:
            config = origin.config | {"model": origin.config["model"] | other.reading.as_options()}
            other._origin = origin.model_copy(update={"config": config})
        return other

    def and_bare(self) -> tuple[Self, Self | None]:
        """Given the same images in turn, the second needs no pass of the network."""
        if not self.reading.has_extras:
            return self, None
        whole, bare = copy.copy(self), copy.copy(self)
        bare._use(self.reading.bare())
        kept: list[tuple[Tensor, Maps]] = []

        def keeping_the_first(images: Tensor) -> Maps:
            maps = self.maps(images)
            kept[:] = kept or [(images, maps)]  # Shifted views come after it.
            return maps

        def reusing(images: Tensor) -> Maps:
            seen, maps = kept.pop() if kept else (images, self.maps(images))
            return maps if torch.equal(seen, images) else self.maps(images)

        vars(whole)["maps"], vars(bare)["maps"] = keeping_the_first, reusing
        return whole, bare

    def _use(self, readout: Readout) -> None:
        if readout.method != "kmeans" and not self.has_axes:
            raise UserError(
                f"{type(self).__name__} has no axes to read, so readout={readout.method} "
                "cannot work. It takes readout=kmeans"
            )
        self.reading = readout.for_features(self.has_axes) if self._on_features else readout
        self.readout = readout.method
        gives_ground = readout.method != "kmeans" or readout.regroups
        self.knows_background = gives_ground and not self._on_features
