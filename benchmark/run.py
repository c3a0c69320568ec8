"""Trains a model on a dataset, scores it and draws its masks.

  python -m benchmark.run model=orthorf dataset=mnist_shape [key=value ...]
  python -m benchmark.run -m model=orthorf,rf seed=0,1,2,3
  python -m benchmark.run resume=DIR

The same command again resumes an interrupted run, or skips a finished one. With another
read-out, it only scores. resume= finishes the run in a folder with its stored config.

  -m, --multirun     run every combination of comma-separated values
  --config-dir DIR   look for YAML files in DIR too
  --cfg              print the config with all its options, and stop
"""

import json
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from benchmark.arguments import wants_help, with_config_dir_option
from benchmark.cli import exit_status
from benchmark.configuration import Config, RunConfig, compose_config, compose_sweep
from benchmark.configuration.compose import choice_names, loader_for
from benchmark.configuration.overrides import CHOICE_GROUPS
from benchmark.configuration.settings import described_options
from benchmark.runs.report import print_result
from benchmark.runs.results import Result
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import parse

if TYPE_CHECKING:
    from benchmark.experiment import Experiment

_SWEEP_FLAGS = ("-m", "--multirun")


def run(config: Config) -> Result:
    """Trains, resumes or skips the run of a composed config, and prints its scores."""
    from benchmark.experiment import Experiment

    return _run(Experiment.of(parse(RunConfig, config)))


def _run(experiment: "Experiment") -> Result:
    from benchmark.pipeline import train_and_score

    outcome = train_and_score(experiment)
    assert outcome.result is not None
    if outcome.skipped:
        print(f"Skipped, because it is already finished: {outcome.folder}")
    print_result(outcome.result, outcome.folder)
    return outcome.result


def main(arguments: Sequence[str] | None = None) -> int:
    given = with_config_dir_option(sys.argv[1:] if arguments is None else arguments)
    return exit_status(lambda: _main(given))


def _main(arguments: list[str]) -> int:
    if wants_help(arguments):
        print(_help_text(arguments))
        return 0
    sweeping = any(flag in arguments for flag in _SWEEP_FLAGS)
    # Hydra's users write `--cfg job`.
    overrides = [each for each in arguments if each not in (*_SWEEP_FLAGS, "--cfg", "job")]
    launcher = [each for each in overrides if each.lstrip("+~").startswith(("hydra.", "hydra/"))]
    overrides = [each for each in overrides if each not in launcher]
    if any(each.startswith("resume=") for each in overrides):
        return _resume(arguments)
    configs = compose_sweep(overrides) if sweeping else [compose_config(overrides)]
    # A mistake in any run is reported before torch is loaded, and before the first run trains.
    checked = [parse(RunConfig, config) for config in configs]
    if launcher and not sweeping:
        raise UserError(f"{launcher[0]}: Hydra's own options only choose a launcher, with -m")
    if "--cfg" in arguments:
        from benchmark.specs import spelt_out

        shown = [config | spelt_out(each) for config, each in zip(configs, checked, strict=True)]
        shown = [{key: each[key] for key in each if key != "changed"} for each in shown]
        print(yaml.safe_dump_all(shown, sort_keys=False, allow_unicode=True), end="")
        return 0

    from benchmark.sweep import run_sweep
    from benchmark.sweep.summary import print_summary
    from benchmark.training.ranks import joined_ranks

    with joined_ranks(checked[0].device):
        if not sweeping:
            run(configs[0])
            return 0
        if launcher:
            from benchmark.sweep.cluster import launch_sweep

            outcomes = launch_sweep(checked, launcher, loader_for(overrides))
        else:
            outcomes = run_sweep(configs)
        print_summary(checked, outcomes)
    return int(any(outcome.error for outcome in outcomes))


def _resume(arguments: list[str]) -> int:
    from benchmark.experiment import Experiment
    from benchmark.training.ranks import joined_ranks

    folder, *others = [each[len("resume=") :] for each in arguments if each.startswith("resume=")]
    if others or not folder or any(each.startswith("-") for each in arguments):
        raise UserError("resume= takes one run folder, and no flags")
    overrides = [
        each.replace("model_class=", "model._target_=", 1)
        for each in arguments
        if not each.startswith("resume=")
    ]
    experiment = Experiment.stored(Path(folder).expanduser(), overrides)
    with joined_ranks(experiment.config.device):
        _run(experiment)
    return 0


def _help_text(arguments: Sequence[str]) -> str:
    choices = [
        textwrap.fill(
            " ".join(choice_names(group, loader_for(arguments))),
            width=88,
            initial_indent=f"{group}=".ljust(11),
            subsequent_indent=" " * 11,
        )
        for group in CHOICE_GROUPS
    ]
    heading = "Options and their defaults. Recipes change them; models and datasets add more:"
    options = [
        f"  {name}={json.dumps(default).strip(chr(34))}".ljust(32) + description
        for name, default, description in described_options()
    ]
    return "\n".join([__doc__ or "", *choices, "", heading, *map(str.rstrip, options)])


if __name__ == "__main__":
    sys.exit(main())
