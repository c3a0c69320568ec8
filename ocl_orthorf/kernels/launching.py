"""The one place where a Triton kernel starts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, programs: int) -> Callable[..., None]:
    """On the device of its first argument. Triton by itself takes the current one."""

    def run(first: Tensor, *arguments: Any, **constants: Any) -> None:
        with torch.cuda.device_of(first):
            kernel[(programs,)](first, *arguments, **constants)

    return run
