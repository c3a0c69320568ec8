import subprocess
import sys
from pathlib import Path

import pytest

from benchmark.cli import run_command
from benchmark.configuration import compose_config, compose_sweep, search
from benchmark.run import main
from ocl_orthorf import UserError
from ocl_orthorf.options import Section
from ocl_orthorf.registry import MODELS

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("model=orthof", ["'orthof'", "orthorf"]),
        ("dataset=mnist_shap", ["'mnist_shap'", "mnist_shape"]),
        ("recipe=papr", ["'papr'", "paper"]),
        ("modle=rf", ["'modle'", "model"]),
        ("steps=5", ["'steps'", "train.steps"]),
        ("train.step=5", ["'train.step'", "train.steps"]),
        ("+train.step=5", ["'step'", "steps"]),
        ("model.widht=8", ["'widht'", "width"]),
        ("dataset.limt=8", ["'limt'", "limit"]),
        ("model.width=wide", ["width", "int", "'wide'"]),
        ("model.foreground_margin=-1", ["foreground_margin", "-1"]),
        ("model.foreground_margin=nan", ["foreground_margin", "nan"]),
        ("model.foreground_margin=25", ["foreground_margin", "25"]),
        ("model.amodal_threshold=-1", ["amodal_threshold", "-1"]),
        ("model.gram_weight=nan", ["gram_weight", "nan"]),
        ("model.output_shift=inf", ["output_shift", "inf"]),
        ("model.width=true", ["width", "True"]),
        ("model.gram_warmup=[5]", ["gram_warmup", "first step"]),
        ("model.gate_shift=2", ["gate_shift"]),
        ("dataset.limit=true", ["limit", "True"]),
        ("train.learning_rate=nan", ["train.learning_rate", "nan"]),
        ("train.batch_size=true", ["train.batch_size", "True"]),
        ("resume=nowhere", ["nowhere"]),
        ("train.steps=-1", ["steps", "-1"]),
        ("train.steps=many", ["steps", "'many'"]),
        ("train.schedule=cosin", ["'cosin'", "cosine"]),
        ("protocol=fiar", ["'fiar'", "fair"]),
        ("split=train", ["'train'", "val"]),
        ("device=cdua", ["'cdua'", "cuda"]),
        ("device=cuda:99", ["cuda:99"]),
        ("seed=-1", ["seed", "-1"]),
        ("seed=0,1", ["-m"]),
        ("model=rf,cae", ["-m"]),
        ("seed=", ["seed"]),
        ("~seed", ["seed"]),
        ("seed=${nothing}", ["nothing"]),
        ("seed", ["key=value"]),
        ("--seed=1", ["key=value"]),
        ("wandb=true", ["wandb.mode"]),
        ("wandb.mode=ofline", ["'ofline'", "offline"]),
        ("log.validate_every=often", ["log.validate_every"]),
        ("dataset=npz", ["dataset.path"]),
        ("backbone.name=resnet18", ["backbone=dino"]),
        ("config_dir=nowhere", ["nowhere"]),
        ("hydra/launcher=submitit_local", ["-m"]),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(argument, words, capsys, workspace):
    assert main(["dataset=two_shapes", "dataset.limit=16", "train.steps=1", argument]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert all(word in line for word in words), line
    assert not list(workspace.iterdir())


def test_help_lists_models_and_datasets_without_loading_torch():
    code = "import sys; from benchmark.run import main; main(['-h']); exit('torch' in sys.modules)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert {"orthorf", "slot_attention", "four_shapes", "coco"} <= set(shown.stdout.split())


@pytest.mark.parametrize("name", ["données 2024", "007", "a=b", "a,b", "run (1)", "true"])
def test_a_path_needs_no_quoting(name, workspace):
    config = compose_config(["dataset=npz", f"dataset.path={name}", f"results_dir={name}"])
    assert (config["dataset"]["path"], config["results_dir"]) == (str(workspace / name), name)


def test_a_sweep_has_every_combination():
    configs = compose_sweep(["model=rf,orthorf", "seed=range(0,2)", "+note=[1,2]"])
    found = [(each["model"]["name"], each["seed"], each["note"]) for each in configs]
    assert found == [(model, seed, [1, 2]) for model in ("rf", "orthorf") for seed in (0, 1)]
    assert configs[3] == compose_config(["model=orthorf", "seed=1", "+note=[1,2]"])


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))


