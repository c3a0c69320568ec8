"""One training step of any model, on the fastest path that the machine and the model allow."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from benchmark.configuration.settings import TrainSettings
from benchmark.datasets.base import Split
from benchmark.training.fast_path import uses_bf16, why_not_compile
from benchmark.training.feed import Feed
from benchmark.training.optimiser import FlatOptimiser
from ocl_orthorf.devices import reuse_freed_memory
from ocl_orthorf.distributed import mean_over_ranks, world_size
from ocl_orthorf.errors import first_line
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.kernels.branches import run_stream


class TrainStep:
    """Trains `model`, which it moves to `device`.

    Each instance has its own random state and CUDA stream, so several can be advanced in turn, and
    each trains as it would alone.
    """

    def __init__(
        self,
        model: ObjectCentricModel,
        split: Split,
        settings: TrainSettings,
        seed: int,
        device: torch.device | str,
    ) -> None:
        reuse_freed_memory()
        self.device = torch.empty(0, device=device).device
        self.model = model.to(self.device).train()
        self.done = 0
        self.total = settings.steps if any(p.requires_grad for p in model.parameters()) else 0
        self._bf16 = uses_bf16(settings, self.device)
        self._not_compiled = why_not_compile(model, settings, self.device)
        self._losses: Callable[[Tensor], dict[str, Tensor]] = self._eager_losses
        self._names: list[str] = []
        self._unreported = 0
        self._caller_may_have_queued = True
        on_gpu = self.device.type == "cuda"
        self._wants_graph = on_gpu and settings.cuda_graph and world_size() == 1
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stream = run_stream(self.device) if on_gpu else None
        rank = torch.distributed.get_rank() if world_size() > 1 else 0
        self._generator = torch.Generator(self.device if on_gpu else "cpu")
        self._generator.manual_seed(seed + 1_000_003 * (rank + 1))
        self.note = model.prepare(split.images) if self.total else None
        if self.total:
            self._feed = Feed(split, settings, seed, self.device)
            self._optimiser = FlatOptimiser(model, settings)

    @property
    def description(self) -> str:
        if not self.total:
            return "nothing to train"
        parts = ["bf16" if self._bf16 else "float32", self._not_compiled or "compiled"]
        if self._stream is not None:
            parts.append("CUDA graph" if self._wants_graph else "no CUDA graph")
        return ", ".join(parts)

    def advance(self) -> None:
        """Queues one step, without waiting for a GPU."""
        if self._stream is not None and self._caller_may_have_queued:
            self._stream.wait_stream(torch.cuda.current_stream(self.device))
            self._caller_may_have_queued = False
        with torch.cuda.stream(self._stream):
            self._feed.prepare(self.done)
            if self._graph is not None:
                self._graph.replay()
            else:
                with self._own_randomness():
                    self._step() if self._names else self._first_step()
        self.done += 1
        self._unreported += 1

    def wait(self) -> None:
        """Finishes the queued steps, so that the model can be read."""
        if self._stream is not None:
            self._stream.synchronize()
            self._caller_may_have_queued = True

    def losses(self) -> dict[str, float]:
        """The mean losses since the last call; NaN if a gradient was not finite."""
        if not self._unreported:
            return {}
        self.wait()
        *means, squared_norm = (mean_over_ranks(self._sums) / self._unreported).tolist()
        self._sums.zero_()
        self._unreported = 0
        if not math.isfinite(squared_norm):
            means = [math.nan] * len(means)
        return dict(zip(self._names, means, strict=True))

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs besides the model's own state."""
        self.wait()
        return {
            "done": self.done,
            "moments": torch.stack(self._optimiser.moments).cpu() if self.total else None,
            "random": {self._generator.device.type: self._generator.get_state()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.done = state["done"]
        if self.total:
            self._feed.step.fill_(self.done)
            for moment, stored in zip(self._optimiser.moments, state["moments"], strict=True):
                moment.copy_(stored)
        # Another kind of device draws other numbers anyway, and only rank 0's state is stored.
        if world_size() == 1 and self._generator.device.type in state["random"]:
            self._generator.set_state(state["random"][self._generator.device.type].cpu())
        else:
            self._generator.manual_seed(self._generator.initial_seed() + self.done)

    def _eager_losses(self, images: Tensor) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, self._bf16, cache_enabled=False):
            return self.model(images).losses

    def _gradients(self, images: Tensor) -> tuple[dict[str, Tensor], tuple[Tensor, ...]]:
        losses = self._losses(images)
        trained = [loss for loss in losses.values() if loss.requires_grad]
        gradients = torch.autograd.grad(trained, self._optimiser.parameters, materialize_grads=True)
        return losses, gradients

    def _step(self) -> None:
        images, coefficients = self._feed.take()
        with torch.no_grad():
            self.model.set_progress(self._feed.step)
        losses, gradients = self._gradients(images)
        squared_norm = self._optimiser.update(gradients, coefficients)
        if not self._names:
            self._names = list(losses)
            self._sums = squared_norm.new_zeros(len(losses) + 1)
        self._sums += torch.stack([*(losses[name].detach() for name in self._names), squared_norm])
        self._feed.step += 1

    def _first_step(self) -> None:
        if self._not_compiled is None or self._wants_graph:
            # The trial passes must see a model that knows it is told the step.
            with torch.no_grad():
                self.model.set_progress(self._feed.step)
        if self._not_compiled is None:
            self._compile()
        capturable = self._wants_graph and self._rehearse()
        self._step()
        self._wants_graph = capturable and self._capture()

    @contextmanager
    def _without_trace(self) -> Iterator[None]:
        """A trial pass must leave running statistics and the random state as they were."""
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        with torch.random.fork_rng([self.device] if self._stream is not None else []):
            try:
                yield
            finally:
                for buffer, before in buffers:
                    buffer.copy_(before)

    def _compile(self) -> None:
        try:
            # A sweep compiles many models through this one function.
            torch._dynamo.config.recompile_limit = 256
            self._losses = torch.compile(self._eager_losses, dynamic=False)
            with self._without_trace():
                self._gradients(self._feed.take()[0])
        except Exception as error:  # A fault of the model itself comes back in the eager step.
            self._not_compiled = f"eager (compiling failed: {first_line(error)})"
            self._losses = self._eager_losses

    def _rehearse(self) -> bool:
        """Whether a pass runs without waiting for the GPU, as a captured one must."""
        with self._without_trace(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Synchronization debug mode")
            images = self._feed.take()[0]
            self._gradients(images)
            torch.cuda.set_sync_debug_mode("error")
            try:
                with torch.no_grad():
                    self.model.set_progress(self._feed.step)
                self._gradients(images)
            except RuntimeError:
                return False
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return True

    def _capture(self) -> bool:
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=self._stream):
                self._step()
        except RuntimeError:
            return False
        self._graph = graph
        return True

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Models draw from torch's global generator, so this run's state stands in for it."""
        if self._stream is None:
            with torch.random.fork_rng([]):
                torch.set_rng_state(self._generator.get_state())
                yield
                self._generator.set_state(torch.get_rng_state())
            return
        default = torch.cuda.default_generators[self.device.index]
        outer = default.graphsafe_get_state()
        default.graphsafe_set_state(self._generator)
        try:
            yield
        finally:
            default.graphsafe_set_state(outer)
