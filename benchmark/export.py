"""Writes one split of a dataset as an npz file."""

import sys
from pathlib import Path

from benchmark.cli import run_command
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import Section


def main(dataset: Section, out: Path, split: str = "test", overwrite: bool = False) -> None:
    """Writes a split (train, val or test) of a dataset to the npz file `out`.

    The file holds `images` (float32 [N, C, H, W] in [0, 1]) and, if the dataset has them, `labels`
    ([N, H, W]: 0 is background, -1 is ignored) and `amodal` (bool [N, M, H, W]).

    Example: python -m benchmark.export dataset=four_shapes split=test out=four_shapes_test.npz
    """
    from benchmark.datasets.base import SPLITS
    from benchmark.datasets.building import build_dataset
    from benchmark.datasets.readers.npz import write_npz

    check_choice("split", split, SPLITS)
    if out.suffix != ".npz":
        raise UserError(f"out must be a file name that ends in .npz, not {out}")
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists. Add overwrite=true to replace it")
    data = build_dataset(dataset).split(split)
    write_npz(out, data)
    print(f"Wrote {', '.join(data.arrays())} of {len(data):,} scenes to {out}")


if __name__ == "__main__":
    sys.exit(run_command(main))
