"""`python -m benchmark.evaluate run=DIR`: scores a saved run."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.cli import run_command
from benchmark.metric_names import PROTOCOLS
from benchmark.runs.report import format_metric, print_result, print_studies, print_table
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import Section

if TYPE_CHECKING:
    from benchmark.datasets import Dataset
    from benchmark.evaluation.analysis import Analysis


def main(
    run: Path,
    dataset: Section | None = None,
    model: Section | None = None,
    split: str = "test",
    protocol: str = "fair",
    analysis: bool = False,
    out: Path | None = None,
    device: str = "auto",
    model_class: str | None = None,
    probe: bool = False,
    shifts: bool = False,
    again: bool = True,
) -> None:
    """Scores a run folder or shipped weights, and writes the result under <run>/evaluations/.

    dataset=D, dataset.option=…  score other data than the run was trained on
    model.option=…               change how masks are read, such as model.readout=kmeans
    split, protocol              train, val or test; fair or paper
    analysis=true                add phase-space angles and scores by how much is hidden
    probe=true                   add what a linear probe tells from each object's vector
    shifts=true                  add scores under noise, blur, low contrast and other object counts
    again=false                  show the run's stored result of this scoring, if it has one
    out=DIR                      write to this new folder. Without it, shipped weights only print
    model_class=package.Class    the class of a model that is not registered
    """
    check_choice("protocol", protocol, PROTOCOLS)
    if model and "name" in model:
        raise UserError("A run's model is fixed. Only its read-out can change: model.option=…")
    if out is not None and out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty. Choose a new folder for out=")

    from benchmark.datasets.base import SPLITS
    from benchmark.datasets.building import build_dataset
    from benchmark.pipeline import Run, score
    from benchmark.runs.folder import RunFolder
    from benchmark.runs.results import RESULT_FILE, read_result
    from benchmark.specs import ScoringSpec, whole_dataset_section
    from ocl_orthorf.building import model_factory, scoring_changes
    from ocl_orthorf.checkpoint import read_checkpoint
    from ocl_orthorf.registry import import_class

    check_choice("split", split, SPLITS)
    checkpoint = read_checkpoint(run)
    saved = Run(checkpoint, model_factory(checkpoint.config["model"], import_class(model_class)))
    changes = scoring_changes(checkpoint, saved.model_class, model or {})

    options, trained_on = dataset or {}, checkpoint.config.get("dataset", {})
    if "name" not in options and trained_on.get("name") in (None, "arrays"):
        raise UserError(f"{run} was not trained on a named dataset. Give dataset=…")
    section = options if "name" in options else trained_on | options
    section = whole_dataset_section(section, saved=not options.keys() & {"name", "_target_"})
    data = build_dataset(section)
    _check_shape(checkpoint.image_shape, data, section)
    if not options and data.fingerprint != checkpoint.dataset_fingerprint:
        print(f"Warning: the data of {section['name']} changed after this run.", file=sys.stderr)

    choices = {"split": split, "protocol": protocol, "model": changes}
    spec = ScoringSpec.model_validate({"dataset": section, "data": data, **choices})
    if out is None and run.is_dir():
        out = RunFolder(run).further_scoring(saved.planned(spec))
    if not (again or probe or shifts) and out is not None and (out / RESULT_FILE).exists():
        result = read_result(out / RESULT_FILE)
    else:
        result = score(saved, spec, device, out, ["probe"] * probe + ["shifts"] * shifts)
    print_result(result, out)
    print_studies(result, out)
    if analysis:
        from benchmark.evaluation.analysis import analyse

        _report_analysis(analyse(saved.model_for(spec, device), data.split(split), protocol), out)


def _check_shape(trained: tuple[int, int, int], data: "Dataset", section: Section) -> None:
    if (given := tuple(data.image_shape)) == trained:
        return
    resizable = "size" in section and given[0] == trained[0]
    raise UserError(
        f"The run takes images [C, H, W] of {list(trained)}, "
        f"and {section['name']} has {list(given)}"
        + (f". Add dataset.size=[{trained[1]},{trained[2]}]" if resizable else "")
    )


def _report_analysis(analysis: "Analysis", out: Path | None) -> None:
    from benchmark.evaluation.analysis import ANGLES

    print()
    if angles := analysis.angle_summary():
        rows = [[ANGLES[name], f"{a['mean']:.2f}", f"{a['std']:.2f}"] for name, a in angles.items()]
        print_table(["Angle in degrees", "Mean", "Spread over images"], rows)
    else:
        print("No angles: they need a model with latent vectors, or pixel vectors and labels.")
    print()
    if analysis.occlusion:
        rows = [
            [each.hidden, str(each.objects)]
            + [
                format_metric("", v)
                for v in (each.visible_iou, each.amodal_iou, each.hidden_recall)
            ]
            for each in analysis.occlusion
        ]
        print_table(["Hidden", "Objects", "Visible IoU", "Amodal IoU", "Hidden part found"], rows)
    else:
        print("No scores by occlusion: they need a model with masks, and true amodal masks.")
    if out is None:
        return
    analysis.save(out / "analysis.json")
    print(f"\nAnalysis: {out / 'analysis.json'}")
    if angles:
        from benchmark.figures.phase_space import save_phase_space_figure

        save_phase_space_figure(analysis, out / "phase_space.png")
        print(f"Phase space: {out / 'phase_space.png'}")


if __name__ == "__main__":
    sys.exit(run_command(main))
