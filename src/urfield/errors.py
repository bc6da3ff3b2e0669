"""The error that means a user's mistake, as opposed to a fault in urfield."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file, the key or row, and the remedy."""


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest known name, or all of them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(unknown.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"The choices are: {', '.join(by_folded.values())}."
