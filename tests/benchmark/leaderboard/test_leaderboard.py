import json
import shutil
import subprocess
import sys

import pytest
import yaml
from leaderboard_runs import add_examples, add_run, csv_rows, leaderboard, make_config, make_result

from benchmark.leaderboard import __main__ as command
from benchmark.leaderboard.runs import REFERENCE_DIR
from benchmark.runs.results import read_result, write_result


@pytest.fixture(autouse=True)
def reference(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("reference")
    monkeypatch.setattr(command, "REFERENCE_DIR", folder)
    return folder


def add_unfinished(root, model, seed, split="test"):
    folder = root / f"{model}-{seed}"
    folder.mkdir()
    config = {**make_config(model), "recipe": "fast", "protocol": "fair", "split": split}
    (folder / "config.yaml").write_text(
        yaml.safe_dump({**config, "seed": seed, "format_version": 1})
    )
    return folder


def test_seeds_are_pooled_and_flagged_ones_count(tmp_path):
    add_run(tmp_path, seed=0, ari=0.9, seconds=10)
    add_run(tmp_path, seed=1, ari=0.8, seconds=20)
    add_run(tmp_path, seed=2, ari=0.1, seconds=60, flags=["collapsed"])
    (row,) = csv_rows(tmp_path)
    assert float(row["ari_fg"]) == pytest.approx(0.6)
    assert float(row["ari_fg_std"]) == pytest.approx(0.19**0.5)
    assert (row["seeds"], row["train_seconds"], row["mse"]) == ("3", "30.0", "")
    assert row["notes"] == "1 of 3 collapsed"
    assert "0.600 ± 0.436" in leaderboard(tmp_path)


@pytest.mark.parametrize(
    ("difference", "tables", "label"),
    [
        ({"protocol": "paper"}, 2, "paper protocol"),
        ({"split": "val"}, 2, "val split"),
        ({"dataset_fingerprint": "def"}, 2, "fingerprint def"),
        ({"config": make_config(components=7)}, 1, "components=7"),
        ({"config": make_config(steps=5), "steps": 5}, 1, "steps=5"),
        ({"config": make_config() | {"backbone": {"name": "dino"}}}, 1, "backbone.name=dino"),
        ({"steps": 50}, 1, "steps=50"),
        ({"recipe": "paper", "config": make_config(width=9)}, 1, "recipe=paper"),
        ({"model_version": "2"}, 1, "version=2"),
        ({"adjusted": {"slots": 7}}, 1, "scoring.slots=7"),
        ({"readout_options": {"views": 8}}, 1, "views=8"),
        ({"config": make_config(num_objects=7)}, 1, "num_objects=7"),
        ({"readout": "kmeans"}, 1, "readout=kmeans"),
        ({"trained_on": "sem_noisy"}, 1, "sem_noisy"),
        ({"training_fingerprint": "def"}, 1, "training_fingerprint=def"),
        ({"test_images": 10}, 1, "10 images only"),
    ],
)
def test_runs_that_differ_are_never_pooled_and_say_how(tmp_path, difference, tables, label):
    add_run(tmp_path, ari=0.25)
    add_run(tmp_path, ari=0.75, seed=1, **difference)
    assert sorted(row["ari_fg"] for row in csv_rows(tmp_path)) == ["0.25", "0.75"]
    text = leaderboard(tmp_path, "source=yours", "part=tables")
    assert (text.count("## "), text.count(label)) == (tables, 1)


def test_labels_hold_only_what_differs_and_sort_by_number(tmp_path):
    for components in (20, 5, 8):
        add_run(tmp_path, config=make_config(components=components, width=64), ari=components / 20)
    by_name = [row["settings"] for row in csv_rows(tmp_path, "sort=name")]
    assert by_name == ["components=5", "components=8", "components=20"]
    assert [row["settings"] for row in csv_rows(tmp_path)] == by_name[::-1]


def test_zero_is_the_same_setting_however_it_was_typed(tmp_path):
    add_run(tmp_path, config=make_config(gram_weight=0))
    add_run(tmp_path, config=make_config(gram_weight=0.0), seed=1)
    assert [row["seeds"] for row in csv_rows(tmp_path)] == ["2"]


def test_a_seed_counts_once(tmp_path, capsys):
    first = add_run(tmp_path)
    shutil.copytree(first, tmp_path / "x-copy")
    (tmp_path / "loop").symlink_to(tmp_path)
    write_result(first / "evaluations/again/result.json", make_result(ari=0.9))
    (row,) = csv_rows(tmp_path)
    assert (row["seeds"], row["ari_fg"]) == ("1", "0.5")
    assert "again repeats seed 0" in capsys.readouterr().err


def test_a_score_that_some_seeds_lack_says_so(tmp_path):
    add_run(tmp_path, ari=0.99961)
    add_run(tmp_path, ari=None, seed=1)
    assert "0.9996 (1 of 2)" in leaderboard(tmp_path)


def test_times_come_with_their_hardware(tmp_path):
    shared = {"runs_at_once": 8, "processes": 1}
    add_run(tmp_path, environment={"device": "H100", "step": "bf16, fused kernels"} | shared)
    assert "Scored on 1,000 images. Trained on H100, bf16, 8 runs at once." in leaderboard(tmp_path)
    add_run(tmp_path, "rf", environment={"device": "CPU"})
    assert "| H100, bf16, 8 runs at once |" in leaderboard(tmp_path)


def test_missing_runs_are_shown(tmp_path):
    add_run(tmp_path)
    add_run(tmp_path, "cae", "shapes")
    add_unfinished(tmp_path, "orthorf", 1)
    add_unfinished(tmp_path, "rf", 3)
    rows = {row["model"]: (row["seeds"], row["notes"]) for row in csv_rows(tmp_path)}
    assert rows["orthorf"] == ("1", "unfinished: seed 1")
    assert rows["rf"] == ("0", "unfinished: seed 3")
    assert "Missing, though run on other data: cae." in leaderboard(tmp_path)


def test_a_run_scored_on_val_alone_is_finished(tmp_path):
    folder = add_unfinished(tmp_path, "orthorf", 0, "val")
    write_result(folder / "evaluations/val/result.json", make_result(split="val"))
    assert [(row["split"], row["notes"]) for row in csv_rows(tmp_path)] == [("val", "")]


@pytest.mark.parametrize("content", [b"", b'{"format_version": 1, "mod', b"[]", b"\xff\x00\xfe"])
def test_a_damaged_file_is_named_and_skipped(tmp_path, capsys, content):
    add_run(tmp_path)
    damaged = add_run(tmp_path, seed=1) / "result.json"
    damaged.write_bytes(content)
    assert [row["seeds"] for row in csv_rows(tmp_path)] == ["1"]
    (line,) = capsys.readouterr().err.splitlines()
    assert str(damaged) in line


def test_shipped_and_published_rows_stand_beside_and_apart(tmp_path, reference):
    for protocol in ("fair", "paper"):
        add_run(tmp_path, dataset="shapes", protocol=protocol, ari=0.25)
        add_run(reference, dataset="shapes", protocol=protocol, seed=1, ari=0.75)
    add_run(reference, dataset="sem")
    rows = csv_rows(tmp_path, "model=orthorf", source="yours,reference,paper")
    assert [(row["protocol"], row["source"], row["ari_fg"]) for row in rows] == [
        ("fair", "reference", "0.75"),
        ("fair", "yours", "0.25"),
        ("paper", "reference", "0.75"),
        ("paper", "yours", "0.25"),
        ("paper", "paper", "0.833"),
    ]
    text = leaderboard(tmp_path, "part=tables")
    assert (text.count("**0.750**"), text.count("**")) == (2, 4)


def test_the_papers_mnist_rows_never_join_the_embedded_dataset(tmp_path):
    add_run(tmp_path, protocol="paper")
    rows = csv_rows(tmp_path, source="yours,paper")
    places = {(row["source"], row["dataset"]) for row in rows}
    assert places == {("yours", "mnist_shape"), ("paper", "mnist_shape_full")}


def test_published_cross_tests_say_what_they_were_trained_on(tmp_path):
    rows = csv_rows(tmp_path, "dataset=sem,sem_noisy", "model=orthorf", source="paper")
    assert {(row["trained_on"], row["dataset"]): row["ari_fg"] for row in rows} == {
        ("sem", "sem"): "0.991",
        ("sem", "sem_noisy"): "0.984",
        ("sem_noisy", "sem"): "0.761",
        ("sem_noisy", "sem_noisy"): "0.836",
    }


def test_every_shipped_result_reads_and_is_of_the_test_split():
    paths = list(REFERENCE_DIR.rglob("result.json"))
    if not paths:
        pytest.skip("no reference rows are shipped")
    assert {read_result(path).split for path in paths} == {"test"}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("model=orthrf", "Did you mean: orthorf"),
        ("dataset=mnist_shap", "Did you mean: mnist_shape"),
        ("format=tex", "Did you mean: latex"),
        ("metrics=arifg", "Did you mean: ari_fg"),
        ("split=val", "No result matches"),
        ("results_dir=nowhere", "nowhere does not exist"),
    ],
)
def test_a_wrong_option_gets_one_line(tmp_path, capsys, option, message):
    add_run(tmp_path)
    leaderboard(tmp_path, option, status=1)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_users_file_is_replaced_only_when_asked(tmp_path):
    add_run(tmp_path)
    notes = tmp_path / "notes.md"
    notes.write_text("mine")
    leaderboard(tmp_path, f"out={notes}", status=1)
    assert notes.read_text() == "mine"
    leaderboard(tmp_path, f"out={notes}", "overwrite=true")
    assert notes.read_text("utf-8") == leaderboard(tmp_path)


