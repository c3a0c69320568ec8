"""`python -m benchmark.speed`."""

import sys
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO
from pathlib import Path

from benchmark.cli import run_command
from benchmark.runs.report import print_table
from ocl_orthorf.errors import UserError, check_at_least, check_choice

PARTS = ("gpu_tests", "agreement", "peers", "headline", "models", "sizes", "commands")
# Each peer's repository, and a file that only it has.
_PEERS = {
    "rf": ("RotatingFeatures", "codebase/model/RotatingAutoEncoder.py"),
    "cae": ("ComplexAutoEncoder", "codebase/model/ComplexAutoEncoder.py"),
    "slot_attention": ("object-centric-library", "models/slot_attention/model.py"),
}


def main(
    reference: list[Path] | None = None,
    parts: list[str] | None = None,
    models: list[str] | None = None,
    seconds: float = 1.0,
    processes: int = 5,
    device: str = "auto",
    out: Path | None = None,
) -> None:
    """Times the models and commands on this machine. Leave the machine alone while it runs.

    reference=A,B  checkouts to time beside ours, whose code is run: loeweX/RotatingFeatures,
                   loeweX/ComplexAutoEncoder and addtt/object-centric-library
    parts=A,B      some of peers, headline, models, sizes and commands, or the checks gpu_tests
                   and agreement
    models=A,B     for the parts agreement, peers and models; all by default
    seconds=S      how long each case is repeated, after its warm-up
    processes=N    a peer's time is the median of this many
    out=FILE       also write each table to this new file
    """
    for part in parts or ():
        check_choice("part", part, PARTS)
    check_at_least(1, processes=processes)
    checkouts = {_peer_in(each): each for each in map(Path.expanduser, reference or ())}
    if "peers" in (parts or ()) and not checkouts:
        raise UserError("parts=peers needs the code of some: reference=CHECKOUT")
    if out is not None and out.exists():
        raise UserError(f"{out} exists. Choose another out=")

    from benchmark.speed.timing import Bench
    from ocl_orthorf import list_models
    from ocl_orthorf.devices import describe_environment, find_device

    for model in models or ():
        check_choice("model", model, list_models())
    bench = Bench(find_device(device), seconds, checkouts, models or list_models(), processes)
    environment = describe_environment(bench.device)
    _report(", ".join(f"{key}: {value}" for key, value in environment.items()), out)
    for part in parts or PARTS[2 if checkouts else 3 :]:
        header, *rows = import_module(f"benchmark.speed.{part}").table(bench)
        with redirect_stdout(StringIO()) as text:
            print_table(header, rows)
        _report("\n" + text.getvalue().rstrip(), out)


def _peer_in(checkout: Path) -> str:
    for name, (_, file) in _PEERS.items():
        if (checkout / file).is_file():
            return name
    known = ", ".join(repository for repository, _ in _PEERS.values())
    raise UserError(f"{checkout} is not a checkout of {known}")


def _report(text: str, out: Path | None) -> None:
    print(text, flush=True)
    if out is not None:
        with out.open("a", encoding="utf-8") as file:
            print(text, file=file)


if __name__ == "__main__":
    sys.exit(run_command(main))
