"""The leaderboard as one HTML page that loads nothing else."""

import base64
import io
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL import Image

from benchmark.figures.colours import PALETTE
from benchmark.leaderboard.comparison import Strip, join_tiles
from benchmark.leaderboard.pooling import Table
from benchmark.leaderboard.scatter import score_against_time
from benchmark.leaderboard.sheets import Sheet, lay_out, row_name
from benchmark.text import printable


def to_html(
    first: list[Sheet],
    comparisons: list[tuple[Table, list[Strip]]],
    metrics: list[str],
    legend: str,
) -> str:
    """first: sheets that stand before the tables, without figures."""
    models = sorted({row.model for table, _ in comparisons for row in table.rows if row.runs})
    colours = {
        printable(model): "#" + PALETTE[index % len(PALETTE)].tobytes().hex()
        for index, model in enumerate(models)
    }
    sections: list[dict[str, object]] = [
        {"sheet": sheet, "scatter": None, "shifts": None, "strips": []} for sheet in first
    ]
    sections += [
        {
            "sheet": lay_out(table, metrics),
            "scatter": score_against_time(table, metrics),
            "shifts": _shifts_address(table),
            "strips": [(name, _png_address(join_tiles(tiles))) for name, tiles in strips],
        }
        for table, strips in comparisons
    ]
    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = jinja.from_string(Path(__file__).with_name("page.html.jinja").read_text("utf-8"))
    return template.render(sections=sections, colours=colours, legend=legend)


def _shifts_address(table: Table) -> str | None:
    """Of each row's first seed that was scored under shifts."""
    rows = {
        row_name(row, table): scored[0]
        for row in table.rows
        if (scored := [run.result.shifts for run in row.runs if run.result.shifts])
    }
    if not rows:
        return None
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    from benchmark.figures.shifts import shifts_figure

    canvas = FigureCanvasAgg(shifts_figure(rows))
    canvas.draw()
    return _png_address(np.asarray(canvas.buffer_rgba())[..., :3])


def _png_address(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
