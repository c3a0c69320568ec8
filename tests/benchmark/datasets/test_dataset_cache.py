import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmark.datasets import Split
from benchmark.datasets.cache import CachedDataset
from ocl_orthorf import UserError


class Ramp(CachedDataset):
    """Twelve images that count up from the number in a file, in chunks of `step`."""

    def __init__(self, file, gain=1, step=4, limit=None, fail=False):
        super().__init__(limit, [file], gain=gain, step=step)
        self.file, self.gain, self.step, self.fail = file, gain, step, fail
        self.generated = 0

    def generate(self, name):
        self.generated += 1
        values = (int(self.file.read_text()) + self.gain * np.arange(12)).astype(np.uint8)
        for start in range(0, 12, self.step):
            images = values[start : start + self.step].reshape(-1, 1, 1, 1)
            yield Split(images, images[:, 0].astype(np.int8))
            if self.fail:
                raise KeyboardInterrupt


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ORTHORF_CACHE", str(tmp_path / "cache"))
    file = tmp_path / "start.txt"
    file.write_text("1")
    return file


def values(dataset):
    return dataset.split("val").images.ravel().tolist()


def test_a_second_start_generates_nothing(source):
    first, second = Ramp(source), Ramp(source)
    assert first.fingerprint == second.fingerprint
    assert values(second) == list(range(1, 13))
    assert (first.generated, second.generated) == (3, 0)


def test_the_fingerprint_follows_content_and_not_chunks(source):
    assert Ramp(source, step=5).fingerprint == Ramp(source).fingerprint
    assert Ramp(source, gain=2).fingerprint != Ramp(source).fingerprint


@pytest.mark.parametrize("limit", [1, 4, 5, 12, 13])
def test_limit_keeps_the_first_images(source, limit):
    assert values(Ramp(source, limit=limit)) == values(Ramp(source))[:limit]


def test_a_changed_source_is_read_again_though_size_and_date_are_kept(source, tmp_path):
    before, status = Ramp(source), source.stat()
    assert values(before)[0] == 1
    while source.stat().st_ctime_ns == status.st_ctime_ns:
        source.write_text("7")
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert values(Ramp(source))[0] == 7
    assert values(before)[0] == 1, "a running job keeps its data"
    assert len(list((tmp_path / "cache").iterdir())) == 1


@pytest.mark.parametrize("file", ["images.bin", "labels.bin", "manifest.json"])
@pytest.mark.parametrize("kept", [None, 0, 11])
def test_a_cut_off_cache_is_rebuilt(source, tmp_path, file, kept):
    values(Ramp(source))
    (damaged,) = (tmp_path / "cache").glob(f"*/{file}")
    damaged.unlink() if kept is None else os.truncate(damaged, kept)
    again = Ramp(source)
    assert values(again) == again.split("val").labels.ravel().tolist() == list(range(1, 13))
    assert again.generated == 1


def test_an_interrupted_build_leaves_nothing_to_use(source, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        values(Ramp(source, fail=True))
    assert {file.name for file in (tmp_path / "cache").glob("*/*")} <= {"lock"}
    assert values(Ramp(source)) == list(range(1, 13))


def test_jobs_that_start_together_build_once(source):
    datasets, barrier = [Ramp(source) for _ in range(4)], threading.Barrier(4)

    def start(dataset):
        barrier.wait()
        return values(dataset)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start, datasets)) == [list(range(1, 13))] * 4
    assert sum(dataset.generated for dataset in datasets) == 1


def test_an_unusable_cache_folder_names_the_remedy(source, monkeypatch):
    monkeypatch.setenv("OCL_ORTHORF_CACHE", str(source / "below-a-file"))
    with pytest.raises(UserError, match="Set OCL_ORTHORF_CACHE"):
        values(Ramp(source))


@pytest.mark.parametrize("file", ["images.bin", "labels.bin", "manifest.json"])
def test_a_cache_whose_bytes_changed_is_rebuilt(source, tmp_path, file):
    expected = Ramp(source).stored("val")[1:]
    (damaged,) = (tmp_path / "cache").glob(f"*/{file}")
    whole, before = damaged.read_bytes(), damaged.stat().st_ctime_ns
    changed = whole.replace(b"12", b"11") if file == "manifest.json" else whole[::-1]
    while damaged.stat().st_ctime_ns == before:
        damaged.write_bytes(changed)
    again = Ramp(source)
    assert values(again) == again.split("val").labels.ravel().tolist() == list(range(1, 13))
    assert (again.generated, again.stored("val")[1:]) == (1, expected)
