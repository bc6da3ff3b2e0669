"""Tables of results, as rows of text whose first is the header."""

from collections.abc import Sequence

Rows = Sequence[Sequence[str]]


def without_empty_columns(rows: Rows) -> list[list[str]]:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def aligned(rows: Rows) -> str:
    """For a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
