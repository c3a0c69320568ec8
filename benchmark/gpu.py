"""`python -m benchmark.gpu`: whether the fast path is right on this GPU, and how fast it is."""

import sys
from pathlib import Path

from benchmark.cli import run_command
from benchmark.speed import __main__ as speed

_CORE_MODELS = ["orthorf", "rf", "cae", "slot_attention"]


def main(
    out: Path = Path("gpu-report.txt"), reference: list[Path] | None = None, device: str = "cuda"
) -> None:
    """Runs the GPU tests, compares the fast path with eager float32, and times the core models.

    out=FILE       the report, which is written as it goes
    reference=A,B  checkouts of the published code to time beside ours. See benchmark.speed
    """
    parts = ["gpu_tests", "agreement", *["peers"] * bool(reference), "headline", "models"]
    speed.main(reference, parts, _CORE_MODELS, 0.5, processes=1, device=device, out=out)
    print(f"\nReport: {out}")


if __name__ == "__main__":
    sys.exit(run_command(main))
