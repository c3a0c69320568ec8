"""From a model's maps to masks: ground, assign, split, vote. This file needs no torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from ocl_orthorf.options import Options

Level = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
NO_EXTRAS = {"foreground_margin": None, "by_colour": False, "split_pieces": False, "views": 1}
"""The post-processing that raises any model's scores, turned off."""


class Readout(Options):
    """How masks are read. No field has a part in training.

    foreground_margin: how far an object stands out from the ground. None: no such rule.
    ground_rule: `fitted` takes the margin as a share of the image's contrast, and only where its
        ground is plain. `median`, as in format 1, takes every image's median for its ground.
    method: how pixels are assigned; users call it `readout`.
    by_colour: `threshold` and `layers` let a doubtful pixel's colour decide its object.
    layer_threshold: of a component's peak, above which `layers` lets it cover weaker ones.
    amodal_threshold: of a component's peak, above which it holds a hidden part.
    split_pieces: each connected piece of a mask is an object of its own.
    views, view_agreement: shifted copies that vote, and the share that must join two pixels.
    mode_filter: over a backbone, labels are enlarged as blocks and smoothed, as RF's authors do.
    piece_rules: 1 reads pieces as runs of format 1 did: the ground can be a piece, and the
        `paper` protocol leaves them alone.
    """

    foreground_margin: Level | None = 0.1
    ground_rule: Literal["fitted", "median"] = "fitted"
    method: Literal["threshold", "layers", "calibrated", "paper_threshold", "kmeans"] = Field(
        default="threshold", validation_alias="readout", serialization_alias="readout"
    )
    by_colour: bool = False
    layer_threshold: Share = 0.175
    amodal_threshold: Level = 0.2
    split_pieces: bool = False
    views: PositiveInt = 1
    view_agreement: Share = 0.7
    mode_filter: bool = False
    piece_rules: Literal[1, 2] = 2

    @property
    def regroups(self) -> bool:
        return self.split_pieces or self.views > 1

    @property
    def reclusters(self) -> bool:
        """Whether the `paper` protocol must read pieces and views anew, from other clusters."""
        return self.method == "kmeans" and self.regroups and self.piece_rules > 1

    @property
    def lacks_ground(self) -> bool:
        """Whether assigning leaves the ground as a segment like any other."""
        return self.foreground_margin is None and self.method in ("threshold", "kmeans")

    @property
    def has_extras(self) -> bool:
        return any(getattr(self, key) != off for key, off in NO_EXTRAS.items())

    def bare(self) -> "Readout":
        """Without extras. Methods that lean on the foreground rule give way to the paper's."""
        leans = self.foreground_margin is not None and self.method in ("threshold", "calibrated")
        return self.updated(**NO_EXTRAS, readout="paper_threshold" if leans else self.method)

    def for_features(self, has_axes: bool) -> "Readout":
        """A backbone's features have no plain ground, so RF and OrthoRF do without that rule."""
        return self.updated(foreground_margin=None, by_colour=False) if has_axes else self

    def in_use(self, protocol: str, on_features: bool, has_axes: bool) -> dict[str, Any]:
        """The options that have an effect. Two read-outs that agree in these score alike."""
        readout = self.for_features(has_axes) if on_features else self
        reclustered = self.method == "kmeans" and protocol == "paper" and not on_features
        matters = {
            "ground_rule": self.ground_rule == "median" and readout.foreground_margin is not None,
            "by_colour": self.by_colour and self.method in ("threshold", "layers"),
            "layer_threshold": self.method == "layers",
            "amodal_threshold": self.method in ("threshold", "layers", "calibrated"),
            "split_pieces": self.split_pieces,
            "views": self.views > 1,
            "view_agreement": self.views > 1,
            "mode_filter": self.mode_filter and on_features,
            "piece_rules": self.piece_rules == 1
            and self.regroups
            and (readout.lacks_ground or reclustered),
        }
        return {key: value for key, value in readout.as_options().items() if matters.get(key, True)}


CLUSTERS = Readout(method="kmeans", foreground_margin=None, view_agreement=0.4)
"""The published read-out of RF and CAE."""

READOUT_OPTIONS = tuple(CLUSTERS.as_options())
