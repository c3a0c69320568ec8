"""Which accelerations a run gets. The choice never depends on a clock, so a run repeats."""

import torch

from benchmark.configuration.settings import TrainSettings
from ocl_orthorf.interface import ObjectCentricModel

# Pixels to train on before compiling repays its time: 500 steps of 16 small images on a CPU.
COMPILE_FROM_PIXELS = {"cpu": 500 * 16 * 32 * 32, "cuda": 50_000 * 64 * 32 * 32}


def uses_bf16(settings: TrainSettings, device: torch.device) -> bool:
    if settings.precision != "auto":
        return settings.precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Other CPUs emulate bf16, which is slower than float32.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def why_not_compile(
    model: ObjectCentricModel, settings: TrainSettings, device: torch.device
) -> str | None:
    """The words for a step that is not compiled, or None if it should be."""
    fused = model.has_fused_kernels(device)  # This proves them, which a traced step cannot do.
    if settings.compile is True:
        return None
    if fused:
        return "fused kernels"
    if settings.compile is False:
        return "eager (train.compile=false)"
    if device.type not in COMPILE_FROM_PIXELS:
        return f"eager (no compiler for {device.type})"
    pixels = settings.steps * settings.batch_size * model.image_shape[1] * model.image_shape[2]
    if pixels < COMPILE_FROM_PIXELS[device.type]:
        return "eager (too short a run to repay compiling)"
    return None
