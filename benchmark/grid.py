"""Runs whatever the leaderboard's grid lacks.

  python -m benchmark.grid model=my_model    a plug-in, on the grid's datasets and seeds
  python -m benchmark.grid                   every shipped model: many hours without a GPU

It takes the options of `benchmark.run -m`. model=, dataset= and seed= replace the grid's lists.
Each run is scored under `fair`, and under `paper` too where that differs.

  out=DIR      also write the results there, to be shared, and skip the runs that it holds
  weights=DIR  write there the weights of each model's first unflagged run on each dataset
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from benchmark.arguments import split_option, wants_help, with_config_dir_option
from benchmark.cli import exit_status
from benchmark.configuration import Config, RunConfig, compose_sweep
from benchmark.roster import (
    BESIDE_THE_GRID,
    GRID_DATASETS,
    GRID_MODELS,
    GRID_SEEDS,
    SEEDLESS_MODELS,
)
from benchmark.runs.folder import file_name
from benchmark.runs.publishing import publish, published_folder, run_folder
from benchmark.runs.results import RESULT_FILE, Outcome, Result, read_result
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import parse


def main(arguments: Sequence[str] | None = None) -> int:
    given = with_config_dir_option(sys.argv[1:] if arguments is None else arguments)
    if wants_help(given):
        return exit_status(lambda: print(__doc__))
    return exit_status(lambda: _main(given))


def grid_configs(overrides: Sequence[str]) -> list[Config]:
    """With neither a model nor a dataset among the overrides, the runs beside the grid too."""
    named = {split_option(each)[0] for each in overrides}
    lists = {"model": GRID_MODELS, "dataset": GRID_DATASETS, "seed": GRID_SEEDS}
    usual = [f"{key}={','.join(map(str, each))}" for key, each in lists.items() if key not in named]
    configs = compose_sweep([*usual, *overrides])
    first = configs[0]["seed"]
    if not named & {"model", "dataset"}:
        for sweep in BESIDE_THE_GRID:
            own = [each for each in sweep.split() if split_option(each)[0] not in named]
            configs += [c for c in compose_sweep([*own, *overrides]) if c["seed"] == first]
    return [c for c in configs if c["seed"] == first or c["model"]["name"] not in SEEDLESS_MODELS]


def _main(arguments: list[str]) -> int:
    folders, overrides = {}, []
    for argument in arguments:
        key, text = split_option(argument)
        if key not in ("out", "weights"):
            overrides.append(argument)
        elif not text:
            raise UserError(f"Option {key} has no value")
        else:
            folders[key] = Path(text).expanduser()
    configs = grid_configs(overrides)
    for config in configs:
        parse(RunConfig, config)  # A mistake in any run is reported before the first one trains.
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)

    from benchmark.sweep import run_sweep
    from benchmark.sweep.summary import print_summary

    if (out := folders.get("out")) is not None:
        configs = [config for config in configs if not _is_published(config, out)]
    outcomes = run_sweep(configs)
    again = [
        config | {"protocol": "paper"}
        for config, outcome in zip(configs, outcomes, strict=True)
        if outcome.result and _has_second_scoring(outcome.result)
    ]
    outcomes += run_sweep(again)
    for outcome in outcomes:
        if out is not None and outcome.folder is not None:
            publish(run_folder(outcome.folder), out)
        if "weights" in folders:
            _export(outcome, folders["weights"])
    if not outcomes:
        print(f"{out} holds every run already.")
        return 0
    print_summary([parse(RunConfig, each) for each in configs + again], outcomes)
    print("For the tables: python -m benchmark.leaderboard")
    return int(any(outcome.error for outcome in outcomes))


def _has_second_scoring(result: Result) -> bool:
    return result.protocol == "fair" and not result.protocols_agree


def _is_published(config: Config, out: Path) -> bool:
    from benchmark.experiment import Experiment

    path = published_folder(out, Experiment.of(parse(RunConfig, config)).planned) / RESULT_FILE
    return path.exists() and (
        not _has_second_scoring(read_result(path))
        or _is_published(config | {"protocol": "paper"}, out)
    )


def _export(outcome: Outcome, folder: Path) -> None:
    from ocl_orthorf.checkpoint import export_weights

    result = outcome.result
    if outcome.folder is not None and result is not None and result.steps and not result.flags:
        path = folder / f"{file_name(f'{result.model}-{result.dataset}')}.pt"
        if not path.exists():
            export_weights(run_folder(outcome.folder), path)
            print(f"Weights: {path}")


if __name__ == "__main__":
    sys.exit(main())
