"""`python -m benchmark.score truth=A.npz prediction=B.npz`: scores masks that other code made."""

import hashlib
import re
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmark.cli import run_command
from benchmark.metric_names import PROTOCOLS
from benchmark.runs.report import print_result
from benchmark.runs.results import RESULT_FILE, Result, write_result
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import Section


def main(
    prediction: Path,
    truth: Path | None = None,
    dataset: Section | None = None,
    split: str = "test",
    name: str | None = None,
    seed: int | None = None,
    protocol: str = "fair",
    results_dir: Path = Path("results"),
    overwrite: bool = False,
) -> None:
    """Scores an npz file of `labels` [N, H, W] and, optionally, `amodal` masks [N, M, H, W].

    truth=A.npz               the true masks, with the same keys: 0 is background, -1 is ignored
    dataset=D, split=S        take the truth from this split. With truth= too, they must agree
    dataset.ignore_label=255  an id in the truth whose pixels are not scored
    name=M, seed=S            add the scores to the leaderboard in results_dir, as the model M.
                              With dataset=, the row stands in that dataset's table
    protocol=paper            declares that true overlap pixels were left out of the clustering
    """
    check_choice("protocol", protocol, PROTOCOLS)
    options = dataset or {}
    if truth is None and "name" not in options:
        raise UserError("Give truth=… or dataset=…. See --help")

    from benchmark.datasets.base import SPLITS
    from benchmark.datasets.building import build_dataset
    from benchmark.datasets.readers.npz import open_npz
    from benchmark.evaluation.saved_masks import SavedMasks, check_same_labels, score_saved

    check_choice("split", split, SPLITS)
    with ExitStack() as files:

        def read(path: Path, ignore_label: int | None) -> SavedMasks:
            arrays = files.enter_context(open_npz(path, "labels", "amodal"))
            return SavedMasks(arrays, path, ignore_label)

        predicted = read(prediction, -1)
        given = None if truth is None else read(truth, _ignore_label(options))
        if "name" in options:
            data = build_dataset(options)
            source = f"the {split} split of {options['name']}"
            if data.split(split).labels is None:
                raise UserError(f"There are no labels in {source}")
            known = SavedMasks(data.split(split).arrays(), source)
            if given is not None:
                check_same_labels(given, known)
            scores = score_saved(known, predicted, data.split(split))
            dataset_name, fingerprint = options["name"], data.fingerprint
        else:
            assert given is not None and truth is not None
            scores = score_saved(given, predicted)
            dataset_name, fingerprint = truth.stem, scores.truth_fingerprint

    result = Result(
        model=name or prediction.name,
        dataset=dataset_name,
        dataset_fingerprint=fingerprint,
        dataset_options=options if "name" in options else {},
        split=split,
        seed=seed,
        protocol=protocol,
        readout="external",
        test_images=predicted.count,
        metrics=scores.metrics,
        undefined=scores.undefined,
        objects_found=scores.diagnosis.objects_found,
        diagnosis=scores.diagnosis.measures,
        flags=scores.diagnosis.flags,
    )
    print_result(result, None)
    if name is not None:
        path = results_dir / _folder_name(result) / RESULT_FILE
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Give another name= or seed=, or add overwrite=true")
        write_result(path, result)
        print(f"Added to the leaderboard: {path}")


def _ignore_label(options: Section) -> int | None:
    if "name" not in options:
        for key in options:
            check_choice("option for a truth file", f"dataset.{key}", ["dataset.ignore_label"])
    label = options.get("ignore_label")
    if label is not None and type(label) is not int:
        raise UserError(f"dataset.ignore_label must be an integer, not {label!r}")
    return label


def _folder_name(result: Result) -> str:
    identity = [result.model, result.dataset, result.split, result.protocol]
    identity += [] if result.seed is None else [f"seed{result.seed}"]
    digest = hashlib.sha256(repr([*identity, result.dataset_fingerprint]).encode()).hexdigest()
    return re.sub(r"[^\w-]", "_", "-".join(identity), flags=re.ASCII)[:150] + f"-{digest[:10]}"


if __name__ == "__main__":
    sys.exit(run_command(main))
