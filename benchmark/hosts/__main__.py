"""Writes a dataset, and a model with its recipe, for another benchmark to train and score.

    python -m benchmark.hosts host=oclf out=DIR model=orthorf dataset=mnist_shape

Options, as key=value:
  host=…            oclf, or library for object-centric-library
  out=…             the folder for data and configs; one folder can hold many experiments
  overwrite=false   replace a config in it that differs
The model, dataset, recipe, seed and train options are those of benchmark.run, but the
recipe is emergent unless you choose another.
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmark.arguments import wants_help, with_config_dir_option
from benchmark.cli import run_command
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.files import atomic_write

_OWN_OPTIONS = ("host=", "out=", "overwrite=")


def export(overrides: Sequence[str], /, host: str, out: Path, overwrite: bool = False) -> None:
    check_choice("host", host, ["oclf", "library"])
    from benchmark.configuration import RunConfig, compose_config
    from benchmark.datasets.building import build_dataset
    from benchmark.hosts.export import Export
    from benchmark.hosts.library import plan_library
    from benchmark.hosts.oclf import plan_oclf
    from benchmark.specs import spelt_out
    from benchmark.survey import settled
    from ocl_orthorf.building import build_model
    from ocl_orthorf.options import parse

    # A host has neither Muon nor a look at all the images before it trains.
    unchosen = not any(each.startswith("recipe=") for each in overrides)
    checked = parse(
        RunConfig, compose_config(["recipe=emergent", *overrides] if unchosen else overrides)
    )
    dataset = build_dataset(checked.dataset)
    checked = settled(checked, dataset)
    config = checked.as_options() | spelt_out(checked)
    name = config["model"]["name"]
    if config["backbone"] is not None or "_target_" in config["model"]:
        raise UserError("A host takes registered models only, and no backbone")
    if checked.train.optimiser != "adamw":
        raise UserError(
            f"This recipe trains with {checked.train.optimiser}, and a host with AdamW only. "
            "To export it all the same, add train.optimiser=adamw"
        )
    if not list(build_model(config, dataset.image_shape, dataset.num_objects).parameters()):
        raise UserError(f"{name} has no parameters, so a host has nothing to train")
    planner = plan_oclf if host == "oclf" else plan_library
    plan = planner(Export(config, dataset, out.resolve()))
    for path, text in plan.configs.items():
        if not overwrite and path.exists() and path.read_bytes() != text.encode():
            raise UserError(f"{path} exists and differs. To replace it, add overwrite=true")
    plan.write_data()
    for path, text in plan.configs.items():
        with atomic_write(path) as scratch:
            scratch.write_bytes(text.encode())
    print("In the host's checkout, train, then score the RUN folder that it makes:")
    print(*(f"  {command}" for command in plan.commands), sep="\n")


def main(arguments: Sequence[str]) -> int:
    if wants_help(arguments):
        print(__doc__)
        return 0
    given = with_config_dir_option(arguments)
    own = [each for each in given if each.startswith(_OWN_OPTIONS)]
    return run_command(partial(export, [each for each in given if each not in own]), own)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
