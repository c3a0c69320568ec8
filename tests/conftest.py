import gc
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from benchmark import pipeline

pytest_plugins = ["parity", "pytester"]

SUPPORT = Path(__file__).parent / "support"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def data_cache(tmp_path_factory):
    """One cache for the whole session and its subprocesses, never the user's own."""
    folder = tmp_path_factory.mktemp("data-cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ORTHORF_CACHE", str(folder))
        yield folder
    shutil.rmtree(folder)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty working directory, from which this process and its children find the plug-ins."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    # A sweep collects garbage after each run, which need not walk all that other tests loaded.
    gc.freeze()
    yield tmp_path / "work"
    gc.unfreeze()


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A shell starts background jobs, such as a CI run, with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than these runs do."""
    monkeypatch.setattr(pipeline, "save_masks_figure", lambda examples, path: None)


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """The options of a run that takes milliseconds."""
    folder = tmp_path_factory.mktemp("configs")
    for group, name in [("model", "Denoiser"), ("dataset", "Bars")]:
        (folder / group).mkdir()
        (folder / group / f"{name.lower()}.yaml").write_text(f"_target_: quick_plugins.{name}\n")
    return [
        f"config_dir={folder}",
        "model=denoiser",
        "dataset=bars",
        "device=cpu",
        "train.steps=40",
        "train.batch_size=4",
        "train.warmup_steps=5",
        "train.precision=float32",
        "log.every=10",
    ]
