"""`python -m benchmark.leaderboard`."""

import io
import sys
from pathlib import Path

from benchmark.cli import run_command
from benchmark.leaderboard.board import SOURCES, Selection, build_tables
from benchmark.leaderboard.csv_formats import (
    as_csv,
    row_lines,
    seed_lines,
    sheet_lines,
    summary_lines,
)
from benchmark.leaderboard.latex import to_latex
from benchmark.leaderboard.paired import PAIRED_LEGEND, paired_sheets
from benchmark.leaderboard.pooling import Table
from benchmark.leaderboard.runs import REFERENCE_DIR, Run, find_runs
from benchmark.leaderboard.sheets import LEGEND, MAIN_METRICS, PRINT_METRICS, Naming, Sheet, lay_out
from benchmark.leaderboard.summary import SUMMARY_METRICS, summarise, summary_sheets
from benchmark.leaderboard.text_formats import to_markdown, to_terminal
from benchmark.metric_names import COLUMNS
from benchmark.roster import proper_name
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.files import atomic_write

_DEFAULT_RESULTS = Path("results")
_CSV_PARTS = ("summary", "tables", "seeds")
_NO_SUMMARY = "No measured score matches these options, so there is no summary"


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
    part: str = "all",
    compare: list[str] | None = None,
    scenes: list[int] | None = None,
) -> None:
    """Models against datasets, then tables over seeds, from every result.json below results_dir.

    format is md, terminal, csv, latex or html. Text is printed unless out names a file. The page
    goes to results_dir/leaderboard.html, with its comparison figure as a PDF beside it.

    dataset, model, protocol, recipe, split and source (yours, reference, paper) each take a list,
    such as model=orthorf,rf. metrics lists the columns, or is all. sort is a metric, or name.

    part=P        only the summary or the tables; or seeds, for CSV with a line for each run.
                  A CSV holds one part, the tables by default. With out=, the others go beside it
    compare=A,B   test two models' rows against each other. orthorf:yours narrows a model's rows
    scenes=0,5,9  the scenes of the page's comparison figure
    """
    check_choice("format", format, ["md", "terminal", "csv", "latex", "html"])
    check_choice("part", part, ["all", *_CSV_PARTS])
    if part == "seeds" and format != "csv":
        raise UserError("part=seeds needs format=csv")
    if scenes and (format != "html" or min(scenes) < 0):
        raise UserError("scenes= counts from 0, and needs format=html")
    metrics = list(COLUMNS) if metrics == ["all"] else metrics
    for metric in metrics or ():
        check_choice("metric", metric, COLUMNS)
    if out is not None and not overwrite:
        beside = [_figure_path(out)] * (format == "html")
        if format == "csv" and part == "all" and not compare:
            beside = [_csv_path(out, each) for each in _CSV_PARTS]
        for path in out, *beside:
            if path.exists():
                raise UserError(f"{path} exists. To replace it, add overwrite=true")

    selection = Selection(dataset, model, protocol, recipe, split, source or SOURCES, sort)
    tables = build_tables(_all_runs(results_dir), selection)
    if format == "csv" and not compare:
        _write_csv(tables, selection, metrics, part, out)
        return
    name: Naming = proper_name if format == "latex" else str
    columns = metrics or list(PRINT_METRICS if format == "latex" else MAIN_METRICS)
    sheets, legend = [], PAIRED_LEGEND if compare else LEGEND
    if compare:
        sheets = paired_sheets(tables, compare, columns, name)
    elif part != "tables" and (overview := summarise(tables, selection)):
        sheets = summary_sheets(overview, metrics or SUMMARY_METRICS, name)
    if compare or part == "summary":
        tables = []
    if not sheets and not tables:
        raise UserError(_NO_SUMMARY)
    if format == "html":
        _write_page(
            sheets, tables, columns, legend, scenes, out or results_dir / "leaderboard.html"
        )
        return
    sheets += [lay_out(table, columns, name) for table in tables]
    _emit(_as_text(sheets, legend, format, styled=out is None and sys.stdout.isatty()), out)


def _all_runs(results_dir: Path) -> list[Run]:
    if not results_dir.is_dir() and results_dir != _DEFAULT_RESULTS:
        raise UserError(f"The results folder {results_dir} does not exist")
    own = find_runs(results_dir, "yours") if results_dir.is_dir() else []
    if not own:
        print(f"There are no results in {results_dir} yet.", file=sys.stderr)
    return own + (find_runs(REFERENCE_DIR, "reference") if REFERENCE_DIR.is_dir() else [])


def _as_text(sheets: list[Sheet], legend: str, format: str, styled: bool) -> str:
    if format == "csv":
        return as_csv(sheet_lines(sheets))
    if format == "terminal":
        return to_terminal(sheets, legend, styled)
    return to_latex(sheets, legend) if format == "latex" else to_markdown(sheets, legend)


def _write_csv(
    tables: list[Table],
    selection: Selection,
    metrics: list[str] | None,
    part: str,
    out: Path | None,
) -> None:
    parts = {
        "tables": row_lines(tables, metrics or list(COLUMNS)),
        "seeds": seed_lines(tables, metrics or list(COLUMNS)),
    }
    if overview := summarise(tables, selection):
        parts = {"summary": summary_lines(overview, metrics or SUMMARY_METRICS)} | parts
    if part == "all" and out is not None:
        for each, lines in parts.items():
            _emit(as_csv(lines), _csv_path(out, each))
    elif (part := "tables" if part == "all" else part) in parts:
        _emit(as_csv(parts[part]), out)
    else:
        raise UserError(_NO_SUMMARY)


def _write_page(
    first: list[Sheet],
    tables: list[Table],
    metrics: list[str],
    legend: str,
    scenes: list[int] | None,
    path: Path,
) -> None:
    from benchmark.leaderboard.comparison import compare, save_comparisons
    from benchmark.leaderboard.page import to_html

    comparisons = [(table, compare(table, scenes)) for table in tables]
    _emit(to_html(first, comparisons, metrics, legend), path)
    if drawn := [(table, strips) for table, strips in comparisons if strips]:
        save_comparisons(drawn, _figure_path(path))
        print(f"Wrote {_figure_path(path)}")


def _figure_path(page: Path) -> Path:
    return page.parent / f"{page.stem}-comparison.pdf"


def _csv_path(out: Path, part: str) -> Path:
    return out if part == "tables" else out.parent / f"{out.stem}-{part}{out.suffix}"


def _emit(text: str, path: Path | None) -> None:
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        print(text, end="")
        return
    with atomic_write(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    print(f"Wrote {path}")


if __name__ == "__main__":
    sys.exit(run_command(main))
