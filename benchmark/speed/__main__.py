"""`python -m benchmark.speed`."""

import sys
from importlib import import_module
from pathlib import Path

from benchmark.cli import run_command
from benchmark.runs.report import print_table
from ocl_orthorf.errors import UserError, check_choice

PARTS = ("headline", "models", "sizes", "commands")


def main(
    reference: Path | None = None,
    parts: list[str] | None = None,
    models: list[str] | None = None,
    seconds: float = 1.0,
    device: str = "auto",
) -> None:
    """Times the models and commands on this machine. Leave the machine alone while it runs.

    reference=DIR  a checkout of loeweX/RotatingFeatures to time beside ours. Its code is run
    parts=A,B      some of headline, models, sizes and commands
    models=A,B     which models the part `models` times; all by default
    seconds=S      how long each case is repeated, after its warm-up
    """
    for part in parts or ():
        check_choice("part", part, PARTS)
    if reference is not None and not (reference / "codebase/model").is_dir():
        raise UserError(f"{reference} is not a checkout of RotatingFeatures: no codebase/model")

    from benchmark.speed.timing import Bench
    from ocl_orthorf import list_models
    from ocl_orthorf.devices import describe_environment, find_device

    for model in models or ():
        check_choice("model", model, list_models())
    bench = Bench(find_device(device), seconds, reference, models or list_models())
    print(", ".join(f"{key}: {value}" for key, value in describe_environment(bench.device).items()))
    for part in parts or PARTS:
        header, *rows = import_module(f"benchmark.speed.{part}").table(bench)
        print()
        print_table(header, rows)


if __name__ == "__main__":
    sys.exit(run_command(main))
