import csv
import io

import numpy as np
import pytest
from leaderboard_runs import add_run, add_scored, csv_rows, leaderboard
from scipy import stats

from benchmark.leaderboard.pooling import Row, Summary
from benchmark.leaderboard.statistics import difference, interval


def row_of(scores):
    """From [seeds, images]."""
    means = scores.mean(1)
    spread = means.std(ddof=1) if len(means) > 1 else None
    row = Row("m", "yours", "d", scores={"ari_fg": Summary(means.mean(), spread, len(means))})
    row.per_image = {"ari_fg": scores.mean(0)}
    return row


def compared(root, *options):
    text = leaderboard(root, "source=yours", "format=csv", "metrics=ari_fg", *options)
    return list(csv.DictReader(io.StringIO(text)))


def test_one_seed_gives_the_paired_t_test():
    one, other = np.random.default_rng(0).random((2, 1, 30))
    found, expected = (
        difference(row_of(one), row_of(other), "ari_fg"),
        stats.ttest_rel(*one, *other),
    )
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(expected.confidence_interval())


def test_images_that_score_alike_give_welchs_test():
    one, other = np.array([0.5, 0.6, 0.9]), np.array([0.2, 0.25, 0.3, 0.4])
    found = difference(*(row_of(each[:, None].repeat(5, 1)) for each in (one, other)), "ari_fg")
    assert found.p == pytest.approx(stats.ttest_ind(one, other, equal_var=False).pvalue)


@pytest.mark.parametrize("sizes", [(0.05, 0.01, 0.01), (0.001, 0.1, 0.01), (0.001, 0.001, 0.1)])
def test_the_interval_holds_the_true_mean_often_enough(sizes):
    random, covered = np.random.default_rng(0), []
    for _ in range(1000):
        noises = zip(sizes, [(3, 1), (1, 200), (3, 200)], strict=True)
        low, high = interval(row_of(0.5 + sum(random.normal(0, *n) for n in noises)), "ari_fg")
        covered.append(low < 0.5 < high)
    assert 0.92 < np.mean(covered) < 0.999


def test_bold_is_what_cannot_be_told_from_the_best_and_is_not_flagged(tmp_path):
    random = np.random.default_rng(0)
    hardness = random.random(400) / 2
    add_scored(tmp_path, "best", hardness + 0.3)
    add_scored(tmp_path, "close", hardness + 0.299 + np.resize([0.1, -0.1], 400))
    add_scored(tmp_path, "always_behind", hardness + 0.298)
    add_scored(tmp_path, "flagged", hardness + 0.3, flags=["fragmented"])
    for seed, level in enumerate([0.1, 0.29, 0.3]):
        add_scored(tmp_path, "unsteady", hardness + level, seed=seed)
    lines = leaderboard(tmp_path, "source=yours", "part=tables").splitlines()
    bold = {line.split()[1] for line in lines if "**" in line}
    assert bold == {"best", "close", "unsteady"}


def test_two_rows_are_compared_image_by_image(tmp_path):
    add_scored(tmp_path, "a", [0.5, 0.75, 1.0, np.nan, 0.25])
    add_scored(tmp_path, "b", [0.25, 0.5, 0.5, np.nan, 0.5])
    (line,) = compared(tmp_path, "compare=a,b")
    expected = stats.ttest_rel([0.5, 0.75, 1.0, 0.25], [0.25, 0.5, 0.5, 0.5])
    numbers = [float(line[key]) for key in ("Difference", "p", "First ahead", "Second ahead")]
    assert numbers == pytest.approx([0.1875, expected.pvalue, 0.75, 0.25])
    assert line["Verdict"] == "not distinguishable"


def test_rows_of_one_model_are_chosen_by_their_settings(tmp_path):
    for views in (2, 4, 8):
        add_scored(tmp_path, "a", np.full(9, views / 8), readout_options={"views": views})
    assert len(compared(tmp_path, "compare=a,a")) == 3
    (line,) = compared(tmp_path, "compare=a:views=2,a:views=8")
    assert float(line["Difference"]) == -0.75


def test_without_seeds_or_images_nothing_is_claimed(tmp_path):
    add_run(tmp_path, "a", ari=0.6)
    add_run(tmp_path, "b", ari=0.5)
    (line,) = compared(tmp_path, "compare=a,b")
    assert (line["p"], line["Verdict"]) == ("", "no spread is known")
    assert csv_rows(tmp_path)[0]["ari_fg_low"] == ""


def test_scores_of_another_result_are_named_and_not_used(tmp_path, capsys):
    folder = add_scored(tmp_path, "a", [0.1, 0.2, 0.3])
    (add_scored(tmp_path, "b", [0.5, 0.7, 0.9]) / "scores.npz").replace(folder / "scores.npz")
    assert {row["ari_fg_low"] for row in csv_rows(tmp_path)} == {""}
    assert "not of the result beside it" in capsys.readouterr().err


def test_an_older_result_gains_an_interval_from_being_scored_again(tmp_path):
    older = add_run(tmp_path, "a", ari=0.5, test_images=3)
    add_scored(older / "evaluations", "a", [0.25, 0.5, 0.75])
    (row,) = csv_rows(tmp_path)
    assert (row["seeds"], float(row["ari_fg_low"])) == ("1", pytest.approx(-0.121, abs=1e-3))
