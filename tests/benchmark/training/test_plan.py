import numpy as np
import pytest
from PIL import Image
from run_files import only_run

from benchmark.cli import run_command
from benchmark.evaluate import main as evaluate
from benchmark.run import main
from benchmark.runs.results import read_result
from ocl_orthorf import load_model

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def folder(workspace):
    ids = np.arange(1, 145, dtype=np.uint16).reshape(12, 12)
    labels = np.kron(ids, np.pad(np.ones((5, 5), np.uint16), 3))
    (workspace / "data").mkdir()
    for index in range(3):
        Image.fromarray(np.uint16(900) * (labels > 0)).save(f"data/{index}.tif")
        Image.fromarray(labels).save(f"data/{index}_mask.tif")
    return ["dataset=folder", "dataset.path=data", "device=cpu"]


@pytest.mark.parametrize(
    "options", ["dataset.size=1024 model.width=512", "model.num_objects=3000 train.batch_size=256"]
)
def test_what_cannot_fit_is_refused_before_it_is_built(folder, capsys, workspace, options):
    assert (
        main(
            [*folder, "dataset.fit=resize", "scenes=other", "train.compile=false", *options.split()]
        )
        == 1
    )
    assert " GB. Lower dataset.size" in capsys.readouterr().err
    assert not (workspace / "results").exists()


def test_a_run_says_and_stores_what_it_chose_and_scores_whole_fields(folder, capsys):
    assert main([*folder, "model=sprites", "dataset.size=16", "train.steps=200"]) == 0
    said = capsys.readouterr().out
    for part in ("16×16 tiles, 1 channel", "1 test", "num_objects=4", "parameters", "take about"):
        assert part in said
    result = read_result(only_run() / "result.json")
    assert (result.dataset_options["fit"], result.dataset_options["peak"]) == ("tile", 1)
    assert result.metrics["miou"] > 0.99 and result.metrics["mask_count"] == 144
    assert load_model(only_run()).image_shape == (1, 16, 16)
    assert run_command(evaluate, [f"run={only_run()}", "analysis=true"]) == 0
    assert "changed" not in capsys.readouterr().err
