"""The ways in which a job ends early through no fault of urfield's."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file, the key or row, and the remedy."""


class Stopped(KeyboardInterrupt):
    """A run was told to stop by a signal, and has saved its draws."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("Stopped. The draws so far are saved, and the same command carries on.")
        self.signal_number = signal_number


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Start the message of any InputError raised inside with `subject`, a file or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest known name, or all of them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(unknown.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"The choices are: {', '.join(by_folded.values())}."
