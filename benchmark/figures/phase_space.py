"""`phase_space.png`: the first scenes' vectors on their principal axes, and the split's angles."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from torch import Tensor
from torch.nn.functional import normalize

from benchmark.evaluation.analysis import ANGLES, Analysis
from benchmark.evaluation.splits import Scenes
from benchmark.figures.colours import BACKGROUND, FAINT_INK, PLOT_STYLE, paint, truth_colours
from benchmark.figures.masks import save_figure

_SCENES = 6
_MOST_POINTS = 3000


def save_phase_space_figure(analysis: Analysis, path: Path) -> None:
    found = analysis.first.segmentation
    rows = 1 + (found.features is not None) + (found.objects is not None)
    heights = [1.75 * rows + 0.4, 2.2]
    with matplotlib.rc_context(PLOT_STYLE):
        figure = Figure(figsize=(11, sum(heights)), dpi=150, layout="constrained")
        parts = figure.add_gridspec(2, height_ratios=heights)
        _draw_scenes(figure.add_subfigure(parts[0]), analysis.first, rows)
        panels = figure.add_subfigure(parts[1]).subplots(1, len(analysis.angles), squeeze=False)[0]
        for panel, (name, summary) in zip(panels, analysis.angle_summary().items(), strict=True):
            panel.set_title(f"{ANGLES[name]}: {summary['mean']:.1f}° ± {summary['std']:.1f}")
            _draw_histogram(panel, analysis.angles[name].numpy())
        save_figure(figure, path)


def _draw_scenes(area: SubFigure, scenes: Scenes, rows: int) -> None:
    found = scenes.segmentation
    title, labels = (
        ("Prediction", found.labels) if scenes.labels is None else ("Truth", scenes.labels)
    )
    labels = labels[:_SCENES].cpu()
    area.suptitle("Unit vectors on their first two principal axes, scene by scene", size=10)
    grid = area.subplots(rows, len(labels), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    grid[0, 0].set_ylabel(title)
    for scene, panels in enumerate(grid.T):
        colour_ids = truth_colours(labels[scene].numpy())
        panels[0].imshow(paint(colour_ids))
        if found.features is not None:
            grid[1, 0].set_ylabel("Objects' pixels")
            _draw_pixels(panels[1], found.features[scene].flatten(1).T, colour_ids.ravel())
        if found.objects is not None:
            grid[-1, 0].set_ylabel("Latent components")
            _draw_components(panels[-1], found.objects[scene])


def principal_plane(vectors: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The directions of vectors [N, D] on their first two principal axes [N, 2], and the origin."""
    points = normalize(vectors.cpu().double(), dim=1).numpy()
    points = np.pad(points, ((0, 0), (0, max(0, 2 - points.shape[1]))))
    mean = points.mean(0)
    # Two vectors vary along one axis only. With their mean as the other, their angle is true.
    scatter = (points - mean).T @ (points - mean) + 1e-9 * np.outer(mean, mean)
    axes = np.linalg.eigh(scatter).eigenvectors[:, [-1, -2]]
    return (points - mean) @ axes, -mean @ axes


def _draw_pixels(panel: Axes, vectors: Tensor, colour_ids: np.ndarray) -> None:
    _frame(panel)
    kept = np.flatnonzero((colour_ids > 0) & vectors.any(1).cpu().numpy())
    kept = kept[:: len(kept) // _MOST_POINTS + 1]
    if len(kept):
        points, origin = principal_plane(vectors[kept.tolist()])
        ids, points = colour_ids[kept], points - origin
        for each in np.unique(ids):
            x, y = points[ids == each].mean(0)
            panel.plot([0, x], [0, y], color=paint(each) / 255, linewidth=0.8, alpha=0.7)
        x, y = points.T
        panel.scatter(x, y, s=14, color=paint(ids) / 255, alpha=0.55, linewidths=0, zorder=3)


def _draw_components(panel: Axes, vectors: Tensor) -> None:
    _frame(panel)
    points, origin = principal_plane(vectors)
    for x, y in points - origin:
        panel.plot([0, x], [0, y], color="white", linewidth=0.8, marker="o", markevery=[1], ms=4)


def _frame(panel: Axes) -> None:
    panel.set(xlim=(-1.12, 1.12), ylim=(-1.12, 1.12), aspect="equal")
    panel.set_facecolor(np.array(BACKGROUND) / 255)
    turn = np.linspace(0, 2 * np.pi, 100)
    panel.plot(np.cos(turn), np.sin(turn), color=FAINT_INK, linewidth=0.5)


def _draw_histogram(panel: Axes, degrees: np.ndarray) -> None:
    panel.axvline(90, color=FAINT_INK, linewidth=0.6, linestyle=":", zorder=0)
    panel.hist(degrees, bins=range(-1, 182, 2), color="#1e6ec8")
    panel.set(xlim=(-2, 182), xticks=range(0, 181, 45), xlabel="Mean angle in an image (degrees)")
    panel.set_ylabel("Images")
    panel.spines[["top", "right"]].set_visible(False)
