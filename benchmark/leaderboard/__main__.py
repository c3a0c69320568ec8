"""`python -m benchmark.leaderboard`."""

import io
import sys
from pathlib import Path

from benchmark.cli import run_command
from benchmark.leaderboard.board import SOURCES, Selection, build_tables
from benchmark.leaderboard.grid import MAIN_METRICS, lay_out
from benchmark.leaderboard.latex import to_latex
from benchmark.leaderboard.pooling import Table
from benchmark.leaderboard.runs import REFERENCE_DIR, Run, find_runs
from benchmark.leaderboard.text_formats import to_csv, to_markdown, to_terminal
from benchmark.metric_names import COLUMNS
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.files import atomic_write

_DEFAULT_RESULTS = Path("results")


def main(
    results_dir: Path = _DEFAULT_RESULTS,
    format: str = "md",
    out: Path | None = None,
    overwrite: bool = False,
    dataset: list[str] | None = None,
    model: list[str] | None = None,
    protocol: list[str] | None = None,
    recipe: list[str] | None = None,
    split: list[str] | None = None,
    source: list[str] | None = None,
    metrics: list[str] | None = None,
    sort: str = "ari_fg",
) -> None:
    """Tables over seeds, from every result.json below results_dir.

    format is md, terminal, csv, latex or html. Text is printed unless out names a file. The page
    goes to results_dir/leaderboard.html, with its comparison figure as a PDF beside it.

    dataset, model, protocol, recipe, split and source (yours, reference, paper) each take a list,
    such as model=orthorf,rf. metrics lists the columns, or is all. sort is a metric, or name.
    """
    check_choice("format", format, ["md", "terminal", "csv", "latex", "html"])
    if metrics == ["all"] or (metrics is None and format == "csv"):
        metrics = list(COLUMNS)
    metrics = metrics or list(MAIN_METRICS)
    for metric in metrics:
        check_choice("metric", metric, COLUMNS)
    if out is not None and not overwrite:
        for path in (out, _figure_path(out)) if format == "html" else (out,):
            if path.exists():
                raise UserError(f"{path} exists. To replace it, add overwrite=true")
    selection = Selection(dataset, model, protocol, recipe, split, source or SOURCES, sort)
    tables = build_tables(_all_runs(results_dir), selection)
    if format == "html":
        _write_page(tables, metrics, out or results_dir / "leaderboard.html")
    elif out is not None:
        _write(out, _as_text(tables, metrics, format, styled=False))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        print(_as_text(tables, metrics, format, styled=sys.stdout.isatty()), end="")


def _all_runs(results_dir: Path) -> list[Run]:
    if not results_dir.is_dir() and results_dir != _DEFAULT_RESULTS:
        raise UserError(f"The results folder {results_dir} does not exist")
    own = find_runs(results_dir, "yours") if results_dir.is_dir() else []
    if not own:
        print(f"There are no results in {results_dir} yet.", file=sys.stderr)
    return own + (find_runs(REFERENCE_DIR, "reference") if REFERENCE_DIR.is_dir() else [])


def _as_text(tables: list[Table], metrics: list[str], format: str, styled: bool) -> str:
    if format == "csv":
        return to_csv(tables, metrics)
    grids = [lay_out(table, metrics) for table in tables]
    if format == "terminal":
        return to_terminal(grids, styled)
    return to_latex(grids) if format == "latex" else to_markdown(grids)


def _write_page(tables: list[Table], metrics: list[str], path: Path) -> None:
    from benchmark.leaderboard.comparison import compare, save_comparisons
    from benchmark.leaderboard.page import to_html

    comparisons = [(table, compare(table)) for table in tables]
    _write(path, to_html(comparisons, metrics))
    if drawn := [(table, strips) for table, strips in comparisons if strips]:
        save_comparisons(drawn, _figure_path(path))
        print(f"Wrote {_figure_path(path)}")


def _figure_path(page: Path) -> Path:
    return page.parent / f"{page.stem}-comparison.pdf"


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    print(f"Wrote {path}")


if __name__ == "__main__":
    sys.exit(run_command(main))
