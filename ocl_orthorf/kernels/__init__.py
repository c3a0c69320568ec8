"""Fast paths. Each GPU kernel is compared with its plain form before its first use on a device."""

import os
import sys
from importlib.util import find_spec

import torch

from ocl_orthorf.distributed import world_size
from ocl_orthorf.errors import first_line
from ocl_orthorf.kernels.proof import Proof, prove

enabled = os.environ.get("OCL_ORTHORF_KERNELS") != "0"
"""Set this to False to run the plain PyTorch layer everywhere."""

_DEVICE_TYPE = "cuda" if find_spec("triton") else None
_OLDEST_CARD = (8, 0)
_proven: set[str] = set()
_failed: set[str] = set()


def kernels_run_on(device: torch.device, proof: Proof) -> bool:
    """Whether the kernels that `proof` tries may be used. After one failure, none is."""
    # The kernels take batch statistics from one device alone.
    if not enabled or device.type != _DEVICE_TYPE or world_size() > 1 or str(device) in _failed:
        return False
    if (key := f"{proof.__name__} on {device}") in _proven:
        return True
    on_gpu = device.type == "cuda"
    if torch.compiler.is_compiling() or (on_gpu and torch.cuda.is_current_stream_capturing()):
        return False
    try:
        if on_gpu and not torch.version.hip:
            _check_card(device)
        prove(proof, device)
    except Exception as error:  # Triton's failures have no common type.
        _failed.add(str(device))
        cause = first_line(error)
        print(f"The fused kernels are off on {device}, so it is slower: {cause}", file=sys.stderr)
        return False
    _proven.add(key)
    return True


def scores_on_cpu(device: torch.device) -> bool:
    """Whether the in-place forms in `cpu.py` may be used."""
    eager = not (torch.is_grad_enabled() or torch.compiler.is_compiling())
    return enabled and eager and device.type == "cpu"


def _check_card(device: torch.device) -> None:
    if (found := torch.cuda.get_device_capability(device)) < _OLDEST_CARD:
        raise RuntimeError(f"Triton needs sm_80 or later, and this is sm_{found[0]}{found[1]}")
