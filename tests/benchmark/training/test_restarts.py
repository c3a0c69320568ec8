import json
from pathlib import Path

import pytest
import torch
from quick_plugins import Adjustable, Denoiser
from run_files import only_run

from benchmark.datasets import Split
from benchmark.evaluation import diagnosis
from benchmark.run import main
from benchmark.runs.results import read_result
from benchmark.training import restarts
from ocl_orthorf import load_model

pytestmark = pytest.mark.usefixtures("no_figures", "workspace")

JUDGED = ["train.restarts=2", "train.judged_at=[15]"]
LOST = [*JUDGED, "model.one_mask=true"]


def weights(results):
    return load_model(only_run(Path(results)), model_class=Denoiser).state_dict()


def same(one, other):
    return all(torch.equal(value, weights(other)[name]) for name, value in weights(one).items())


def test_a_sound_run_is_left_as_it_is_and_is_judged_without_labels(quick, monkeypatch, capsys):
    judged, evaluate = [], restarts.evaluate
    monkeypatch.setattr(restarts, "evaluate", lambda m, s, **_: judged.append(s) or evaluate(m, s))
    assert main([*quick, *JUDGED, "log.validate_every=20"]) == 0
    assert "masks sound" in capsys.readouterr().out
    assert main([*quick, "results_dir=unjudged"]) == 0
    assert same("results", "unjudged") and read_result(only_run() / "result.json").restarts == []
    (seen,) = judged
    assert isinstance(seen, Split) and seen.labels is None and seen.amodal is None


def test_a_lost_run_starts_again_within_its_budget_and_says_so(quick, capsys):
    assert main([*quick, *LOST]) == 0
    assert "collapsed at step 15. Starting attempt 3 of at most 3" in capsys.readouterr().out
    result = read_result(only_run() / "result.json")
    assert [(each["step"], each["flags"]) for each in result.restarts] == [(15, ["collapsed"])] * 2
    seconds = [each["seconds"] for each in result.restarts] + [result.timing["train_seconds"]]
    assert (result.steps, result.flags) == (40, ["collapsed"]) and sorted({*seconds}) == seconds
    history = map(json.loads, (only_run() / "history.jsonl").read_text().splitlines())
    steps = [(each.get("attempt", 1), each["step"]) for each in history]
    assert steps[:5] == [(1, 10), (1, 15), (2, 10), (2, 15), (3, 10)] and steps[-1] == (3, 40)

    assert main([*quick, *LOST, "train.restarts=1", "results_dir=once"]) == 0
    assert not same("results", "once")


def test_a_models_own_read_out_option_never_decides_the_weights(quick):
    options = [*quick, f"model._target_=quick_plugins.{Adjustable.__name__}"]
    assert main([*options, *LOST]) == 0
    assert main([*options, *JUDGED, "results_dir=plain"]) == 0
    result = read_result(only_run() / "result.json")
    assert (result.restarts, result.flags) == ([], ["collapsed"]) and same("results", "plain")
    assert result.readout_options == {"one_mask": True}
    assert read_result(only_run(Path("plain")) / "result.json").readout_options == {}


@pytest.mark.parametrize(("leniency", "count"), [(1, 2), (2.5, 0)])
def test_a_lenient_judge_lets_a_run_go_on_that_is_still_flagged(
    quick, monkeypatch, leniency, count
):
    measures = dict.fromkeys(diagnosis.LIMITS, 0.0) | {"cut": 0.14, "by_place": 0.4}
    monkeypatch.setattr(diagnosis.Examination, "_measures", lambda _: measures)
    assert main([*quick, *JUDGED, f"train.leniency={leniency}"]) == 0
    result = read_result(only_run() / "result.json")
    assert (len(result.restarts), result.flags) == (count, ["fragmented", "split_by_position"])


@pytest.mark.parametrize("stop", [7, 15, 22])
def test_it_resumes_to_the_same_weights_in_any_attempt(quick, stop, tmp_path):
    options = [*quick, *LOST, f"model.signal_once=[{stop},SIGINT,'{tmp_path}/stopped']"]
    assert main(options) != 0
    assert main(options) == 0
    assert main([*options, "results_dir=unbroken"]) == 0
    assert same("results", "unbroken")
    assert len(read_result(only_run() / "result.json").restarts) == 2


def test_attempts_do_not_repeat_other_seeds():
    seeds = [restarts.attempt_seed(seed, attempt) for seed in range(50) for attempt in range(3)]
    assert len({*seeds}) == len(seeds) and seeds[::3] == list(range(50))
