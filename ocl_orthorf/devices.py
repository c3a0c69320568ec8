"""Devices by name, and how to make good use of their memory."""

import ctypes
import math
import platform
from importlib.metadata import version
from typing import Any

import torch

from ocl_orthorf.errors import UserError, check_choice

_CPU_BATCH_PIXELS = 2**16
_GPU_BYTES_PER_PIXEL = 2**15
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # From glibc's malloc.h.


def find_device(name: str | torch.device) -> torch.device:
    """The device `cpu`, `cuda`, `cuda:N` or `mps`. `auto` is `cuda` if there is one, else `cpu`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, index = str(name).partition(":")
    check_choice("device", kind, ["auto", "cpu", "cuda", "mps"])
    if colon and (kind == "auto" or not index.isdecimal()):
        raise UserError(f"Unknown device {name!r}. Name one GPU as in cuda:0")
    if kind == "cpu":
        return torch.device("cpu")
    count = torch.get_device_module(kind).device_count()
    if int(index or 0) >= count:
        raise UserError(f"Cannot use device={name}: torch sees {count} {kind} devices here")
    if kind == "cuda" and not index:
        return torch.device(kind, torch.cuda.current_device())
    return torch.device(kind, int(index or 0))


def describe_environment(device: torch.device) -> dict[str, Any]:
    threads = torch.get_num_threads()
    on_cpu = f"{platform.machine()} CPU, {threads} thread{'s' * (threads > 1)}"
    names = {"cpu": on_cpu, "mps": "Apple GPU"}
    return {
        "device": names.get(device.type) or torch.cuda.get_device_name(device),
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
