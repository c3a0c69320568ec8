"""What every command shares: `key=value` options, `--help` and one-line errors.

A command is a function with annotated keyword parameters, whose docstring is its help:

    def main(run: Path, dataset: Section | None = None, device: str = "auto") -> None: ...

    if __name__ == "__main__":
        sys.exit(run_command(main))

A `Section` receives `dataset=D dataset.option=…` composed from the YAML. Given only
`dataset.option=…`, it receives those options and no `name`.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from benchmark.arguments import split_option, wants_help, with_config_dir_option
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import Section

Command = Callable[..., int | None]


def run_command(command: Command, arguments: Sequence[str] | None = None) -> int:
    """Calls `command` with the command line's options, and returns the exit status."""
    given = list(sys.argv[1:] if arguments is None else arguments)
    if wants_help(given):
        return exit_status(lambda: print(_help_text(command)))
    return exit_status(lambda: command(**_parse_options(command, given)))


def exit_status(action: Callable[[], int | None]) -> int:
    """Runs `action`. What the user can mend becomes one line on stderr and a non-zero status."""
    try:
        return action() or 0
    except BrokenPipeError:
        return 141  # The reader has seen enough, as `head` does.
    except (UserError, OSError) as error:
        print_error(error)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130


def print_error(error: object) -> None:
    print("Error:", *str(error).splitlines(), file=sys.stderr)


def _parse_options(command: Command, arguments: Sequence[str]) -> dict[str, Any]:
    parameters = inspect.signature(command, eval_str=True).parameters
    sections: dict[str, list[str]] = {
        name: [] for name, each in parameters.items() if Section in _members(each.annotation)
    }
    options: dict[str, Any] = {}
    config_dirs = []
    for argument in with_config_dir_option(arguments):
        key, text = split_option(argument)
        if key == "config_dir" and sections:
            config_dirs.append(argument)
        elif (group := key.lstrip("+~").partition(".")[0]) in sections:
            sections[group].append(argument)
        else:
            check_choice("option", key, parameters)
            options[key] = _convert(key, text, parameters[key].annotation)
    for group, overrides in sections.items():
        if overrides:
            from benchmark.configuration import compose_section

            options[group] = compose_section(group, [*config_dirs, *overrides])
    for name, parameter in parameters.items():
        if name not in options and parameter.default is parameter.empty:
            raise UserError(f"Give {name}=…. See --help")
    return options


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)


def _convert(key: str, text: str, annotation: Any) -> Any:
    if NoneType in _members(annotation) and text == "null":
        return None
    if not text:
        raise UserError(f"Option {key} has no value")
    is_list = any(get_args(member) for member in _members(annotation))
    try:
        value = TypeAdapter(annotation).validate_python(
            text.strip("[]").split(",") if is_list else text
        )
    except ValidationError as error:
        rule = error.errors()[0]["msg"].removeprefix("Input ").partition(",")[0]
        raise UserError(f"Option {key} {rule}, not {text!r}") from error
    return value.expanduser() if isinstance(value, Path) else value


def _help_text(command: Command) -> str:
    lines = [inspect.getdoc(command) or "", "", "Options, as key=value:"]
    for name, parameter in inspect.signature(command).parameters.items():
        default = parameter.default
        if default is parameter.empty:
            lines.append(f"  {name}=… (required)")
        elif default is None:
            lines.append(f"  {name}=…")
        else:
            shown = ",".join(map(str, default)) if isinstance(default, list | tuple) else default
            lines.append(f"  {name}={str(shown).lower() if isinstance(shown, bool) else shown}")
    return "\n".join(lines)
