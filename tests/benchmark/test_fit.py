import numpy as np
import pytest
import torch
from run_files import only_run

import benchmark
from benchmark import evaluate
from benchmark.cli import run_command
from benchmark.datasets import create_dataset
from benchmark.runs.results import read_result
from benchmark.training.step import TrainStep
from ocl_orthorf import UserError, load_model

pytestmark = [
    pytest.mark.usefixtures("no_figures", "workspace"),
    pytest.mark.filterwarnings("ignore:This model is collapsed"),
]


@pytest.fixture(scope="module")
def images():
    return np.array(create_dataset("two_shapes", limit=16).split("train").images)


def fit(images, *model, **options):
    tiny = {"num_objects": 2, "steps": 4, "width": 2, "batch_size": 4, "device": "cpu"}
    return benchmark.fit(images, *model, **tiny | options)


def test_any_form_of_the_images_trains_the_same_model_and_leaves_no_file(images, workspace):
    expected = fit(images).state_dict()
    floats = torch.from_numpy(images) / 255
    for form in (images[:, 0], images.transpose(0, 2, 3, 1), floats, floats.double(), images > 0):
        torch.testing.assert_close(fit(form).state_dict(), expected, rtol=0, atol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(fit(images, seed=1).state_dict(), expected)
    assert not list(workspace.iterdir())


@pytest.mark.parametrize("name", ["orthorf", "rf", "cae", "slot_attention"])
def test_a_fitted_model_is_saved_loaded_and_scored(images, name):
    model = fit(images, name, **{"train.learning_rate": np.float32(0.5) / 100})
    model.save("mine.pt")
    assert torch.equal(load_model("mine.pt").segment(images).labels, model.segment(images).labels)
    assert run_command(evaluate.main, ["run=mine.pt"]) == 1
    options = ["dataset=two_shapes", "dataset.limit=4", "out=out"]
    assert run_command(evaluate.main, ["run=mine.pt", *options]) == 0
    result = read_result("out/result.json")
    assert (result.trained_on, result.steps, result.model_version) == ("arrays", 4, "1")


def test_it_takes_the_default_recipe_and_keeps_a_run_where_asked(images, monkeypatch):
    first = fit(images, steps=25, results_dir="results")
    assert first.steps_to_warm_up() == 3 and first.aids.positive_output
    assert only_run().name.startswith("orthorf-arrays-fast-seed0-")
    monkeypatch.setattr(TrainStep, "advance", lambda self: pytest.fail("It trained again"))
    again = fit(images, steps=25, results_dir="results", readout="kmeans")
    torch.testing.assert_close(again.state_dict(), first.state_dict())
    assert (again.readout, again.training) == ("kmeans", False)


def test_a_collapse_is_a_warning(images):
    with pytest.warns(UserWarning, match="collapsed"):
        benchmark.fit(images, "kmeans", num_objects=2)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda x: x.astype("f4"), {}, "0 to 255"),
        (lambda x: x.astype("u2"), {}, "uint16"),
        (lambda x: x * np.nan, {}, "nan"),
        (lambda x: x[0, 0], {}, "shape"),
        (lambda x: x[:0], {}, "shape"),
        (lambda x: x, {"num_objects": 0}, "num_objects"),
        (lambda x: x, {"num_objects": 2.5}, "num_objects"),
        (lambda x: x, {"widht": 4}, "Did you mean: width"),
        (lambda x: x, {"steps": "many"}, "train.steps"),
        (lambda x: x, {"dataset": "sem"}, "in place of a dataset"),
    ],
)
def test_bad_input_is_named(images, change, options, words):
    with pytest.raises(UserError, match=words):
        fit(change(images), **options)


def test_the_callers_random_numbers_go_on(images):
    before = np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    fit(images)
    assert (np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()) == before
