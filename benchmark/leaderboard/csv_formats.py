"""The leaderboard as CSV, at full precision."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from benchmark.leaderboard.pooling import Row, Table, scores_of
from benchmark.leaderboard.sheets import Sheet, hardware, remarks
from benchmark.leaderboard.statistics import interval
from benchmark.leaderboard.summary import Overview
from benchmark.text import csv_text

Line = Sequence[object]
_IDENTITY = (
    *("dataset", "fingerprint", "split", "protocol", "model", "settings", "trained_on"),
    *("source", "recipe", "steps"),
)


def as_csv(lines: Iterable[Line]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for line in lines:
        writer.writerow(csv_text(each) if isinstance(each, str) else each for each in line)
    return text.getvalue()


def row_lines(tables: list[Table], metrics: Sequence[str]) -> Iterator[Line]:
    means = [column for metric in metrics for column in (metric, f"{metric}_std")]
    ends = [f"{metric}_{end}" for metric in metrics for end in ("low", "high")]
    yield [*_IDENTITY, "seeds", *means, "train_seconds", "hardware", "notes", *ends]
    for table in tables:
        for row in table.rows:
            line = [*_identity(table, row), row.seeds]
            for metric in metrics:
                line += row.scores[metric][:2] if metric in row.scores else [None, None]
            line += [row.train_seconds and row.train_seconds.mean, hardware(row), remarks(row)]
            yield line + [end for each in metrics for end in interval(row, each) or [None, None]]


def seed_lines(tables: list[Table], metrics: Sequence[str]) -> Iterator[Line]:
    yield [*_IDENTITY, "seed", *metrics, "train_seconds", "restarts", "flags"]
    for table in tables:
        for row in table.rows:
            for result in (run.result for run in row.runs):
                line = [*_identity(table, row), result.seed, *map(scores_of(result).get, metrics)]
                seconds = result.timing.get("train_seconds")
                yield [*line, seconds, len(result.restarts), " ".join(result.flags)]


def summary_lines(overview: Overview, metrics: Sequence[str]) -> Iterator[Line]:
    first, datasets = overview.tables[0], [table.data_name(str) for table in overview.tables]
    yield ["metric", "split", "protocol", "model", "settings", "source", *datasets]
    for metric in metrics:
        for line in overview.lines:
            scores = [row and row.scores.get(metric) for row in line.rows]
            means = [score.mean if score else None for score in scores]
            yield [
                metric,
                first.split,
                first.protocol,
                line.model,
                line.settings,
                line.source,
                *means,
            ]


def sheet_lines(sheets: list[Sheet]) -> Iterator[Line]:
    """Of sheets that have the same columns."""
    yield ["Table", *(column.title for column in sheets[0].columns), "Notes"]
    for sheet in sheets:
        for line in sheet.lines:
            cells = zip(line, sheet.columns, strict=True)
            values = [cell.number if column.numeric else cell.text for cell, column in cells]
            yield [sheet.title, *values, " ".join(sheet.notes)]


def _identity(table: Table, row: Row) -> list[object]:
    fingerprint = table.fingerprint if row.runs else ""
    training = [row.sample.recipe, row.sample.steps] if row.runs else [None, None]
    place = [table.dataset, fingerprint, table.split, table.protocol]
    return [*place, row.model, row.settings, row.trained_on, row.source, *training]
