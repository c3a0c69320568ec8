import subprocess
import sys

import pytest

from ocl_orthorf import UserError
from ocl_orthorf.options import call_with_options
from ocl_orthorf.registry import Registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package with the given entry points, and returns a registry that sees it."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "broken_plugin.py").write_text("raise RuntimeError('no driver\\nat all')")

    def install(package, **entries):
        info = tmp_path / f"{package}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        lines = [f"{name} = {target}" for name, target in entries.items()]
        (info / "entry_points.txt").write_text("\n".join(["[trial.things]", *lines]))
        return Registry("thing", "trial.things")

    return install


def test_installed_and_registered_names_are_listed_and_built(install):
    things = install("one", fraction="fractions:Fraction")

    @things.register("adder")
    def adder(name: str, extra: int = 1):
        return name, extra

    assert things.names() == ["adder", "fraction"]
    assert things.create("fraction", numerator=3) == 3
    assert things.create("adder", name="x") == adder("x")


def test_a_name_is_never_registered_twice(install):
    things = install("one", fraction="fractions:Fraction")
    things.register("first")(int)
    for name in ("first", "fraction"):
        with pytest.raises(UserError, match=f"'{name}' is already registered"):
            things.register(name)(float)
    assert things.get("first") is int


def test_a_name_that_two_packages_claim_fails_alone(install):
    install("one", number="fractions:Fraction", path="pathlib:Path")
    things = install("two", number="decimal:Decimal")
    with pytest.raises(UserError, match="claimed by") as raised:
        things.get("number")
    assert "fractions:Fraction" in str(raised.value) and "decimal:Decimal" in str(raised.value)
    assert things.get("path").__name__ == "Path"


def test_a_broken_plugin_fails_alone_in_one_line(install):
    things = install("one", broken="broken_plugin:Model", fraction="fractions:Fraction")
    assert things.names() == ["broken", "fraction"]
    with pytest.raises(UserError, match=r"\A[^\n]*broken_plugin:Model[^\n]*no driver[^\n]*\Z"):
        things.get("broken")
    assert things.create("fraction") == 0


def test_an_unknown_name_gets_the_nearest_or_else_all(install):
    things = install("one", fraction="fractions:Fraction", path="pathlib:Path")
    with pytest.raises(UserError, match=r"Unknown thing 'fractoin'\. Did you mean: fraction$"):
        things.get("fractoin")
    with pytest.raises(UserError, match=r"Choose from: fraction, path$"):
        things.get("zzz")


def test_the_decorator_without_a_name_says_how():
    with pytest.raises(TypeError, match=r'@register_thing\("name"\)'):
        Registry("thing", "trial.things").register(int)


def test_listing_models_imports_none():
    script = (
        "import sys, ocl_orthorf; assert 'cae' in ocl_orthorf.list_models();"
        "assert not {'torch', 'baselines'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def factory(size: int, rate: float = 0.1, on: bool = False, slots: int | None = 3, sizes=()):
    return size, rate, on, slots, sizes


def test_options_that_fit_are_passed_on():
    options = {"size": 2, "rate": 1, "on": True, "slots": None, "sizes": [1]}
    assert call_with_options(factory, options, "model m") == (2, 1, True, None, [1])
    assert call_with_options(lambda **rest: rest, {"any": 1}, "model m") == {"any": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1, "rat": 1}, "'rat'. Did you mean: rate"),
        ({}, "Cannot build model m: missing a required argument: 'size'"),
        ({"size": 1.5}, "Option size of model m must be int, not 1.5"),
        ({"size": True}, "must be int, not True"),
        ({"size": 1, "rate": "fast"}, "must be float, not 'fast'"),
        ({"size": 1, "on": "no"}, "must be bool, not 'no'"),
        ({"size": 1, "slots": "all"}, "must be int | None, not 'all'"),
    ],
)
def test_an_option_that_does_not_fit_is_named(options, message):
    with pytest.raises(UserError) as raised:
        call_with_options(factory, options, "model m")
    assert message in str(raised.value)


def test_postponed_annotations_are_checked_too():
    def postponed(on: "bool" = False):
        return on

    with pytest.raises(UserError, match="must be bool"):
        call_with_options(postponed, {"on": "no"}, "model m")


def test_a_type_error_inside_the_factory_keeps_its_traceback():
    with pytest.raises(TypeError):
        call_with_options(lambda size: len(size), {"size": 1}, "model m")
