"""Side branches of a CUDA graph, for work that the next layer does not wait for.

One small layer leaves much of a GPU idle. Autograd runs each node on the stream of its forward
pass, so what is computed on a second stream is also differentiated there. Outside a capture the
host is the bottleneck, and everything stays on one stream.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle

import torch
from torch import Tensor

_LANES = ("weights", "loss")
# PyTorch has 32 streams of each priority, and then hands out the same ones again.
_MOST_RUNS = 32 // len(_LANES)
_side_streams: dict[torch.cuda.Stream, dict[str, torch.cuda.Stream]] = {}


def run_stream(device: torch.device) -> torch.cuda.Stream:
    """A stream for one run, with side streams that no run on another stream has.

    cuBLAS has a workspace for each stream, which two graphs must not use at once.
    """
    return next(_run_streams(device))


@cache
def _run_streams(device: torch.device) -> Iterator[torch.cuda.Stream]:
    streams = [torch.cuda.Stream(device, priority=-1) for _ in range(_MOST_RUNS)]
    for stream in streams:
        _side_streams[stream] = {lane: torch.cuda.Stream(device) for lane in _LANES}
    return cycle(streams)


def branch_stream(tensor: Tensor, lane: str) -> torch.cuda.Stream | None:
    """The stream of `lane`, joined to the capture, or None if no `run_stream` is being captured."""
    if not tensor.is_cuda or torch.compiler.is_compiling():
        return None
    main = torch.cuda.current_stream(tensor.device)
    if main not in _side_streams or not torch.cuda.is_current_stream_capturing():
        return None
    side = _side_streams[main][lane]
    with torch.cuda.stream(side):
        if not torch.cuda.is_current_stream_capturing():
            side.wait_stream(main)
    return side


def rejoin(side: torch.cuda.Stream | None, result: Tensor) -> Tensor:
    """Makes a branch's result safe to use on the current stream."""
    if side is not None:
        torch.cuda.current_stream().wait_stream(side)
        result.record_stream(torch.cuda.current_stream())
    return result


def start_branch(function: Callable[[Tensor], Tensor], value: Tensor) -> Callable[[], Tensor]:
    """Starts `function(value)`, and gives back the call that waits for its result."""
    side = branch_stream(value, "loss")
    if side is None:
        result = function(value)
    else:
        side.wait_stream(torch.cuda.current_stream())
        value.record_stream(side)
        with torch.cuda.stream(side):
            result = function(value)
    return lambda: rejoin(side, result)
