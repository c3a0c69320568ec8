"""`python compile_kernels.py BACKEND ARCH`: compiles each launch of the proofs, with no GPU."""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from baselines.cae import complex_gate
from benchmark.training.optimiser import adamw_step
from ocl_orthorf.kernels import proof
from ocl_orthorf.rotating import layer, skeleton

backend, arch = sys.argv[1:]
target = GPUTarget(backend, int(arch), 32) if backend == "cuda" else GPUTarget(backend, arch, 64)
torch.version.hip = "6.4" if backend == "hip" else None
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: target,
    )
)
binaries = {}


def compile_only(kernel, *arguments, warmup, run=triton.JITFunction.run, **options):
    compiled = run(kernel, *arguments, warmup=True, **options)
    binaries[compiled.hash] = compiled.name, len(compiled.kernel)


triton.JITFunction.run = compile_only
for module in (layer, skeleton, sys.modules["baselines.cae"]):
    module.half_type = lambda device: proof.half_type(torch.device("cuda"))
for each in (layer.rotating_gate, complex_gate, skeleton.thin_convolutions, adamw_step):
    list(each(torch.device("cpu")))
for name, size in binaries.values():
    print(name, size)
