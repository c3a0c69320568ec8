import csv
from pathlib import Path

import pytest
from leaderboard_runs import add_run, csv_rows, leaderboard, make_config, make_result

from benchmark.configuration import compose_config
from benchmark.configuration.settings import flatten
from benchmark.leaderboard.runs import REFERENCE_DIR, find_runs
from benchmark.roster import GRID_DATASETS, GRID_MODELS
from benchmark.runs.per_image import read_scores
from benchmark.runs.publishing import published_folder
from benchmark.runs.results import write_result

README = Path(__file__).parents[3] / "README.md"


def summary(root, *options, source="yours"):
    return csv_rows(root, "part=summary", "metrics=ari_fg", *options, source=source)


@pytest.mark.parametrize("format", ["md", "terminal", "latex", "html"])
def test_the_summary_comes_first(tmp_path, format):
    add_run(tmp_path)
    leaderboard(tmp_path, f"format={format}", "source=yours", f"out={tmp_path / 'board'}")
    text = (tmp_path / "board").read_text("utf-8")
    table = "MNIST\\&Shape, test" if format == "latex" else "mnist_shape, test"
    assert text.index("Summary: ARI") < text.index(table)


def test_a_csv_file_has_the_summary_and_the_seeds_beside_it(tmp_path):
    for seed, flags in enumerate([[], ["collapsed"]]):
        add_run(tmp_path, seed=seed, ari=0.25 + seed / 2, flags=flags)
    leaderboard(tmp_path, "format=csv", "source=yours", f"out={tmp_path / 'b.csv'}")
    rows, seeds, overview = (
        list(csv.DictReader((tmp_path / f"b{part}.csv").read_text().splitlines()))
        for part in ("", "-seeds", "-summary")
    )
    assert [row["ari_fg"] for row in rows] == [overview[0]["mnist_shape"]] == ["0.5"]
    assert [(each["seed"], each["ari_fg"], each["flags"]) for each in seeds] == [
        ("0", "0.25", ""),
        ("1", "0.75", "collapsed"),
    ]
    (tmp_path / "b.csv").unlink()
    leaderboard(tmp_path, "format=csv", f"out={tmp_path / 'b.csv'}", status=1)


def test_a_line_is_never_chosen_by_its_score(tmp_path):
    run = add_run(tmp_path, ari=0.25)
    better = make_result(ari=0.75, readout_options={"views": 8})
    write_result(run / "evaluations/views/result.json", better)
    add_run(tmp_path, ari=0.9, config=make_config(width=9), changed=["model.width"])
    add_run(tmp_path, ari=1.0, trained_on="sem")
    assert [(each["settings"], each["mnist_shape"]) for each in summary(tmp_path)] == [("", "0.25")]


def test_a_line_keeps_one_setting_on_all_datasets(tmp_path):
    add_run(tmp_path, ari=0.25)
    for dataset in "mnist_shape", "shapes":
        config = make_config(dataset=dataset, steps=5)
        add_run(tmp_path, dataset=dataset, config=config, changed=["train.steps"])
    (line,) = summary(tmp_path)
    assert (line["settings"], line["mnist_shape"], line["shapes"]) == ("steps=5", "0.5", "0.5")


def test_named_scenes_do_not_pass_for_the_default(tmp_path):
    assert compose_config([])["changed"] == []
    add_run(tmp_path, changed=compose_config(["scenes=kinds"])["changed"])
    assert summary(tmp_path)[0]["settings"] == csv_rows(tmp_path)[0]["settings"] == "scenes=kinds"


def test_bare_scores_repeat_the_usual_ones_only_without_extras(tmp_path):
    extras = {"readout_options": {"split_pieces": True}}
    add_run(tmp_path, "plain", ari=0.25)
    add_run(tmp_path, "older", **extras)
    add_run(tmp_path, "split", metrics={"ari_fg": 0.75, "ari_fg_bare": 0.125}, **extras)
    bare = {row["model"]: row["ari_fg_bare"] for row in csv_rows(tmp_path)}
    assert bare == {"plain": "0.25", "older": "", "split": "0.125"}


def test_a_result_that_no_protocol_changes_stands_in_both_tables(tmp_path):
    add_run(tmp_path, "axes", protocols_agree=True)
    add_run(tmp_path, "clusters")
    assert {row["protocol"] for row in csv_rows(tmp_path)} == {"fair"}
    add_run(tmp_path, "clusters", protocol="paper", ari=0.75)
    rows = [row for row in csv_rows(tmp_path) if row["protocol"] == "paper"]
    assert [(row["model"], row["ari_fg"]) for row in rows] == [
        ("clusters", "0.75"),
        ("axes", "0.5"),
    ]


def test_the_readme_shows_the_shipped_summary(tmp_path):
    table = leaderboard(tmp_path, "part=summary", "metrics=ari_fg").split("\n\n")[1]
    heading, _, *lines = (line.replace("|", " ").split() for line in table.splitlines())
    assert (heading[1:], [line[0] for line in lines]) == ([*GRID_DATASETS], [*GRID_MODELS])
    assert table in README.read_text("utf-8")


@pytest.mark.parametrize("model", GRID_MODELS)
def test_what_the_grid_shipped_is_of_todays_recipes_and_has_its_scores(model):
    runs = [
        run
        for run in find_runs(REFERENCE_DIR, "reference")
        if (run.result.model, run.result.recipe) == (model, "fast")
        and run.folder == published_folder(REFERENCE_DIR, run.result)
    ]
    assert runs
    for run in runs:
        assert len(read_scores(run.folder, run.result)["ari_fg"]) == run.result.test_images
        config = compose_config([f"model={model}", f"dataset={run.result.dataset}"])
        stored = flatten(run.result.config) | flatten({"model": run.result.readout_options})
        assert any(
            all(stored.get(key, value) == value for key, value in options(config, changes).items())
            for changes in [{}, *config.get("by_scenes", {}).values()]
        ), run.folder


def options(config, changes):
    wanted = flatten({key: config[key] | changes.get(key, {}) for key in ("model", "train")})
    return {key: value for key, value in wanted.items() if key not in changes.get("unset", ())}
