"""Errors from a part of the rows, reworded to count rows as the user does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rows_counted_from(first: int, suffix: str = "") -> Iterator[None]:
    """Add `first` to the row that a ValueError names, and put `suffix` after it."""
    try:
        yield
    except ValueError as error:
        message, found = re.subn(r"\brow (\d+)", lambda row: f"row {first + int(row[1])}{suffix}", str(error), count=1)
        if not found:
            raise
        raise ValueError(message) from None
