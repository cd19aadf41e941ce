"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable, Mapping


class InputError(ValueError):
    """Bad input. The message names the file or key and the cause, and needs no traceback."""


def explain(error: InputError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def look_up[Entry](registry: Mapping[str, Entry], name: str, what: str) -> Entry:
    """The registry's entry for a name that a user typed."""
    if name not in registry:
        raise InputError(f"unknown {what} '{name}'. {suggest(name, registry)}")
    return registry[name]


def name_some(names: Iterable[object], most: int = 8) -> str:
    """A list short enough for a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
