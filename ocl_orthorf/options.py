"""Options, typed and checked by pydantic. A constructor's signature is its list of options."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from ocl_orthorf.errors import UserError, check_choice, unknown_name

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

Section = dict[str, Any]
"""The `model`, `dataset` or `backbone` of a config: `name`, and that one's options."""


class Options(BaseModel):
    """Options that belong together.

    Where a constructor's parameter has an instance as its default, users set the fields one by
    one: `network: Network = Network()` gives them `model.width=32`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", populate_by_name=True, ser_json_inf_nan="constants"
    )

    def as_options(self) -> dict[str, Any]:
        return json.loads(self.model_dump_json(by_alias=True))

    def updated(self, **options: Any) -> Self:
        return parse(type(self), self.as_options() | options)


def parse(kind: type[Model], values: Mapping[str, Any]) -> Model:
    """Strictly, so that `true` is no size, but as JSON, so that a list serves for a tuple."""
    try:
        return kind.model_validate_json(_as_json(values), strict=True)
    except ValidationError as error:
        raise explain(error, kind) from error
    except PydanticSerializationError as error:
        raise UserError(f"Options must be numbers, text or lists of them: {error}") from error


def explain(error: ValidationError, kind: Any) -> UserError:
    """The first fault in data for the class `kind`, in one line."""
    fault, path = error.errors()[0], []
    for part in fault["loc"]:
        fields = {f.validation_alias or n: f for n, f in getattr(kind, "model_fields", {}).items()}
        if fields and part not in fields:
            return unknown_name("option", part, fields)
        # A location also names the member of a union that was tried.
        if fields or get_origin(kind) in (dict, list):
            path.append(str(part))
        kind = fields[part].annotation if fields else None
    name = ".".join(path)
    if fault["type"] == "missing":
        return UserError(f"{name} is missing or incomplete")
    if get_origin(kind) is Literal and all(isinstance(each, str) for each in get_args(kind)):
        return unknown_name(name, fault["input"], get_args(kind))
    rule = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
    return UserError(f"{name} {rule}, not {fault['input']!r:.80}")


def option_defaults(factory: Callable[..., Any]) -> dict[str, Any]:
    """The default of each option that has one which a config can hold."""
    defaults: dict[str, Any] = {}
    for name, parameter in _parameters(factory).items():
        if isinstance(parameter.default, Options):
            defaults |= parameter.default.as_options()
        else:
            with suppress(TypeError, ValueError):
                defaults[name] = json.loads(json.dumps(parameter.default, allow_nan=False))
    return defaults


def with_defaults(section: Section, factory: Callable[..., Any]) -> Section:
    """Every option spelt out, so that a stored run does not depend on later defaults."""
    numbers = {key: each.item() for key, each in section.items() if _is_numpy_number(each)}
    return {"name": section["name"], **option_defaults(factory), **section, **numbers}


def call_with_options(factory: Callable[..., T], options: Mapping[str, Any], owner: str) -> T:
    """`factory(**options)`, with a one-line error for an unknown, missing or ill-typed option."""
    parameters, defaults = _parameters(factory), option_defaults(factory)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    groups = {n: p.default for n, p in parameters.items() if isinstance(p.default, Options)}
    arguments, grouped = dict(options), {}
    for name, group in groups.items():
        own = {key: arguments.pop(key) for key in group.as_options() if key in arguments}
        grouped[name] = group.updated(**own)
    for name, value in list(arguments.items()):
        if name in defaults and (type(value), value) == (type(defaults[name]), defaults[name]):
            del arguments[name]  # The signature's own may be a tuple, or break its annotation.
        elif name in parameters and name not in groups:
            _check_type(f"Option {name} of {owner}", value, parameters[name].annotation)
        elif not takes_any:
            check_choice(f"option of {owner}:", name, {*parameters} - {*groups} | {*defaults})
    try:
        inspect.signature(factory).bind(**arguments, **grouped)
    except TypeError as error:
        raise UserError(f"Cannot build {owner}: {error}") from error
    return factory(**arguments, **grouped)


def _parameters(factory: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(factory, eval_str=True).parameters
    except NameError:  # An annotation names something that is imported only for type checking.
        return inspect.signature(factory).parameters


def _is_numpy_number(value: object) -> bool:
    return type(value).__module__ == "numpy" and getattr(value, "shape", None) == ()


def _as_json(value: object) -> bytes:
    def from_numpy(each: Any) -> object:
        return each.tolist() if hasattr(each, "tolist") else each

    return to_json(value, inf_nan_mode="constants", fallback=from_numpy)


def _check_type(what: str, value: object, annotation: Any) -> None:
    """What pydantic has no type for, or JSON no form, is passed on unchecked."""
    if isinstance(value, float) and value != value:
        raise UserError(f"{what} must be a number, not {value}")
    try:
        with suppress(PydanticUserError, PydanticSerializationError):
            TypeAdapter(annotation).validate_json(_as_json(value), strict=True)
    except ValidationError as error:
        expected = annotation.__name__ if isinstance(annotation, type) else annotation
        shown = str(expected).replace("collections.abc.", "").replace("pathlib.", "")
        raise UserError(f"{what} must be {shown}, not {value!r}") from error
