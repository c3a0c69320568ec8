"""Whether the fast path trains as eager float32 does: the losses of the same first steps."""

from collections.abc import Iterator

from benchmark.datasets import Split, create_dataset
from benchmark.speed.timing import EAGER, Bench, without_kernels

STEPS, AVERAGED = 200, 50
_MOST_DIFFERENCE = 0.05


def table(bench: Bench) -> Iterator[list[str]]:
    yield ["Model", "Eager loss", "Default loss", "Verdict", "Default"]
    split = create_dataset("four_shapes").split("val")
    for model in bench.models:
        fast, description = _loss(bench, [f"model={model}"], split)
        if fast:
            with without_kernels():
                eager, _ = _loss(bench, [f"model={model}", *EAGER], split)
            verdict = "agree" if abs(fast / eager - 1) < _MOST_DIFFERENCE else "DIFFER"
            yield [model, f"{eager:.5f}", f"{fast:.5f}", verdict, description]


def _loss(bench: Bench, overrides: list[str], split: Split) -> tuple[float, str]:
    """The mean over the last of the steps, or 0 for a model that does not train."""
    step = bench.train_step([*overrides, "train.batch_size=16"], split)
    for count in (STEPS - AVERAGED, AVERAGED):
        for _ in range(count if step.total else 0):
            step.advance()
        losses = step.losses()
    return sum(losses.values()), step.description
