"""What can be told about other GPUs without one."""

import itertools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

from ocl_orthorf import create_model, kernels
from ocl_orthorf.devices import find_device
from ocl_orthorf.errors import UserError
from ocl_orthorf.kernels import branches

SCRIPT = Path(__file__).parents[1] / "support/compile_kernels.py"


@pytest.mark.parametrize("target", ["cuda 80", "cuda 89", "cuda 90", "cuda 120", "hip gfx942"])
def test_the_kernels_compile_through_their_launch_code(target, tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, SCRIPT, *target.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    names, sizes = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    expected = {"forward": 10, "backward": 8, "widen_kernel": 2, "narrow_kernel": 1, "_kernel": 1}
    assert Counter(names) == expected
    assert min(map(int, sizes)) > 1000


@pytest.fixture
def card(monkeypatch):
    def insert(capability):
        for name, value in {
            "is_available": True,
            "device_count": 1,
            "current_device": 0,
            "is_current_stream_capturing": False,
            "get_device_name": "Some card",
            "get_device_capability": capability,
            "get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"],
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
        monkeypatch.setattr(torch.version, "hip", None)

    return insert


def test_a_card_older_than_the_wheel_is_refused_with_the_wheel_to_install(card):
    card((7, 0))
    with pytest.raises(UserError, match=r"sm_70.*starts at sm_75.*cu126"):
        find_device("auto")
    card((7, 5))
    assert find_device("auto") == torch.device("cuda:0")


def test_a_card_older_than_triton_gets_the_plain_layer(card, monkeypatch, capsys):
    card((7, 5))
    monkeypatch.setattr(kernels, "enabled", True)
    monkeypatch.setattr(kernels, "_failed", set())
    monkeypatch.setattr(kernels, "_proven", set())
    model = create_model("orthorf", (1, 8, 8), width=2)
    assert not any(model.has_fused_kernels(torch.device("cuda:0")) for _ in range(2))
    (line,) = capsys.readouterr().err.splitlines()
    assert "sm_80 or later, and this is sm_75" in line


def test_the_environment_turns_the_kernels_off():
    script = "from ocl_orthorf import kernels; assert not kernels.enabled"
    environment = os.environ | {"OCL_ORTHORF_KERNELS": "0"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_apples_gpu_is_refused():
    with pytest.raises(UserError, match="Give device=cpu"):
        find_device("mps")


def test_runs_on_different_streams_never_share_a_side_stream(monkeypatch):
    pools = {priority: itertools.cycle(range(32)) for priority in (0, -1)}
    monkeypatch.setattr(
        torch.cuda, "Stream", lambda _, priority=0: (priority, next(pools[priority]))
    )
    monkeypatch.setattr(branches, "_side_streams", {})
    mains = {branches.run_stream(torch.device("cuda:99")) for _ in range(100)}
    sides = [side for main in mains for side in branches._side_streams[main].values()]
    assert len(mains) >= 8
    assert len(set(sides)) == len(sides) == 2 * len(mains)


def test_scoring_turns_tf32_off_and_back_on():
    model, seen = create_model("orthorf", (1, 8, 8), width=2), []
    convolutions = torch.backends.cudnn.conv
    before = convolutions.fp32_precision
    model.autoencoder.register_forward_hook(lambda *_: seen.append(convolutions.fp32_precision))
    model.segment(torch.rand(2, 1, 8, 8))
    assert (seen, convolutions.fp32_precision) == (["ieee"], before)
    assert before != "ieee"
