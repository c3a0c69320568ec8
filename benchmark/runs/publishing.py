"""A run's results in a folder that can be shared: no checkpoint, and no path of this machine."""

import shutil
from pathlib import Path

from benchmark.configuration.overrides import DATA_PATHS
from benchmark.runs.folder import file_name
from benchmark.runs.identity import digest, scoring_digest, training_options
from benchmark.runs.per_image import SCORES_FILE
from benchmark.runs.results import EXAMPLES_FILE, RESULT_FILE, Result, read_result, write_result
from ocl_orthorf.files import atomic_write
from ocl_orthorf.options import Section


def run_folder(scoring: Path) -> Path:
    return scoring.parents[1] if scoring.parent.name == "evaluations" else scoring


def published_folder(out: Path, result: Result) -> Path:
    """The same for a planned result and the measured one, and another for any other scoring."""
    counts = [result.config.get(key, {}).get("num_objects") for key in ("model", "dataset")]
    training = [training_options(result.config, result.defaults), result.training_fingerprint]
    name = f"{result.model}-{result.dataset}-{result.protocol}-seed{result.seed}"
    return out / f"{file_name(name)}-{digest([training, counts, scoring_digest(result)])[:6]}"


def publish(run: Path, out: Path) -> None:
    """Each of the run's scorings. Only seed 0 brings its examples, since figures show no other."""
    for path in [*run.glob(RESULT_FILE), *sorted(run.glob(f"evaluations/*/{RESULT_FILE}"))]:
        result = read_result(path)
        folder = published_folder(out, result)
        for name in [SCORES_FILE, *[EXAMPLES_FILE] * (not result.seed)]:
            if path.with_name(name).is_file():
                with atomic_write(folder / name) as scratch:
                    shutil.copyfile(path.with_name(name), scratch)
        result.dataset_options = _without_paths(result.dataset_options)
        if "dataset" in result.config:
            result.config["dataset"] = _without_paths(result.config["dataset"])
        write_result(folder / RESULT_FILE, result)


def _without_paths(dataset: Section) -> Section:
    return {
        key: Path(value).name if key in DATA_PATHS and isinstance(value, str) else value
        for key, value in dataset.items()
    }
