"""Devices by name, and how to make good use of their memory."""

import ctypes
import math
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch

from ocl_orthorf.errors import UserError, check_choice

_CPU_BATCH_PIXELS = 2**16
_GPU_BYTES_PER_PIXEL = 2**15
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # From glibc's malloc.h.


def find_device(name: str | torch.device) -> torch.device:
    """The device `cpu`, `cuda` or `cuda:N`. `auto` is `cuda` if there is one, else `cpu`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, index = str(name).partition(":")
    if kind == "mps":
        raise UserError("Apple's GPUs are not supported: they lack float64. Give device=cpu")
    check_choice("device", kind, ["auto", "cpu", "cuda"])
    if colon and (kind == "auto" or not index.isdecimal()):
        raise UserError(f"Unknown device {name!r}. Name one GPU as in cuda:0")
    if kind == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count()
    if int(index or 0) >= count:
        raise UserError(f"Cannot use device={name}: torch sees {count} {kind} devices here")
    device = torch.device(kind, int(index) if index else torch.cuda.current_device())
    _check_wheel(device)
    return device


def _check_wheel(device: torch.device) -> None:
    built = [int(found[1]) for found in re.finditer(r"sm_(\d+)", str(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability(device)
    if built and 10 * major + minor < min(built):
        raise UserError(
            f"{torch.cuda.get_device_name(device)} is sm_{major}{minor}, and this torch starts at "
            f"sm_{min(built)}. Give device=cpu, or install the wheel for CUDA 12.6: pip install "
            "--force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
        )


@contextmanager
def true_float32() -> Iterator[None]:
    """cuDNN rounds a float32 convolution to TF32 unless it is told not to."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def describe_environment(device: torch.device) -> dict[str, Any]:
    threads = torch.get_num_threads()
    on_cpu = f"{platform.machine()} CPU, {threads} thread{'s' * (threads > 1)}"
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else on_cpu,
        "ocl_orthorf": version("ocl-orthorf"),
        "torch": str(torch.__version__),
        "python": platform.python_version(),
    }


def batch_size(image_shape: tuple[int, int, int], device: torch.device) -> int:
    """Few enough images to stay near a CPU's cache, or enough to fill a GPU."""
    channels, height, width = image_shape
    pixels = _CPU_BATCH_PIXELS
    if device.type == "cuda":
        pixels = torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_PER_PIXEL
    return max(1, pixels // (height * width * math.ceil(channels / 64)))


def reuse_freed_memory() -> None:
    """Keeps the C allocator from handing memory back. Page faults take a third of a CPU's step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_MMAP_MAX, 0)
