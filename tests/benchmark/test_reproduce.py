import pytest

from benchmark import pipeline, reproduce
from benchmark.cli import run_command
from benchmark.configuration import compose_section, compose_sweep
from benchmark.runs.results import read_result

TINY = ["train.steps=2", "train.batch_size=2", "dataset.limit=4", "model.width=4"]


@pytest.fixture
def scorings(tmp_path, monkeypatch):
    """Runs a table for one tiny OrthoRF, and gives its results under the paper's protocol."""
    monkeypatch.setattr(reproduce, "compose_sweep", lambda given: compose_sweep(given + TINY))
    monkeypatch.setattr(
        reproduce, "compose_section", lambda name, given: compose_section(name, [*given, TINY[2]])
    )
    monkeypatch.setattr(pipeline, "save_masks_figure", lambda examples, path: None)

    def of(table):
        options = [f"table={table}", "seeds=1", "models=orthorf", f"results_dir={tmp_path}"]
        assert run_command(reproduce.main, options) == 0
        results = map(read_result, tmp_path.glob("**/result.json"))
        return [result for result in results if result.protocol == "paper"]

    return of


def test_the_ablation_has_four_cells_beside_the_papers(scorings, capsys):
    models = [result.config["model"] for result in scorings("ablation")]
    cells = sorted((model["competition"], model["gram_weight"]) for model in models)
    assert cells == [(False, 0), (False, 0.1), (True, 0), (True, 0.1)]
    assert "0.9995" in capsys.readouterr().out


def test_sem_is_scored_both_ways(scorings):
    pairs = {(result.trained_on, result.dataset) for result in scorings("sem")}
    assert pairs == {(a, b) for a in ("sem", "sem_noisy") for b in ("sem", "sem_noisy")}


def test_shapes_is_scored_with_and_without_splitting(scorings):
    assert {
        (each.readout_options.get("split_pieces"), each.readout_options.get("views"))
        for each in scorings("shapes")
    } == {(True, 8), (None, None)}


def test_a_finished_table_is_not_scored_again(scorings, monkeypatch):
    first = scorings("sem")
    monkeypatch.setattr(pipeline, "evaluate", lambda *_: pytest.fail("It scored again"))
    assert scorings("sem") == first
