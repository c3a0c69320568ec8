import json

import pytest
from leaderboard_runs import make_result

from benchmark.runs.results import read_result, write_result
from ocl_orthorf import UserError


def test_a_result_comes_back_as_written(tmp_path):
    result = make_result("modèle", split="val", flags=["collapsed"], objects_found=1.25)
    write_result(tmp_path / "result.json", result)
    assert read_result(tmp_path / "result.json") == result
    assert result.trained_on == "mnist_shape"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor_reads_the_same(tmp_path, encoding):
    path = tmp_path / "r.json"
    write_result(path, make_result())
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert read_result(path) == make_result()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 3}, "format_version is 3"),
        ({"seed": "0"}, "seed should be a valid integer, not '0'"),
        ({"metrics": {"mbo": "0.5"}}, "metrics.mbo should be a"),
        ({"metrics": {"mbo": float("inf")}}, "metrics.mbo should be a"),
        ({"timing": []}, "timing should be"),
        ({"flags": [1]}, "flags.0 should be"),
    ],
)
def test_a_wrong_field_is_named_with_the_file(tmp_path, change, cause):
    path = tmp_path / "r.json"
    write_result(path, make_result())
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=rf"r\.json: .*{cause}"):
        read_result(path)
