"""Errors that the user can mend, which commands print as one line."""

from collections.abc import Collection
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The message is one line that names the cause."""


def unknown_name(kind: str, name: object, valid: Collection[str]) -> UserError:
    """The error for a mistyped name, with the nearest valid ones."""
    nearest = get_close_matches(str(name), list(valid))
    hint = "Did you mean" if nearest else "Choose from"
    return UserError(f"Unknown {kind} {name!r}. {hint}: {', '.join(nearest or sorted(valid))}")


def check_choice(kind: str, name: object, valid: Collection[str]) -> None:
    if not isinstance(name, str) or name not in valid:
        raise unknown_name(kind, name, valid)


def check_at_least(minimum: float, **options: float) -> None:
    for option, value in options.items():
        if not value >= minimum:
            raise UserError(f"{option} must be at least {minimum}, not {value}")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
