"""The words of a command line."""

from collections.abc import Sequence

from ocl_orthorf.errors import UserError


def wants_help(arguments: Sequence[str]) -> bool:
    return "--help" in arguments or "-h" in arguments


def split_option(argument: str) -> tuple[str, str]:
    key, equals, text = argument.partition("=")
    if not equals or not key or key.startswith("-"):
        raise UserError(f"Options are written key=value, not {argument!r}. See --help")
    return key, text


def with_config_dir_option(arguments: Sequence[str]) -> list[str]:
    """Rewrites Hydra's `--config-dir DIR` as the option `config_dir=DIR`."""
    rewritten = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, folder = argument.partition("=")
        if flag in ("--config-dir", "-cd"):
            argument = f"config_dir={folder if equals else next(remaining, '')}"
        rewritten.append(argument)
    return rewritten