def test_ten_thousand_results_fill_a_page_without_torch(tmp_path):
    options = {f"option_{index}": index for index in range(25)}
    for row in range(500):
        model, dataset = f"model{row % 10}", f"data{row // 100}"
        config = make_config(model, dataset, width=row, **options)
        stored = {"format_version": 2, **dict(make_result(model, dataset, config=config))}
        for seed in range(20):
            (folder := tmp_path / f"{row}-{seed}").mkdir()
            (folder / "result.json").write_text(json.dumps(stored | {"seed": seed}))
    add_examples(tmp_path / "0-0")
    script = f"""
import sys
from benchmark.leaderboard.__main__ import main, Path
main(Path({str(tmp_path)!r}), "html")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (tmp_path / "leaderboard.html").read_text("utf-8").count('data-number="20"') == 500


@pytest.mark.parametrize("known", [{"dataset_options": {"limit": 2}}, {}])
def test_a_limited_run_has_its_own_table_apart_from_the_papers(tmp_path, known):
    add_run(tmp_path, dataset="shapes", protocol="paper", test_images=2, **known)
    tables = leaderboard(tmp_path, "part=tables").split("## ")[1:]
    assert sorted(("| yours" in each, "| paper" in each) for each in tables) == [(0, 1), (1, 0)]
    assert ("shapes (limit=2), test" in "".join(tables)) == bool(known)


def test_each_shipped_row_on_shapes_says_what_it_used(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "REFERENCE_DIR", REFERENCE_DIR)
    rows = csv_rows(
        tmp_path, "dataset=shapes", "protocol=paper", "model=orthorf", source="reference"
    )
    assert all(row["hardware"] for row in rows)
    assert all(words in rows[0]["settings"] for words in ("split_pieces=true", "views=8"))
