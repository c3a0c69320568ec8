"""A model's version: the one that it states, or else a hash of its source."""

import ast
import hashlib
import inspect
import sys
import sysconfig
import tokenize
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

_OUR_PACKAGES = ("ocl_orthorf", "baselines", "benchmark")


@cache  # A file may be edited while the class that was loaded from it still trains.
def model_version(factory: Callable[..., Any]) -> str:
    if (stated := _stated(factory)) is not None:
        return stated
    module = sys.modules.get(getattr(factory, "__module__", ""))
    file = getattr(module, "__file__", None)
    if module is None or module.__name__ == "__main__" or not str(file).endswith(".py"):
        # A script or a notebook also holds its experiments, which are no part of the model.
        parts = list(_definitions(factory, vars(module) if module else {}, set()))
    else:
        parts = [*sorted(_sources(module.__name__, Path(str(file))))]
    inherited = [_stated(base) for base in getattr(factory, "__mro__", ())]
    return "source " + hashlib.sha256(repr([parts, inherited]).encode()).hexdigest()[:8]


def continued_version(stored: str, factory: Callable[..., Any]) -> str:
    """That of a stored run which today's code resumes or scores. If they differ, it names both."""
    parts, current = stored.split(", "), model_version(factory)
    # Format 1 recorded no source, so nothing says that it has changed.
    unknown = _stated(factory) is None and "1" in parts
    return stored if current in parts or unknown else f"{stored}, {current}"


def _stated(factory: Callable[..., Any]) -> str | None:
    """A subclass is another model, so it does not inherit a version."""
    version = getattr(factory, "__dict__", {}).get("version")
    return str(version) if isinstance(version, int | str) else None


def _sources(name: str, file: Path) -> list[str]:
    """The text of a module, and of all that it imports from its own package or from beside it."""
    root = file.parents[name.count(".") + (file.name == "__init__.py")]
    installed = root.name.endswith("-packages") or root == Path(sysconfig.get_path("stdlib"))
    texts: dict[Path, str] = {}
    waiting = [(name, file)]
    while waiting:
        module, path = waiting.pop()
        if path in texts or not path.is_file():
            continue
        with tokenize.open(path) as source:
            texts[path] = source.read()
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for imported in _imports(texts[path], package):
            top, place = imported.partition(".")[0], root.joinpath(*imported.split("."))
            if top not in _OUR_PACKAGES and (top == name.partition(".")[0] or not installed):
                waiting += [(imported, place.with_suffix(".py")), (imported, place / "__init__.py")]
    return list(texts.values())


def _imports(text: str, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(
            package
        ):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from [base, *(f"{base}.{alias.name}" for alias in node.names)]


def _definitions(thing: Any, names: dict[str, Any], seen: set[int]) -> Iterator[object]:
    """The bytecode of a class or function, and of what it uses from the module of `names`."""
    thing = getattr(thing, "fget", None) or getattr(thing, "__func__", thing)
    if isinstance(thing, bool | int | float | str | bytes | None):
        yield thing
    elif isinstance(thing, tuple):
        yield [list(_definitions(each, names, seen)) for each in thing]
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names
        used = tuple(names[name] for name in thing.co_names if name in names)
        yield from _definitions((thing.co_consts, used), names, seen)
    elif getattr(thing, "__module__", None) == names.get("__name__") and id(thing) not in seen:
        seen.add(id(thing))
        if inspect.isfunction(thing):
            code = inspect.unwrap(thing).__code__
            yield from _definitions((code, thing.__defaults__), names, seen)
        elif inspect.isclass(thing):
            members = tuple(v for key, v in vars(thing).items() if key != "__firstlineno__")
            yield from _definitions((members, thing.__bases__), names, seen)
