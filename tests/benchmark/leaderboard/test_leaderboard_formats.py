import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from leaderboard_runs import AWKWARD_NAMES, add_examples, add_run, csv_rows, leaderboard
from markdown_it import MarkdownIt

from benchmark.leaderboard.board import Selection, build_tables
from benchmark.leaderboard.comparison import compare
from benchmark.leaderboard.latex import escape
from benchmark.leaderboard.runs import find_runs

SHOWN_NAMES = [*AWKWARD_NAMES[:-1], r"two\nlines\x1b[31m"]


@pytest.fixture
def awkward(tmp_path):
    """Ranked in the order of the names, and timed so that text and numbers sort differently."""
    times = [9, 100, None, 3000, 20, 0]
    for index, name in enumerate(AWKWARD_NAMES):
        add_examples(add_run(tmp_path, name, AWKWARD_NAMES[2], 1 - index / 10, times[index]))
    return tmp_path


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def test_markdown_renders_names_as_text(awkward):
    rendered = MarkdownIt().enable("table").render(leaderboard(awkward, "part=tables"))
    cells = re.findall(r"<tr>\n<td[^>]*>(.*)</td>", rendered)
    assert cells == [html.escape(name).replace("&#x27;", "'") for name in SHOWN_NAMES]


def test_markdown_renders_the_summarys_headings_as_text(awkward):
    rendered = MarkdownIt().enable("table").render(leaderboard(awkward, "part=summary"))
    assert re.findall(r"<th .*>(.*)</th>", rendered) == ["Model", AWKWARD_NAMES[2]]


def test_latex_has_names_labels_and_numbers_for_print(tmp_path):
    for fingerprint in "ab":
        metrics = {"ari_fg": -0.25, "mse": 0.00125}
        add_run(tmp_path, "rf", "four_shapes", metrics=metrics, dataset_fingerprint=fingerprint)
    text = leaderboard(tmp_path, "format=latex", "source=yours")
    assert r"RF & yours & 1 & $-$0.250 & 1.25$\times10^{-3}$" in text
    assert "four" not in re.sub(r"\\label.*", "", text)
    labels = re.findall(r"\\label\{tab:(.*)\}", text)
    assert labels == ["summary-ari-fg", "four-shapes-test-fair", "four-shapes-test-fair:2"]


def test_the_comparison_shows_completed_shapes_of_the_chosen_scenes(tmp_path):
    whole = np.zeros((3, 2, 8, 8), bool)
    whole[:, 0, :5], whole[:, 1, 3:] = True, True
    labels = np.where(whole[:, 1], 2, 1)
    images = np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1) + np.zeros((1, 8, 8), np.uint8)
    arrays = {"images": images, "labels": labels, "pred": labels, "amodal": whole}
    for name, found in [("whole", whole[:, ::-1]), ("cut", whole & ~whole.all(1, keepdims=True))]:
        path = add_run(tmp_path, name, ari=len(name) / 10) / "examples.npz"
        np.savez(path, format_version=1, pred_amodal=found, **arrays)
    (table,) = build_tables(find_runs(tmp_path, "yours"), Selection(sources=["yours"]))
    names, tiles = zip(*compare(table, [2, 0]), strict=True)
    assert names == ("Input", "Truth", "completed", "whole", "completed", "cut", "completed")
    assert tiles[0][:, 0, 0, 0].tolist() == [2, 0]
    assert [np.array_equal(tiles[2], each) for each in tiles[4::2]] == [True, False]


def test_the_terminal_gets_names_as_text_and_no_control_codes(awkward):
    lines = leaderboard(awkward, "format=terminal", "part=tables").splitlines()[3:9]
    assert [line.partition("  yours")[0].rstrip() for line in lines] == SHOWN_NAMES


def test_csv_holds_no_formula(awkward):
    expected = [name.replace("=1+1", "'=1+1") for name in SHOWN_NAMES]
    assert [row["model"] for row in csv_rows(awkward)] == expected


def test_latex_escapes():
    assert escape("a_b 5% é 模") == r"a\_b 5\% \'{e} {[}U+6A21{]}"


def test_latex_compiles_and_fits_the_page(awkward):
    pdflatex = program("pdflatex")
    add_run(awkward, "".join(map(chr, range(32, 0x180))), split="val")
    for index in range(80):
        add_run(awkward, f"model{index}", "sem")
        add_run(awkward, "orthorf", f"data{index // 2}", seed=index)
    leaderboard(awkward, "format=latex", f"out={awkward / 'board.tex'}")
    command = [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "board.tex"]
    done = subprocess.run(command, cwd=awkward, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|Float too large", done.stdout)
    assert (awkward / "board.pdf").read_bytes().startswith(b"%PDF")


def test_the_page_sorts_in_a_browser_and_loads_nothing(awkward):
    chromium = program("chromium", "chromium-browser")
    leaderboard(awkward, "format=html", "part=tables")
    probe = """<script>addEventListener("load", () => {
      const names = () => [...document.querySelector("tbody").rows].map(r => r.cells[0].innerText);
      const buttons = [...document.querySelectorAll("th button")];
      const sorted = () => (buttons.find(b => b.innerText == "Training").click(), names());
      document.body.textContent = JSON.stringify({
        title: document.title,
        orders: [names(), sorted(), sorted()],
        images: [...document.images].map(image => image.naturalWidth > 0),
        points: document.querySelectorAll("svg circle").length,
        addresses: [...document.querySelectorAll("[src], [href]")].map(
          each => (each.getAttribute("src") ?? each.getAttribute("href")).split(/[:-]/)[0]),
      });
    })</script></body>"""
    page = awkward / "leaderboard.html"
    page.write_text(page.read_text("utf-8").replace("</body>", probe), "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [chromium, *flags.split(), f"--user-data-dir={awkward / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["title"] == "Object discovery leaderboard"
    orders = [range(6), [5, 0, 4, 1, 3, 2], [3, 1, 4, 0, 5, 2]]
    assert seen["orders"] == [[SHOWN_NAMES[index] for index in order] for order in orders]
    assert (seen["images"], seen["points"]) == ([True] * 8, 5)
    assert set(seen["addresses"]) == {"data", "#table"}


def test_the_comparison_is_saved_as_a_pdf_with_a_page_for_each_table(awkward):
    add_examples(add_run(awkward, r"$\undefined$"))
    leaderboard(awkward, "format=html", "source=yours")
    pdf = (awkward / "leaderboard-comparison.pdf").read_bytes()
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 2


def test_the_comparison_has_the_same_scenes_in_matched_colours(tmp_path, capsys):
    add_examples(add_run(tmp_path, "a", ari=0.9), relabel=(0, 1, 2))
    add_examples(add_run(tmp_path, "a", ari=1.0, seed=1), relabel=(0, 0, 0))
    add_examples(add_run(tmp_path, "b", ari=0.8), relabel=(7, 0, 3))
    add_examples(add_run(tmp_path, "merges", ari=0.7), relabel=(0, 1, 1))
    add_examples(add_run(tmp_path, "other scenes"), brightness=50)
    (add_run(tmp_path, "damaged") / "examples.npz").write_bytes(b"PK\x03\x04")
    (table,) = build_tables(find_runs(tmp_path, "yours"), Selection(sources=["yours"]))
    strips = dict(compare(table))
    assert list(strips) == ["Input", "Truth", "a", "b", "merges"]
    matches = [np.array_equal(strips[name], strips["Truth"]) for name in ("a", "b", "merges")]
    assert matches == [True, True, False]
    assert capsys.readouterr().err.count("examples.npz") == 2
