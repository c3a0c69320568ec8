"""Prints the peak memory of reading a file of the usual size, and one of ten times that.

python docs/scripts/reader_memory.py    (Linux; needs 6 GB of temporary disk space)
"""

import gzip
import io
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
from PIL import Image
from tfrecord import TFRecordWriter

from benchmark.datasets import Split, create_dataset
from benchmark.datasets.readers.npz import write_npz

BLOCK = 1000
READ = """
import json, sys
from benchmark.datasets import create_dataset
dataset = create_dataset(sys.argv[1], path=sys.argv[2], **json.loads(sys.argv[3]))
dataset.fingerprint
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def write_file(name: str, path: Path, count: int) -> str:
    """Writes `count` scenes in the format `name`, and returns the reader's options as JSON."""
    block = create_dataset("four_shapes", limit=BLOCK).split("val")
    images, labels = block.images, np.clip(block.labels, 0, None)
    if name == "npz":
        write_npz(
            path, Split(*(np.broadcast_to(a[0], (count, *a[0].shape)) for a in (images, labels)))
        )
    elif name == "hdf5":
        with h5py.File(path, "w") as file:
            for key, rows in {"image": images[:, 0], "mask": labels}.items():
                stack = file.create_dataset(key, (count, 32, 32, 1), np.uint8)
                for start in range(0, count, BLOCK):
                    stack[start : start + BLOCK] = rows[..., None]
    elif name == "tetrominoes":
        writer = TFRecordWriter(str(path))
        writer.write({"image": ([b"x"] * 3675, "byte"), "mask": ([b"\0"] * 4900, "byte")})
        writer.close()
        path.write_bytes(gzip.compress(path.read_bytes() * BLOCK) * (count // BLOCK))
        return f'{{"sizes": [{count - 2}, 1, 1]}}'
    else:
        Image.fromarray(images[0, 0]).save(png := io.BytesIO(), "PNG")
        path.mkdir()
        for index in range(count):
            (path / f"{index}.png").write_bytes(png.getvalue())
    return "{}"


if __name__ == "__main__":
    for name, usual in {
        "npz": 70_000,
        "hdf5": 70_000,
        "tetrominoes": 70_000,
        "folder": 5000,
    }.items():
        for count in (usual, 10 * usual):
            with TemporaryDirectory() as folder:
                os.environ["OCL_ORTHORF_CACHE"] = folder
                options = write_file(name, path := Path(folder, "data"), count)
                peak = subprocess.check_output([sys.executable, "-c", READ, name, path, options])
                print(f"{name}, {count:,} images: {int(peak) / 1024:.0f} MiB", flush=True)
