"""`shifts.png`: each score against the strength of each shift, a line for each model."""

from collections.abc import Mapping

import matplotlib
from matplotlib.figure import Figure

from benchmark.figures.colours import PALETTE, PLOT_STYLE
from benchmark.metric_names import METRICS, SHIFT_METRICS, SHIFTS, ShiftScores

_MARKERS = "osD^v"


def shifts_figure(models: Mapping[str, ShiftScores]) -> Figure:
    # Names are the users' text, so a dollar sign is no formula.
    with matplotlib.rc_context(PLOT_STYLE | {"text.parse_math": False}):
        figure = Figure(figsize=(12, 4.2 + 0.2 * len(models)), dpi=120, layout="constrained")
        grid = figure.subplots(len(SHIFT_METRICS), len(SHIFTS), sharex="col", sharey=True)
        for panels, metric in zip(grid, SHIFT_METRICS, strict=True):
            panels[0].set(ylabel=METRICS[metric].title, ylim=(-0.05, 1.05))
            for panel, (kind, shift) in zip(panels, SHIFTS.items(), strict=True):
                panel.axvline(shift.neutral, color="0.85", zorder=0)
                panel.set(xticks=[shift.neutral, *shift.strengths])
                panel.xaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("0.", "."))
                panel.spines[["top", "right"]].set_visible(False)
                for index, scores in enumerate(models.values()):
                    points = [each for each in scores.get(kind, ()) if metric in each]
                    points.sort(key=lambda each: each["strength"])
                    panel.plot(
                        *([each[key] for each in points] for key in ("strength", metric)),
                        color=PALETTE[index % len(PALETTE)] / 255,
                        marker=_MARKERS[index % len(_MARKERS)],
                        markersize=4,
                    )
        for panel, shift in zip(grid[-1], SHIFTS.values(), strict=True):
            panel.set_xlabel(shift.title)
        figure.legend(grid[0, 0].lines[1:], models, loc="outside lower center", frameon=False)
    return figure
