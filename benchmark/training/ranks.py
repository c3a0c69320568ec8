"""One run over several processes, as `torchrun` starts them. The first one writes and prints."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from importlib import import_module

import torch
import torch.distributed as dist

from ocl_orthorf.distributed import world_size
from ocl_orthorf.errors import UserError


def is_first_rank() -> bool:
    return world_size() == 1 or dist.get_rank() == 0


def on_any_rank(flag: bool) -> bool:
    """Every rank must call this at the same point, and all get the same answer."""
    if world_size() == 1:
        return flag
    votes = torch.tensor([int(flag)])
    dist.all_reduce(votes)
    return bool(votes.item())


def from_first_rank(words: list[str]) -> list[str]:
    """Every rank must call this at the same point."""
    sent = [words]
    if world_size() > 1:
        dist.broadcast_object_list(sent, device=torch.device("cpu"))
    return sent[0]


@contextmanager
def joined_ranks(device: str) -> Iterator[None]:
    """Joins the other processes, if `torchrun` started more than one."""
    if not dist.is_torchelastic_launched() or int(os.environ["WORLD_SIZE"]) == 1:
        yield
        return
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"Under torchrun each process has its own device, so not device={device}")
    on_gpus = device != "cpu" and torch.cuda.is_available()
    if on_gpus:
        if int(os.environ["LOCAL_WORLD_SIZE"]) > torch.cuda.device_count():
            raise UserError(f"There are more processes than the {torch.cuda.device_count()} GPUs")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # Imported any later, its default arguments keep the group alive, and exiting can abort.
    import_module("torch.distributed.nn")
    dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
    try:
        with nullcontext() if is_first_rank() else redirect_stdout(None):
            yield
    finally:
        dist.destroy_process_group()
