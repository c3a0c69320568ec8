"""A sweep through one of Hydra's launchers, such as submitit's for Slurm: one job to a run."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from hydra._internal.callbacks import Callbacks
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from benchmark.arguments import split_option
from benchmark.cli import print_error
from benchmark.configuration import Config, RunConfig
from benchmark.configuration.overrides import check_option, one_line_errors
from benchmark.runs.identity import digest, training_options
from benchmark.runs.results import RESULT_FILE, Outcome, read_result
from benchmark.specs import configured_class, neutral_values, without_readout
from benchmark.sweep.waves import run_together
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.files import atomic_write

# Hydra's default gives up at the first time limit, but these jobs resume.
_REQUEUES_ON_TIMEOUT = 20


def launch_sweep(
    configs: Sequence[RunConfig], launcher_overrides: Sequence[str], loader: ConfigLoader
) -> list[Outcome]:
    """Submits the runs, waits for them, and gives their outcomes in the order of `configs`."""
    # Scorings of one run go to one job, since a run has only one writer.
    by_run: dict[object, dict[int, Config]] = defaultdict(dict)
    for index, config in enumerate(configs):
        by_run[_run_of(config) or index][index] = config.as_options()
    jobs = list(by_run.values())
    root = configs[0].results_dir.expanduser()
    logs = root / "sweeps" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid4().hex[:4]}"
    with one_line_errors():
        launcher = Plugins.instance().instantiate_launcher(
            HydraContext(loader, Callbacks()),
            partial(_run_job, jobs, logs),
            _launcher_config(launcher_overrides, loader, logs),
        )
    print(f"Submitting {len(jobs)} jobs. Their logs are in {logs}", flush=True)
    try:
        launcher.launch([[f"+job={number}"] for number in range(len(jobs))], initial_job_idx=0)
    except Exception as error:
        # The launcher gives up waiting at the first job that is killed; the others go on.
        print_error(f"The launcher stopped: {error}")
    return [_read_outcome(logs, index) for index in range(len(configs))]


def _run_of(config: RunConfig) -> object:
    """Told without the data, which only the nodes may be able to read. None if it is faulty."""
    with suppress(UserError):
        model_class = configured_class(config)
        sections = config.as_options()
        neutral = neutral_values(sections, model_class)
        options = training_options(without_readout(sections, model_class), neutral)
        return config.results_dir, digest([options, config.seed, config.dataset])
    return None


def _launcher_config(overrides: Sequence[str], loader: ConfigLoader, logs: Path) -> DictConfig:
    options = dict(map(split_option, overrides))
    name = options.pop("hydra/launcher", None)
    if name is None:
        raise UserError("Choose a launcher, as in hydra/launcher=submitit_slurm")
    installed = loader.get_group_options("hydra/launcher")
    if name.startswith("submitit") and "submitit_slurm" not in installed:
        raise UserError(f"{name} needs a package: pip install hydra-submitit-launcher")
    check_choice("launcher", name, installed)
    ours = [
        f"hydra/launcher={name}",
        "hydra.sweep.dir=" + QuotedString(str(logs.absolute()), Quote.single).with_quotes(),
        "hydra.sweep.subdir=.",
        "hydra.output_subdir=null",
        "hydra/job_logging=none",
    ]
    defaults = loader.load_configuration(None, ours, RunMode.MULTIRUN)
    if defaults.hydra.launcher.get("max_num_timeout") == 0:
        ours.append(f"hydra.launcher.max_num_timeout={_REQUEUES_ON_TIMEOUT}")
    for key in options:
        if not key.startswith("+"):
            check_option(DictConfig({"hydra": {"launcher": defaults.hydra.launcher}}), key)
    return loader.load_configuration(None, [*ours, *overrides], RunMode.MULTIRUN)


def _run_job(jobs: list[dict[int, Config]], logs: Path, task: DictConfig) -> None:
    configs = jobs[task.job]
    for index, outcome in zip(configs, run_together(list(configs.values())), strict=True):
        error = outcome.error and (str(outcome.error) or repr(outcome.error))
        stored = {"folder": str(outcome.folder), "skipped": outcome.skipped, "error": error}
        with atomic_write(logs / f"outcome-{index}.json") as scratch:
            scratch.write_text(json.dumps(stored))


def _read_outcome(logs: Path, index: int) -> Outcome:
    path = logs / f"outcome-{index}.json"
    if not path.exists():
        return Outcome(error=UserError(f"Its job has not ended, or was killed. See {logs}"))
    stored = json.loads(path.read_text())
    if stored["error"]:
        return Outcome(error=UserError(stored["error"]))
    folder = Path(stored["folder"])
    return Outcome(read_result(folder / RESULT_FILE), folder, stored["skipped"])
