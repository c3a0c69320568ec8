"""OrthoRF's step and scoring on 4Shapes, at d=64, n=5 and batch 16."""

from collections.abc import Iterator

import torch

from benchmark.configuration import compose_config
from benchmark.configuration.settings import TrainSettings
from benchmark.datasets import Split, create_dataset
from benchmark.evaluation.splits import evaluate, segment_batches
from benchmark.metrics.scores import score
from benchmark.speed.published import rf_scoring
from benchmark.speed.timing import EAGER, Bench, figure, without_kernels
from benchmark.training.fast_path import uses_bf16
from ocl_orthorf.building import restore_model
from ocl_orthorf.checkpoint import read_checkpoint
from ocl_orthorf.clustering import kmeans
from ocl_orthorf.rotating.skeleton import plan_layers

WIDTH, COMPONENTS, BATCH, SEEDS = 64, 5, 16, 8
SIZE = [f"model.width={WIDTH}", f"model.components={COMPONENTS}", f"train.batch_size={BATCH}"]
PUBLISHED_SCORING_BATCHES = 10
_MATRIX_SIDE = 2048


def table(bench: Bench) -> Iterator[list[str]]:
    yield ["Work", "Time", "Published ÷ this"]
    split = create_dataset("four_shapes").split("test")
    yield from _training(bench, split)
    yield from _arithmetic(bench, len(split))
    yield from _scoring(bench, split)


def _row(work: str, seconds: float, published: float | None = None) -> list[str]:
    time = f"{figure(1000 * seconds)} ms" if seconds < 1 else f"{figure(seconds)} s"
    return [work, time, f"{published / seconds:.1f}×" if published else "-"]


def _training(bench: Bench, split: Split) -> Iterator[list[str]]:
    def step(*overrides: str) -> float:
        return bench.steady(bench.train_step([*SIZE, *overrides], split).advance)

    yield _row("Step: OrthoRF", step())
    with without_kernels():
        yield _row("Step: OrthoRF, eager float32", step(*EAGER))
    if bench.device.type == "cuda":
        with without_kernels():
            yield _row("Step: OrthoRF, torch.compile and a CUDA graph", step("train.compile=true"))
        runs = [bench.train_step([*SIZE, f"seed={seed}"], split) for seed in range(SEEDS)]

        def advance_all() -> None:
            for run in runs:
                run.advance()

        yield _row(
            f"Step: OrthoRF, each of {SEEDS} seeds at once", bench.steady(advance_all) / SEEDS
        )


def _arithmetic(bench: Bench, images: int) -> Iterator[list[str]]:
    """What the layers' arithmetic alone would take, at the rate of a large matrix product."""

    def seconds(passes: int, architecture: str, dtype: torch.dtype) -> float:
        matrix = torch.rand(_MATRIX_SIDE, _MATRIX_SIDE, dtype=dtype, device=bench.device)
        per_product = bench.steady(lambda: matrix @ matrix) / _MATRIX_SIDE**3
        first, *others = (plan.products for plan in plan_layers((1, 32, 32), WIDTH, architecture))
        return passes * (first + (COMPONENTS + 1) * sum(others)) * per_product

    settings = TrainSettings(**compose_config([])["train"])
    trained_in = torch.bfloat16 if uses_bf16(settings, bench.device) else torch.float32
    # A step is one pass forward and two back.
    yield _row(
        "Arithmetic alone: step, published widths", seconds(3 * BATCH, "wide_decoder", trained_in)
    )
    yield _row(
        f"Arithmetic alone: network on {images:,} images",
        seconds(images, "standard", torch.float32),
    )


def _scoring(bench: Bench, split: Split) -> Iterator[list[str]]:
    """Both sides cluster the same features, those of the shipped OrthoRF."""
    checkpoint = read_checkpoint("orthorf-four_shapes")
    model = restore_model(checkpoint, bench.device, changes={"readout": "kmeans"})
    features = torch.cat([torch.as_tensor(s.features) for _, s in segment_batches(model, split)])
    labels = torch.tensor(split.labels, device=bench.device).long()
    work, theirs = f"{len(split):,} images", None
    if (checkout := bench.checkouts.get("rf")) is not None:
        count = PUBLISHED_SCORING_BATCHES * BATCH
        batches = zip(features[:count].split(BATCH), labels[:count].split(BATCH), strict=True)
        scorings = [rf_scoring(checkout, *batch) for batch in batches]
        scorings[0]()
        theirs = sum(map(bench.elapsed, scorings)) * len(split) / count
        yield _row(f"{work}: published k-means and metrics (scaled up from {count})", theirs)

    def cluster_and_score() -> None:
        found = kmeans(features.flatten(2).mT, model.num_objects + 1, keep=labels.flatten(1) >= 0)
        score(labels, found.view_as(labels))

    cluster_and_score()
    yield _row(f"{work}: k-means and metrics", bench.elapsed(cluster_and_score), theirs)
    yield _row(
        f"{work}: network, k-means and metrics", bench.elapsed(lambda: evaluate(model, split))
    )
