"""Models and datasets by name, imported only when asked for."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import call_with_options

T = TypeVar("T")
Factory = TypeVar("Factory", bound=Callable[..., Any])


class Registry(Generic[T]):
    """The factories of one entry-point group, and those registered at run time."""

    def __init__(self, kind: str, group: str) -> None:
        self.kind = kind
        self.group = group
        self._registered: dict[str, Callable[..., T]] = {}

    @cached_property
    def _installed(self) -> dict[str, list[EntryPoint]]:
        found = defaultdict(list)
        for entry in entry_points(group=self.group):
            found[entry.name].append(entry)
        return dict(found)

    def names(self) -> list[str]:
        return sorted({*self._installed, *self._registered})

    def register(self, name: str) -> Callable[[Factory], Factory]:
        """A decorator that makes a class available under `name`."""
        if not isinstance(name, str):
            raise TypeError(f'Give the {self.kind} a name: @register_{self.kind}("name")')

        def add(factory: Factory) -> Factory:
            if name in self.names():
                raise UserError(f"A {self.kind} named {name!r} is already registered")
            self._registered[name] = factory
            return factory

        return add

    def get(self, name: str) -> Callable[..., T]:
        check_choice(self.kind, name, self.names())
        if name in self._registered:
            return self._registered[name]
        entry, *rivals = self._installed[name]
        if rivals:
            targets = " and ".join(each.value for each in self._installed[name])
            raise UserError(f"The {self.kind} name {name!r} is claimed by {targets}")
        try:
            return entry.load()
        except Exception as error:
            raise UserError(
                f"The {self.kind} {name!r} ({entry.value}) failed to import: {error!r}"
            ) from error

    def create(self, name: str, /, **options: Any) -> T:
        return call_with_options(self.get(name), options, owner=f"{self.kind} {name}")


MODELS: Registry[Any] = Registry("model", "ocl_orthorf.models")
DATASETS: Registry[Any] = Registry("dataset", "ocl_orthorf.datasets")
register_model = MODELS.register
list_models = MODELS.names


def import_class(path: str | None) -> Callable[..., Any] | None:
    """The class at `package.module.Class`. Only for a path that the user gave, not a saved one."""
    if path is None:
        return None
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(f"Cannot import {path!r}: {error}") from error
    if not callable(found):
        raise UserError(f"{path!r} is not a class")
    return found