def test_a_plug_in_brings_its_yaml_without_being_imported(workspace, monkeypatch, request):
    write(workspace / "theirs/__init__.py", "raise RuntimeError('broken')")
    write(workspace / "theirs/configs/model/theirs.yaml", "name: theirs\ndepth: 3")
    write(
        workspace / "theirs/configs/model_recipe/fast/theirs.yaml",
        "# @package _global_\ntrain: {steps: 77}",
    )
    write(workspace / "theirs-1.dist-info/METADATA", "Name: theirs\nVersion: 1")
    write(
        workspace / "theirs-1.dist-info/entry_points.txt",
        "[ocl_orthorf.configs]\ntheirs = theirs.configs\ngone = not_installed.configs",
    )
    monkeypatch.syspath_prepend(workspace)
    search.config_loader.cache_clear()
    request.addfinalizer(search.config_loader.cache_clear)
    config = compose_config(["model=theirs"])
    assert (config["model"], config["train"]["steps"]) == ({"name": "theirs", "depth": 3}, 77)


def test_a_registered_model_needs_no_yaml(monkeypatch):
    monkeypatch.setitem(MODELS._registered, "bare", object)
    assert compose_config(["model=bare", "model.depth=3"])["model"] == {"name": "bare", "depth": 3}


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_users_recipe_replaces_the_built_in_one(start):
    text = start + "# @package _global_\r\ntrain:\r\n  steps: 77\r\n"
    write(Path("mine/pair_recipe/fast/orthorf-mnist_shape.yaml"), text)
    assert compose_config(["config_dir=mine"])["train"]["steps"] == 77


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("a: [1", "utf-8"), ("a: 1\na: 2", "utf-8"), ("- 1", "utf-8"), ("a: 1", "utf-16")],
)
def test_a_broken_yaml_file_is_named(text, encoding, capsys):
    write(Path("mine/model/broken.yaml"), text, encoding)
    assert main(["--config-dir", "mine", "model=broken"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "broken" in line


def test_a_yaml_file_is_never_silently_without_effect():
    options = ["config_dir=mine", "+experiment=short"]
    path = Path("mine/experiment/short.yaml")
    write(path, "# @package _global_\ndefaults: [override /model: rf]\ntrain: {steps: 77}")
    config = compose_config(options)
    assert (config["model"]["name"], config["train"]["steps"]) == ("rf", 77)
    headed = "# @package _global_\n"
    for text, hint in [
        ("train: {steps: 7}", "@package"),
        (headed + "trian: 1", "train"),
    ]:
        write(path, text)
        with pytest.raises(UserError, match=hint):
            compose_config(options)


def test_other_commands_get_typed_options_and_sections(capsys):
    received = []

    def command(
        run: Path,
        dataset: Section | None = None,
        sizes: list[int] | None = None,
        limit: int | None = 3,
        overwrite: bool = False,
    ):
        """Does a thing."""
        received.append((run, dataset, sizes, limit, overwrite))

    options = ["run=a b", "dataset=sem", "dataset.limit=4", "sizes=1,2", "limit=null"]
    assert run_command(command, [*options, "overwrite=true"]) == 0
    assert received == [(Path("a b"), {"name": "sem", "limit": 4}, [1, 2], None, True)]
    for arguments, word in [([], "run="), (["rnu=a"], "run"), (["run=a", "limit=x"], "int")]:
        assert run_command(command, arguments) == 1
        assert word in capsys.readouterr().err
    assert run_command(command, ["--help"]) == 0
    assert "Does a thing." in capsys.readouterr().out
