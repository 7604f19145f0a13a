"""The errors that users see as a message and an exit status, never as a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class OpconformError(Exception):
    """Base of every error that opconform raises on purpose."""

    exit_status = 2


class UsageError(OpconformError, ValueError):
    """An argument, declaration or saved file is wrong."""

    formula_line = 0
    """From 1, for a fault in a formula."""


class SpecError(UsageError):
    """An op spec is wrong."""

    def __init__(self, file: object, line: int, cause: str) -> None:
        super().__init__(f"{file}:{line}: {cause}")


class BackendUnavailable(OpconformError):
    """A backend exists but cannot run on this machine."""

    exit_status = 3


def nearest(name: str, known: Iterable[str], cutoff: float = 0.5) -> str | None:
    matches = get_close_matches(name.lower()[:100], list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    names = list(known)
    if match := nearest(str(name), names):
        return f"unknown {what} {name!r}; did you mean {match!r}?"
    return f"unknown {what} {name!r}; choose from: {', '.join(names) or '(none)'}"
