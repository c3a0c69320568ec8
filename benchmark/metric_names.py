"""The metrics' names and titles, apart from their code so that tables need no torch."""

from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    higher_is_better: bool | None
    """None for a figure that describes a model and does not rank it."""


METRICS = {
    "mse": Metric("MSE", False),
    "ari_fg": Metric("ARI-FG", True),
    "ari_all": Metric("ARI", True),
    "mbo": Metric("mBO", True),
    "miou": Metric("mIoU", True),
    "mbo_amodal": Metric("Amodal mBO", True),
    "miou_amodal": Metric("Amodal mIoU", True),
    "overlap_recall": Metric("Overlap recall", True),
    "mask_count": Metric("Masks", None),
    "mbo_class": Metric("Class mBO", True),
}

BARE = {f"{name}_bare": name for name in ("ari_fg", "mbo")}
"""Scores of a model's own read-out without the shared extras, and the metric that each is."""
BARE_METRICS = {key: Metric(f"{METRICS[name].title}, bare", True) for key, name in BARE.items()}

AMODAL_METRICS = ("mbo_amodal", "miou_amodal", "overlap_recall", "mask_count")


class Shift(NamedTuple):
    """column: the leaderboard's mean that it counts towards. neutral: the strength of no shift."""

    title: str
    column: str
    neutral: float
    strengths: tuple[float, ...]


SHIFTS = {
    "gaussian": Shift("Gaussian noise, σ", "shift_noise", 0, (0.05, 0.1, 0.2)),
    "shot": Shift("Shot noise, σ of white", "shift_noise", 0, (0.1, 0.2, 0.4)),
    "salt_and_pepper": Shift("Salt and pepper, share", "shift_noise", 0, (0.02, 0.05, 0.1)),
    "blur": Shift("Blur, σ in pixels", "shift_blur", 0, (0.5, 1, 1.5)),
    "contrast": Shift("Contrast kept", "shift_contrast", 1, (0.5, 0.25, 0.1)),
    "objects": Shift("Objects added", "shift_objects", 0, (-2, -1, 1, 2)),
}
SHIFT_METRICS = ("ari_fg", "mbo")
ShiftScores = dict[str, list[dict[str, float]]]
"""For each of `SHIFTS`, the `strength` and the `SHIFT_METRICS` at it."""

STUDY_METRICS = {
    "probe_class": Metric("Class probe", True),
    "probe_position": Metric("Position probe", True),
    "probe_colour": Metric("Colour probe", True),
    "shift_noise": Metric("mBO, noise", True),
    "shift_blur": Metric("mBO, blur", True),
    "shift_contrast": Metric("mBO, contrast", True),
    "shift_objects": Metric("mBO, counts", True),
}
COLUMNS = METRICS | BARE_METRICS | STUDY_METRICS

PROTOCOLS = ("fair", "paper")
