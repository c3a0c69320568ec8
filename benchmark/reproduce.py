"""`python -m benchmark.reproduce table=T`: one table of the OrthoRF paper, from nothing."""

import contextlib
import io
import sys
from pathlib import Path
from typing import NamedTuple

from benchmark import evaluate
from benchmark.cli import run_command
from benchmark.configuration import Config, compose_section, compose_sweep
from benchmark.leaderboard import __main__ as leaderboard
from benchmark.runs.publishing import publish, run_folder
from ocl_orthorf.errors import UserError, check_at_least, check_choice


class Table(NamedTuple):
    """Every model runs on every dataset, once for each combination in `sweep`.

    other_readouts: by model, the options with which its runs are scored once more.
    """

    models: str
    datasets: str
    sweep: str = ""
    other_readouts: dict[str, str] | None = None
    cross_test: bool = False
    analysis: bool = False


TABLES = {
    "four_shapes": Table(
        "orthorf,rf,cae,ae", "four_shapes", other_readouts={"orthorf": "model.readout=kmeans"}
    ),
    "components": Table("orthorf,rf", "four_shapes", "model.components=4,8,20"),
    "ablation": Table(
        "orthorf",
        "four_shapes",
        "model.readout=kmeans model.competition=false,true model.gram_weight=0.0,0.1",
    ),
    "mnist_shape": Table("orthorf,rf,cae,slot_attention,dbm", "mnist_shape,mnist_shape_full"),
    "shapes": Table(
        "orthorf,rf,akorn,itrsa",
        "shapes",
        other_readouts=dict.fromkeys(["orthorf", "rf"], "model.split_pieces=false model.views=1"),
    ),
    "sem": Table("orthorf,rf,kmeans,histogram", "sem,sem_noisy", cross_test=True),
    "angles": Table("orthorf,rf", "four_shapes", analysis=True),
}


def main(
    table: str,
    seeds: int = 4,
    models: list[str] | None = None,
    recipe: str = "emergent",
    mnist: Path | None = None,
    results_dir: Path = Path("results"),
    device: str = "auto",
    out: Path | None = None,
) -> None:
    """Trains what a table of the paper needs, and prints our scores beside the published ones.

    table=T     four_shapes, components, ablation, mnist_shape, shapes, sem or angles
    seeds=N     seeds 0 to N − 1. Finished runs are not trained again
    models=A,B  only these of the table's models
    recipe=R    emergent, which like the paper has no guides; or fast, paper
    mnist=DIR   a folder with MNIST, which is downloaded otherwise
    out=DIR     also write the results there, to be shared
    """
    check_choice("table", table, TABLES)
    check_at_least(1, seeds=seeds)
    plan = TABLES[table]
    for model in models or ():
        check_choice(f"model of the table {table}:", model, plan.models.split(","))
    models, datasets = models or plan.models.split(","), plan.datasets.split(",")
    shared = [f"seed=range(0,{seeds})", *plan.sweep.split()]
    configs = []
    for dataset in datasets:
        path = [f"dataset.path={mnist}"] if mnist and dataset == "mnist_shape_full" else []
        options = [*shared, f"dataset={dataset}", f"recipe={recipe}", *path]
        configs += compose_sweep([f"model={','.join(models)}", *options])
        for model, readout in (plan.other_readouts or {}).items():
            if model in models:
                configs += compose_sweep([f"model={model}", *options, *readout.split()])
    for config in configs:
        config.update(results_dir=str(results_dir), device=device, protocol="paper")

    from benchmark.sweep import run_sweep

    outcomes = run_sweep(configs)
    for config, outcome in zip(configs, outcomes, strict=True):
        if outcome.folder is not None:
            _score_further(plan, config, run := run_folder(outcome.folder), device)
            if out is not None:
                publish(run, out)
    if not plan.analysis:
        leaderboard.main(
            results_dir=results_dir,
            dataset=datasets,
            model=models,
            protocol=["paper"],
            source=["yours", "paper"],
            sort="name",
            part="tables",
        )
    if failed := sum(outcome.error is not None for outcome in outcomes):
        raise UserError(f"{failed} of {len(outcomes)} runs failed, and are missing from the table")


def _score_further(plan: Table, config: Config, run: Path, device: str) -> None:
    if plan.analysis:
        evaluate.main(run, protocol="paper", analysis=True, device=device, again=False)
        return
    with contextlib.redirect_stdout(io.StringIO()):
        for name in plan.datasets.split(",") if plan.cross_test else ():
            if name != config["dataset"]["name"]:
                other = compose_section("dataset", [f"dataset={name}"])
                evaluate.main(run, dataset=other, protocol="paper", device=device, again=False)


if __name__ == "__main__":
    sys.exit(run_command(main))
