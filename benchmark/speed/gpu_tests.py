"""The tests of the kernels and of the captured step, which take a GPU where there is one."""

import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmark.speed.timing import Bench

_CLONE = Path(__file__).parents[2]
FILES = ("tests/ocl_orthorf/test_kernels.py", "tests/benchmark/training/test_train_step.py")


def table(bench: Bench) -> Iterator[list[str]]:
    yield ["Tests", "Outcome"]
    for file in FILES:
        if not (_CLONE / file).is_file() or find_spec("pytest") is None:
            yield [file, 'not run: it needs a clone, installed with pip install -e ".[test]"']
            continue
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rfE", file]
        done = subprocess.run(command, cwd=_CLONE, capture_output=True, text=True)
        *earlier, summary = (done.stdout.strip() or done.stderr.strip()).splitlines()
        yield [file, summary]
        yield from (["", line] for line in earlier if line.startswith(("FAILED", "ERROR")))
