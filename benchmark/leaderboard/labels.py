"""Telling rows and tables apart by the settings in which they differ."""

import json
from collections import Counter, defaultdict
from typing import Any

from benchmark.leaderboard.pooling import OUTCOMES, Row, Table
from ocl_orthorf.readout import NO_EXTRAS

_DEFAULT_RECIPE = "fast"
# These move scores whatever the model, so a row names them even where no other row differs.
_POST_PROCESSING = (*NO_EXTRAS, "piece_rules")
_GUIDES = ("collage_weight", "tone_weight")
Settings = dict[str, str]


def label_rows(table: Table) -> None:
    """A recipe's name stands for its many settings, so only rows of one recipe are compared."""
    sizes = {row.sample.test_images for row in table.rows if row.runs}
    recipes, rivals = defaultdict(set), defaultdict(list)
    for row in table.rows:
        recipes[row.model].add(row.sample.recipe)
        rivals[row.model, row.trained_on, row.sample.recipe].append(row)
    for (model, _, recipe), rows in rivals.items():
        named = recipe is not None and recipes[model] != {_DEFAULT_RECIPE}
        for row, parts in zip(rows, _row_differences(rows), strict=True):
            parts[:0] = _named_scenes(row)
            if named:
                parts.insert(0, f"recipe={recipe}")
            trained_on = row.sample.config.get("dataset", {})
            if trained_on.get("limit") not in (None, table.limit):
                parts.append(f"dataset.limit={trained_on['limit']}")
            if row.runs and row.sample.test_images < max(sizes):
                parts.append(f"{row.sample.test_images} images only")
            row.settings = ", ".join(parts)


def chosen_settings(row: Row) -> str:
    """What the user chose that is not the default, whatever the dataset."""
    result, options = row.sample, _flatten(row.first.options)
    keys = [*result.changed, *(f"scoring.{key}" for key in result.adjusted)]
    keys += ["backbone.name"] * ("backbone.name" in options)
    parts = [f"recipe={result.recipe}"] * (result.recipe not in (None, "none", _DEFAULT_RECIPE))
    parts += _named_scenes(row)
    return ", ".join(parts + [f"{_shorten(key)}={options[key]}" for key in keys if key in options])


def label_tables(tables: list[Table]) -> None:
    """A table names its limit. Datasets that share a name also give what else tells them apart."""
    namesakes = defaultdict(list)
    for table in tables:
        namesakes[table.dataset, table.limit].append(table)
    for rivals in namesakes.values():
        ambiguous = len({table.fingerprint for table in rivals} - {""}) > 1
        options = [_dataset_options(table) for table in rivals]
        keys = [key for key in _varying([each for each in options if each]) if key != "limit"]
        for table, own in zip(rivals, options, strict=True):
            parts = [f"limit={table.limit}"] if table.limit else []
            if ambiguous:
                parts += [f"{key}={own[key]}" for key in keys if own.get(key, "null") != "null"]
                parts.append(f"fingerprint {table.fingerprint or 'unknown'}")
            table.variant = ", ".join(parts)


def _row_differences(rows: list[Row]) -> list[list[str]]:
    configs = [_flatten(row.first.options) for row in rows]
    # An option that a run predates was at its default.
    defaults = _flatten({k: v for row in rows for k, v in row.sample.defaults.items()})
    known = {key for own in configs for key in own}
    varying = _varying([{k: defaults[k] for k in known & defaults.keys()} | c for c in configs])
    shown = [dict.fromkeys([*varying, *_always_named(row)]) for row in rows]
    leaves = Counter(key.rpartition(".")[2] for key in {key for keys in shown for key in keys})
    labels = [
        [
            f"{_shorten(key) if leaves[key.rpartition('.')[2]] == 1 else key}={own[key]}"
            for key in sorted(keys)
            if key in own and (key != "num_objects" or own[key] != "null")
        ]
        for own, keys in zip(configs, shown, strict=True)
    ]
    # What a run did is named only where its config does not already tell it apart.
    for outcome in OUTCOMES:
        seen = defaultdict(set)
        for row, own in zip(rows, configs, strict=True):
            if row.runs:
                seen[tuple(own.items())].add(getattr(row.sample, outcome))
        for row, own, label in zip(rows, configs, labels, strict=True):
            if row.runs and len(seen[tuple(own.items())]) > 1:
                label.append(f"{outcome}={getattr(row.sample, outcome)}")
    return labels


def _named_scenes(row: Row) -> list[str]:
    return [each for each in row.sample.changed if each.startswith("scenes=")]


def _always_named(row: Row) -> list[str]:
    """Its guide, its read-out's extras, and what the user changed to train or to score it."""
    result = row.sample
    extras = [key for key in _POST_PROCESSING if result.readout_options.get(key) is not None]
    extras += [key for key in _GUIDES if result.config.get("model", {}).get(key)]
    method = ["readout"] if "readout" in result.readout_options else []
    adjusted = [f"scoring.{key}" for key in result.adjusted]
    return [*(f"model.{key}" for key in method + extras), *result.changed, *adjusted]


def _dataset_options(table: Table) -> Settings:
    return next(filter(None, (_flatten(row.sample.dataset_options) for row in table.rows)), {})


def _varying(settings: list[Settings]) -> list[str]:
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if len({each.get(key) for each in settings}) > 1]


def _shorten(key: str) -> str:
    return key.removeprefix("model.").removeprefix("train.")


def _flatten(node: Any, path: str = "") -> Settings:
    if isinstance(node, float) and node.is_integer():
        node = int(node)
    if not isinstance(node, dict):
        return {path: node if isinstance(node, str) else json.dumps(node, default=str)}
    flat: Settings = {}
    for key in sorted(node, key=str):
        flat |= _flatten(node[key], f"{path}.{key}" if path else str(key))
    return flat
