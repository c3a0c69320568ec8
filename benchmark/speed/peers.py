"""Each core model's step beside its peer's, at the same size, and in float32 too."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from benchmark.datasets import Split, create_dataset
from benchmark.speed import published
from benchmark.speed.timing import Bench, figure, in_new_process

BATCH = 16
# The published decoder is wider than OrthoRF's, and only equal widths give a fair ratio.
AS_PUBLISHED_RF = ("model.width=64", "model.components=5", "model.architecture=wide_decoder")


class Peer(NamedTuple):
    """ours: the options of each of our models that stands beside it."""

    step: Callable[[Path, Tensor], published.Step]
    dataset: str
    ours: dict[str, tuple[str, ...]]


PEERS = {
    "rf": Peer(
        published.rf_step, "four_shapes", {"orthorf": AS_PUBLISHED_RF, "rf": AS_PUBLISHED_RF}
    ),
    "cae": Peer(published.cae_step, "four_shapes", {"cae": ()}),
    "slot_attention": Peer(
        published.slot_attention_step, "four_shapes_rgb", {"slot_attention": ()}
    ),
}


def table(bench: Bench) -> Iterator[list[str]]:
    yield ["Model", "Peer ms", "Range", "Ours ms", "Ratio", "Ours in float32 ms", "Ratio"]
    for name, checkout in bench.checkouts.items():
        peer = PEERS[name]
        models = [model for model in peer.ours if model in bench.models]
        if not models:
            continue
        split = create_dataset(peer.dataset).split("val").take(slice(256))
        # Their time varies between processes, and ours would change their memory allocator.
        theirs = [
            1000 * in_new_process(_their_step, bench, peer, checkout, split)
            for _ in range(bench.processes)
        ]
        usual = statistics.median(theirs)
        for model in models:
            options = [f"model={model}", *peer.ours[model], f"train.batch_size={BATCH}"]
            row = [model, figure(usual), f"{figure(min(theirs))} to {figure(max(theirs))}"]
            for precision in ("auto", "float32"):
                step = bench.train_step([*options, f"train.precision={precision}"], split)
                ours = 1000 * bench.steady(step.advance)
                row += [figure(ours), f"{usual / ours:.1f}×"]
            yield row


def _their_step(bench: Bench, peer: Peer, checkout: Path, split: Split) -> float:
    torch.manual_seed(0)
    return bench.steady(peer.step(checkout, split.batch(slice(BATCH), bench.device).images))
