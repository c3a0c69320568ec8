"""`python -m benchmark.score truth=A.npz prediction=B.npz`: scores masks that other code made."""

import hashlib
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.cli import run_command
from benchmark.metric_names import PROTOCOLS
from benchmark.runs.per_image import write_scores
from benchmark.runs.report import print_result
from benchmark.runs.results import RESULT_FILE, Result, write_result
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import Section

if TYPE_CHECKING:
    from benchmark.evaluation.saved_masks import SavedMasks, Scores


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

    truth=DIR prediction=DIR  or two folders of masks, paired by name, such as predict's output
    truth=A.npz               the true masks, with the same keys: 0 is background, -1 is ignored
    dataset=D, split=S        take the truth from this split. With truth= too, they must agree
    dataset.ignore_label=255  an id in the truth whose pixels are not scored
    dataset.pieces=false      a black-and-white truth is one object, not one for each piece
    name=M, seed=S            add the scores to the leaderboard in results_dir, as the model M.
                              With dataset=, the row stands in that dataset's table
    protocol=paper            declares that true overlap pixels were left out of the clustering
    """
    check_choice("protocol", protocol, PROTOCOLS)
    options = dataset or {}
    if truth is None and "name" not in options:
        raise UserError("Give truth=… or dataset=…. See --help")

    from benchmark.datasets.base import SPLITS

    check_choice("split", split, SPLITS)
    with ExitStack() as files:
        if "name" in options:
            scores, fingerprint = _against_dataset(files, prediction, truth, options, split)
            dataset_name = options["name"]
        else:
            assert truth is not None
            scores = _against_truth(files, prediction, truth, options)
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
        test_images=scores.images,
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
        write_scores(path.parent, scores.per_image)
        write_result(path, result)
        print(f"Added to the leaderboard: {path}")


def _open(files: ExitStack, path: Path, ignore_label: int | None) -> "SavedMasks":
    from benchmark.datasets.readers.npz import open_npz
    from benchmark.evaluation.saved_masks import SavedMasks

    if path.is_dir():
        raise UserError(
            f"{path} is a folder, so truth= and prediction= must both be, without dataset="
        )
    return SavedMasks(files.enter_context(open_npz(path, "labels", "amodal")), path, ignore_label)


def _against_dataset(
    files: ExitStack, prediction: Path, truth: Path | None, options: Section, split: str
) -> tuple["Scores", str]:
    """With the dataset's fingerprint."""
    from benchmark.datasets.building import build_dataset
    from benchmark.evaluation import saved_masks

    predicted, data = _open(files, prediction, -1), build_dataset(options)
    scenes, source = data.split(split), f"the {split} split of {options['name']}"
    if scenes.labels is None:
        raise UserError(f"There are no labels in {source}")
    known = saved_masks.SavedMasks(scenes.arrays(), source)
    if truth is not None:
        saved_masks.check_same_labels(_open(files, truth, _ignore_label(options)), known)
    scores = saved_masks.score_saved(saved_masks.paired_chunks(known, predicted), scenes)
    return scores, data.fingerprint


def _against_truth(files: ExitStack, prediction: Path, truth: Path, options: Section) -> "Scores":
    from benchmark.evaluation.mask_folders import paired_masks
    from benchmark.evaluation.saved_masks import paired_chunks, score_saved

    for key in options:
        known = ["dataset.ignore_label", "dataset.pieces"]
        check_choice("option for a truth file", f"dataset.{key}", known)
    ignored, pieces = _ignore_label(options), options.get("pieces")
    if not isinstance(pieces, bool | None):
        raise UserError(f"dataset.pieces must be true or false, not {pieces!r}")
    if truth.is_dir() and prediction.is_dir():
        return score_saved(paired_masks(truth, prediction, ignored, pieces))
    predicted = _open(files, prediction, -1)
    return score_saved(paired_chunks(_open(files, truth, ignored), predicted, pieces))


def _ignore_label(options: Section) -> int | None:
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
