"""With the real client, offline."""

import pytest
import wandb
from run_files import only_run, run_folders

from benchmark.run import main


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path, workspace):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for folder in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / folder))
    yield
    wandb.teardown()


def test_each_run_has_one_wandb_run_even_after_a_resume(quick, capsys):
    options = ["-m", *quick, "seed=0,1", "sweep.at_once=2", "wandb.mode=offline"]
    options += ["log.validate_every=20", "model.signal_once=[17,SIGINT,marker]"]
    assert main(options) == 130
    assert main(options) == 0
    assert "wandb failed" not in capsys.readouterr().err
    wandb.teardown()
    ids = []
    for folder in run_folders():
        logs = sorted(folder.glob("wandb/offline-run-*/run-*.wandb"))
        ids.append({log.name for log in logs})
        logged = b"".join(log.read_bytes() for log in logs)
        for key in (b"learning_rate", b"losses/reconstruction", b"val/mbo", b"test_fair/ari_fg"):
            assert key in logged
        assert list(folder.glob("wandb/offline-run-*/files/media/images/**/*.png"))
    assert [len(each) for each in ids] == [1, 1] and ids[0] != ids[1]


@pytest.mark.parametrize("failing", ["wandb.init", "wandb.Run.log"])
def test_a_logging_failure_does_not_end_the_run(failing, quick, monkeypatch, capsys, no_figures):
    def fail(*arguments, **options):
        raise wandb.errors.CommError("The network is down")

    monkeypatch.setattr(failing, fail)
    assert main([*quick, "wandb.mode=offline"]) == 0
    assert capsys.readouterr().err.count("The network is down") == 1
    assert (only_run() / "result.json").exists()
