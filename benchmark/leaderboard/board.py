"""The leaderboard's tables: the user's runs, with shipped and published rows beside them."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.leaderboard.labels import label_rows, label_tables
from benchmark.leaderboard.pooling import Row, Summary, Table, pool
from benchmark.leaderboard.runs import Run
from benchmark.metric_names import COLUMNS, PROTOCOLS
from ocl_orthorf.errors import UserError, check_choice

SOURCES = ("yours", "reference", "paper")
PUBLISHED = json.loads(Path(__file__).with_name("published.json").read_bytes())


@dataclass
class Selection:
    """What to show. None shows all, but for `datasets`: those that the user has runs on."""

    datasets: Collection[str] | None = None
    models: Collection[str] | None = None
    protocols: Collection[str] | None = None
    recipes: Collection[str] | None = None
    splits: Collection[str] | None = None
    sources: Collection[str] = SOURCES
    sort: str = "ari_fg"


def build_tables(runs: list[Run], selection: Selection) -> list[Table]:
    _check_names(runs, selection)
    runs = [run for run in runs + _also_under_paper(runs, selection) if _selected(run, selection)]
    own_datasets = {run.result.dataset for run in runs if run.source == "yours"}
    datasets = selection.datasets or own_datasets or None
    tables = pool([run for run in runs if _among(run.result.dataset, datasets)])
    label_tables(tables)
    for table in tables:
        label_rows(table)
    _note_missing_models(tables)
    if (
        "paper" in selection.sources
        and _among("paper", selection.protocols)
        and _among("test", selection.splits)
    ):
        _add_published(tables, datasets, selection.models)
    if not tables:
        raise UserError("No result matches these options")
    for table in tables:
        _rank(table, selection.sort)
    return sorted(tables, key=lambda each: (each.dataset, each.split, each.protocol, each.variant))


def _also_under_paper(runs: list[Run], selection: Selection) -> list[Run]:
    """Results that no protocol changes, for the `paper` tables that exist or are asked for."""
    places = {
        (run.result.dataset, run.result.split, run.result.dataset_fingerprint)
        for run in runs
        if run.result.protocol == "paper"
    }
    published = {(each["dataset"], "test", each["images"]) for each in PUBLISHED["tables"]}
    return [
        replace(run, result=result.model_copy(update={"protocol": "paper"}))
        for run in runs
        if (result := run.result).protocols_agree
        and result.protocol == "fair"
        and (
            "paper" in (selection.protocols or ())
            or (result.dataset, result.split, result.dataset_fingerprint) in places
            or (result.dataset, result.split, result.test_images) in published
        )
    ]


def _among(name: str | None, wanted: Collection[str] | None) -> bool:
    return wanted is None or name in wanted


def _selected(run: Run, selection: Selection) -> bool:
    result = run.result
    return (
        run.source in selection.sources
        and _among(result.model, selection.models)
        and _among(result.protocol, selection.protocols)
        and _among(result.recipe, selection.recipes)
        and _among(result.split, selection.splits)
    )


def _check_names(runs: list[Run], selection: Selection) -> None:
    results, published = [run.result for run in runs], PUBLISHED["tables"]
    models = {row["model"] for table in published for row in table["rows"]}
    datasets = {table[key] for table in published for key in {"dataset", "shown_with"} & {*table}}
    for kind, wanted, known in [
        ("dataset", selection.datasets, datasets),
        ("model", selection.models, models),
        ("protocol", selection.protocols, {*PROTOCOLS}),
        ("recipe", selection.recipes, {"fast", "emergent", "paper"}),
        ("split", selection.splits, {"val", "test"}),
    ]:
        for name in wanted or ():
            present = {getattr(result, kind) for result in results} - {None}
            check_choice(f"{kind} in the results:", name, known | present)
    for source in selection.sources:
        check_choice("source", source, SOURCES)
    check_choice("sort", selection.sort, [*COLUMNS, "name"])


def _note_missing_models(tables: list[Table]) -> None:
    """Names the holes in the user's grid of models and datasets."""
    grids: dict[tuple[str, ...], set[str]] = defaultdict(set)
    present: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for table in tables:
        models = {row.model for row in table.rows if row.source == "yours"}
        grids[table.split, table.protocol] |= models
        present[table.split, table.protocol, table.dataset] |= models
    for table in tables:
        models = present[table.split, table.protocol, table.dataset]
        if models and (missing := grids[table.split, table.protocol] - models):
            table.notes.append(f"Missing, though run on other data: {', '.join(sorted(missing))}.")


def _add_published(
    tables: list[Table], datasets: Collection[str] | None, models: Collection[str] | None
) -> None:
    for published in PUBLISHED["tables"]:
        name = published["dataset"]
        if not (_among(name, datasets) or _among(published.get("shown_with"), datasets)):
            continue
        rows = [
            Row(
                model=line["model"],
                source="paper",
                trained_on=line.get("trained_on", name),
                settings=line.get("settings", ""),
                seeds=published.get("seeds"),
                scores={metric: Summary(value) for metric, value in line["metrics"].items()},
            )
            for line in published["rows"]
            if _among(line["model"], models)
        ]
        if not rows:
            continue
        place = (name, "test", "paper")
        homes = [
            each
            for each in tables
            if (each.dataset, each.split, each.protocol) == place
            and each.limit is None
            and all(row.sample.test_images == published["images"] for row in each.rows if row.runs)
        ]
        if not homes:
            homes = [Table(*place)]
            tables += homes
        for table in homes:
            table.rows += rows
            credit = f"Rows from the paper are as published in {PUBLISHED['source']}."
            table.notes.append(f"{credit} {published.get('note', '')}".strip())


def _rank(table: Table, sort: str) -> None:
    """Measured rows come first. Published ones follow, in the paper's order."""

    def order(row: Row) -> tuple[bool, float, str, list[str]]:
        # Padding puts components=5 before components=20.
        name = (row.model, [part.zfill(12) for part in row.settings.replace("=", ",").split(",")])
        if sort not in row.scores:
            return (True, 0, *name)
        return (False, row.scores[sort].mean * (-1 if COLUMNS[sort].higher_is_better else 1), *name)

    measured = sorted((row for row in table.rows if row.source != "paper"), key=order)
    table.rows = measured + [row for row in table.rows if row.source == "paper"]
