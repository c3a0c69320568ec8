"""Many runs: in this process, or through a launcher."""

from benchmark.sweep.waves import run_sweep, run_together

__all__ = ["run_sweep", "run_together"]
