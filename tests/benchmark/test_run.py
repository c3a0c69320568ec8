import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
import yaml
from run_files import TINY_ORTHORF, assert_same_weights, history, only_run, run_folders

from benchmark.configuration import compose_config
from benchmark.run import main, run
from benchmark.runs.folder import RunFolder
from benchmark.runs.results import read_result
from benchmark.training.step import TrainStep
from ocl_orthorf.checkpoint import read_checkpoint

pytestmark = pytest.mark.usefixtures("no_figures", "workspace")


def signal_after(monkeypatch, step, number):
    advance = TrainStep.advance

    def advance_and_signal(self):
        advance(self)
        if self.done == step:
            signal.raise_signal(number)

    monkeypatch.setattr(TrainStep, "advance", advance_and_signal)


def forbid_training(monkeypatch):
    monkeypatch.setattr(TrainStep, "advance", lambda self: pytest.fail("It trained again"))


def test_the_command_needs_no_terminal_home_or_login(tmp_path, workspace):
    (workspace / "configs").mkdir()
    (workspace / "configs" / "__init__.py").touch()
    code = "import sys; from benchmark.run import main; exit(main() or 'wandb' in sys.modules)"
    ended = subprocess.run(
        [sys.executable, "-c", code, *TINY_ORTHORF],
        env={**os.environ, "HOME": str(tmp_path / "home")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    folder = only_run()
    assert folder.name.startswith("orthorf-two_shapes-fast-seed0-")
    assert ended.stdout.endswith(f"Masks: {folder / 'masks.png'}\n")
    assert "step 3/3  loss" in ended.stdout and "ari_fg" in ended.stdout
    assert "\x1b" not in ended.stdout and "\r" not in ended.stdout
    assert {path.name for path in workspace.iterdir()} == {"configs", "results"}
    assert {path.name for path in folder.glob("[!.]*")} == {
        *("config.yaml", "checkpoint.pt", "history.jsonl"),
        *("masks.png", "examples.npz", "result.json", "scores.npz"),
    }


def test_a_terminal_gets_a_bar_with_loss_scores_and_time_left(quick, monkeypatch):
    monkeypatch.setattr("benchmark.training.progress.BarProgress.seconds_apart", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w", encoding="utf-8") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        assert main([*quick, "train.steps=4", "log.validate_every=2"]) == 0
        stdout.flush()
        shown = os.read(screen, 2**16).decode()
    os.close(screen)
    assert all(part in shown for part in ["━", "3/4", "left", "loss", "val ari_fg 1.0000"])


def test_the_result_covers_the_whole_split(quick):
    result = run(compose_config([*quick, "log.validate_every=20"]))
    assert result == read_result(only_run() / "result.json")
    assert (result.steps, result.test_images, result.flags) == (40, 11, [])
    assert result.metrics["ari_fg"] == 1
    records = history(only_run())
    assert [(each["step"], "val" in each) for each in records] == [
        *[(10, False), (20, True), (30, False), (40, True)]
    ]
    assert records[-1]["losses"]["reconstruction"] < records[0]["losses"]["reconstruction"]


def test_ms_per_step_leaves_out_the_first_step(quick, monkeypatch):
    clock, advance = [0.0], TrainStep.advance

    def timed_advance(self):
        clock[0] += 0.002 if self.done else 60
        advance(self)

    monkeypatch.setattr(TrainStep, "advance", timed_advance)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    timing = run(compose_config([*quick, "train.steps=5"])).timing
    assert (timing["ms_per_step"], timing["train_seconds"]) == pytest.approx((2, 60.008))


def test_logging_does_not_change_the_weights(quick):
    main([*quick, "log.validate_every=0"])
    main([*quick, "results_dir=b", "log.every=1", "log.validate_every=3"])
    assert_same_weights(only_run(), only_run("b"))


def test_a_finished_run_is_skipped_or_only_scored(quick, monkeypatch, capsys):
    first = run(compose_config(quick))
    forbid_training(monkeypatch)
    assert run(compose_config(quick)) == first
    assert "Skipped" in capsys.readouterr().out
    for _ in range(2):
        assert run(compose_config([*quick, "protocol=paper"])).metrics == first.metrics
    found = [read_result(path).protocol for path in only_run().rglob("result.json")]
    assert sorted(found) == ["fair", "paper"]
    assert read_result(only_run() / "result.json") == first


def test_val_scores_never_stand_in_for_test_scores(quick, monkeypatch):
    tuned = run(compose_config([*quick, "split=val"]))
    assert (tuned.split, tuned.test_images) == ("val", 9)
    assert not (only_run() / "result.json").exists()
    forbid_training(monkeypatch)
    tested = run(compose_config(quick))
    assert (tested.split, tested.test_images) == ("test", 11)


def test_changed_data_is_a_new_run(quick, capsys):
    results = []
    for variant in "01":
        Path("d").write_text(variant)
        results.append(run(compose_config([*quick, "dataset.path=./d"])))
    assert len(run_folders()) == 2
    assert results[0].dataset_fingerprint != results[1].dataset_fingerprint
    assert capsys.readouterr().out.count("The data has changed") == 1


def test_a_collapse_is_flagged(quick, capsys):
    assert main([*quick, "model.one_mask=true"]) == 0
    assert "collapsed" in capsys.readouterr().out
    assert read_result(only_run() / "result.json").flags == ["collapsed"]


def test_a_model_that_does_not_train_accepts_steps():
    options = ["model=kmeans", "dataset=two_shapes", "dataset.limit=16", "train.steps=5"]
    result = run(compose_config(options))
    assert (result.steps, result.timing["ms_per_step"]) == (0, None)


SLOTS = ["model=slot_attention", "model.width=4", "model.decoder_width=4", "model.slot_size=8"]


@pytest.mark.parametrize("model", [[], ["model=orthorf", "model.width=4"], SLOTS])
def test_ctrl_c_saves_and_the_resume_is_exact(model, quick, monkeypatch, capsys):
    """An epoch is 12.5 steps."""
    assert main([*quick, *model, "results_dir=whole"]) == 0
    signal_after(monkeypatch, 17, signal.SIGINT)
    assert main([*quick, *model]) == 130
    assert read_checkpoint(only_run()).step == 17
    assert not (only_run() / "result.json").exists()
    assert main([*quick, *model]) == 0
    assert "Resuming from step 17" in capsys.readouterr().out
    assert_same_weights(only_run(), only_run("whole"))
    assert [each["step"] for each in history(only_run())] == [10, 17, 20, 30, 40]


def test_sigterm_saves_and_exits_as_terminated(quick, monkeypatch):
    signal_after(monkeypatch, 17, signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        main(quick)
    assert read_checkpoint(only_run()).step == 17
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_failed_save_leaves_the_checkpoint_before(quick, monkeypatch, capsys):
    options, write = [*quick, "log.checkpoint_seconds=0"], Path.write_bytes
    saves = []

    def fail_half_way(path, content):
        saves.append(path)
        if len(saves) == 3:
            write(path, b"PK\x03\x04")
            raise OSError("No space left on device")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail_half_way)
        assert main(options) == 1
    assert main(options) == main([*options, "results_dir=whole"]) == 0
    assert "Resuming from step 20" in capsys.readouterr().out
    assert_same_weights(only_run(), only_run("whole"))
    assert [each["step"] for each in history(only_run())] == [10, 20, 30, 40]


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(quick, capsys):
    assert main([*quick, "model.nan_from=25", "log.checkpoint_seconds=0"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "nan by step 30" in line and "step 20 is kept" in line
    saved = read_checkpoint(only_run())
    assert saved.step == 20
    assert all(weight.isfinite().all() for weight in saved.weights.values())
    assert not (only_run() / "result.json").exists()


def test_a_second_writer_is_refused(quick, monkeypatch, capsys):
    signal_after(monkeypatch, 17, signal.SIGINT)
    main(quick)
    capsys.readouterr()
    with RunFolder(only_run()).locked():
        assert main(quick) == 1
    assert "Another process" in capsys.readouterr().err
    assert read_checkpoint(only_run()).step == 17


def test_a_checkpoint_of_another_run_is_not_resumed(quick, capsys):
    main(["-m", *quick, "seed=0,1", "split=val"])
    first, second = run_folders()
    (first / "checkpoint.pt").replace(second / "checkpoint.pt")
    assert main([*quick, "seed=1"]) == 1
    assert "another config" in capsys.readouterr().err


def test_a_full_disk_is_one_line_that_names_the_file():
    assert main([*TINY_ORTHORF, "results_dir=fills-the-cache"]) == 0
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000));"
    code += "from benchmark.run import main; exit(main())"
    ended = subprocess.run(
        [sys.executable, "-Bc", code, *TINY_ORTHORF], capture_output=True, text=True
    )
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and "File too large" in line and "checkpoint.pt" in line
    assert not list(only_run().glob("*.pt"))


def test_a_lock_left_where_there_is_no_flock_is_named(quick, monkeypatch, capsys):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)
    signal_after(monkeypatch, 17, signal.SIGINT)
    main(quick)
    with filelock.SoftFileLock(lock := only_run() / ".lock"):
        left = lock.read_text().replace(socket.gethostname(), "another-node")
    lock.write_text(left)
    assert main(quick) == 1
    assert f"remove {lock}" in capsys.readouterr().err
    lock.unlink()
    assert main(quick) == 0


def test_resume_finishes_a_moved_run_with_its_stored_config(quick, monkeypatch, capsys):
    options = [*quick, "model=orthorf", "model.width=2", "protocol=paper"]
    assert main([*options, "results_dir=whole"]) == 0
    signal_after(monkeypatch, 17, signal.SIGINT)
    assert main(options) == 130
    moved = only_run().rename("moved")
    trust = ["resume=moved", "dataset._target_=quick_plugins.Bars"]
    for arguments, words in [
        (trust[:1], "not a registered one"),
        ([*trust, "train.steps=50"], "keeps the training"),
        ([*trust, "model=rf"], "leave out model=rf"),
    ]:
        assert main(arguments) == 1 and words in capsys.readouterr().err
    assert main(trust) == 0
    assert_same_weights(moved, only_run("whole"))
    assert read_result(moved / "result.json").protocol == "paper"


def test_a_short_run_reaches_competition_and_the_gram_loss_or_is_flagged():
    options = [*TINY_ORTHORF, "dataset=mnist_shape", "train.steps=16"]
    assert "warming_up" not in run(compose_config(options)).flags
    assert history(only_run())[-1]["losses"]["gram"] > 0
    assert read_checkpoint(only_run()).weights["ramps"].tolist() == [1, 1]
    assert "warming_up" in run(compose_config([*options, "model.gram_warmup=[10,20]"])).flags


def test_a_model_without_a_recipe_says_so(quick, capsys):
    assert run(compose_config(quick)).recipe == "none"
    assert "denoiser has no recipe" in capsys.readouterr().out


def test_cfg_spells_out_every_option(capsys):
    assert main(["--cfg", "model=rf", "dataset=clevr"]) == 0
    shown = yaml.safe_load(capsys.readouterr().out)
    assert (shown["model"]["views"], shown["dataset"]["size"]) == (1, 128)
