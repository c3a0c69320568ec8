"""Our wheel and the example, installed in a new environment and used outside the checkout."""

import csv
import io
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {name: name for name in ("ocl_orthorf", "baselines", "benchmark")}
PACKAGES["configs"] = "ocl_orthorf_configs"
LITTER = shutil.ignore_patterns("__pycache__", "*.egg-info", "build")


def call(*command, cwd=None):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """Holds both wheels, built from copies so that the checkout stays clean."""
    folder = tmp_path_factory.mktemp("installed")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / "ours" / name, ignore=LITTER)
    for file in (ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("LICENSE*")):
        shutil.copy(file, folder / "ours")
    shutil.copytree(ROOT / "examples/flat_layers", folder / "example", ignore=LITTER)
    build = f"import setuptools.build_meta as backend; backend.build_wheel({str(folder)!r})"
    for project in ("ours", "example"):
        call(sys.executable, "-c", build, cwd=folder / project)
    return folder


def test_the_wheel_holds_every_file_of_the_packages(scratch):
    (wheel,) = scratch.glob("ocl_orthorf-*.whl")
    expected = {
        f"{installed}/{path.relative_to(scratch / 'ours' / name).as_posix()}"
        for name, installed in PACKAGES.items()
        for path in (scratch / "ours" / name).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()


def test_the_example_goes_through_a_run_and_onto_the_leaderboard(scratch):
    venv.create(scratch / "env", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": scratch / "env", "platbase": scratch / "env"})
    python = shutil.which("python", path=paths["scripts"])
    offline = ["install", "--no-index", "--no-deps", "--no-compile", *scratch.glob("*.whl")]
    call(sys.executable, "-m", "pip", "--python", python, *offline)
    # Lends the dependencies. A plain path does not run the hooks of an editable install.
    Path(paths["purelib"], "lent.pth").write_text("\n".join(site.getsitepackages()))

    project = scratch / "project"
    (project / "configs").mkdir(parents=True)
    (project / "configs/__init__.py").touch()
    (project / "configs/config.yaml").write_text("theirs: true")
    where = call(python, "-c", "import benchmark; print(benchmark.__file__)", cwd=project)
    assert where.startswith(paths["purelib"])

    pair = ["model=flat_layers", "dataset=discs"]
    assert call(python, "-m", "benchmark.check", *pair, cwd=project).count("conforms") == 2
    call(python, "-m", "benchmark.run", *pair, "device=cpu", cwd=project)
    call(python, "-m", "benchmark.leaderboard", "format=html", cwd=project)
    assert 'alt="flat_layers"' in (project / "results/leaderboard.html").read_text("utf-8")
    table = call(python, "-m", "benchmark.leaderboard", "format=csv", cwd=project)
    (row,) = csv.DictReader(io.StringIO(table))
    assert (row["model"], row["dataset"], row["steps"]) == ("flat_layers", "discs", "300")
    assert float(row["ari_fg"]) > 0.9
