"""One source's blocks of text, parsed side by side straight into their place in the result."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from itertools import accumulate

import numpy as np

from fastlin._kernels.svmlight import Fault, Piece
from fastlin.data.svmlight.faults import MAX_INDEX, cause_of
from fastlin.data.svmlight.spools import Rows
from fastlin.data.svmlight.text import Block, Source, UnreadableLine, name_of, open_blocks
from fastlin.data.team import Team


class Parser:
    """Stores index - `base` as the column. Where `zero_based` is None, that base is a guess to correct at the end."""

    def __init__(self, source: Source, n_features: int | None, zero_based: bool | None) -> None:
        self.name = name_of(source)
        self.base = 0 if zero_based else 1
        self.has_index_zero = False
        self.highest_index = -1
        self.highest_line = 0
        self._source, self._n_features = source, n_features
        self._first_allowed = 1 if zero_based is False else 0
        self._last_allowed = MAX_INDEX if n_features is None else min(n_features - 1 + self.base, MAX_INDEX)
        self._line = 1

    def error(self, line: int, cause: str) -> ValueError:
        return ValueError(f"{self.name}, line {line}: {cause}")

    def blocks(self, n_threads: int) -> Generator[Block, None, None]:
        """The blocks to `append`, each before the next is read."""
        try:
            with open_blocks(self._source, n_threads) as blocks:
                yield from blocks
        except UnreadableLine as error:
            raise self.error(self._line, str(error)) from None

    def append(self, block: Block, rows: Rows, team: Team) -> None:
        pieces = team.map(lambda span: Piece(block.text, *span), block.spans)
        row_at = [0, *accumulate(piece.most_rows for piece in pieces)]
        entry_at = [0, *accumulate(piece.most_entries for piece in pieces)]
        labels, lengths = (spool.reserve(row_at[-1], block.share_read) for spool in (rows.labels, rows.starts))
        columns, values = (spool.reserve(entry_at[-1], block.share_read) for spool in (rows.columns, rows.values))

        def parse(number: int) -> None:
            row, entry = row_at[number], entry_at[number]
            arrays = labels[row:], lengths[row:], columns[entry:], values[entry:]
            pieces[number].parse(*arrays, self._first_allowed, self._last_allowed, self.base == 1)

        team.map(parse, range(len(pieces)))
        for piece in pieces:
            self._account_for(piece, block.text)
        n_rows = _close_gaps((labels, lengths), row_at, [piece.n_rows for piece in pieces])
        n_entries = _close_gaps((columns, values), entry_at, [piece.n_entries for piece in pieces])
        lengths[:1] += rows.values.length
        np.cumsum(lengths[:n_rows], out=lengths[:n_rows])
        commits = [(rows.values, n_entries), (rows.columns, n_entries), (rows.labels, n_rows), (rows.starts, n_rows)]
        team.map(lambda commit: commit[0].commit(commit[1]), commits)

    def _account_for(self, piece: Piece, text: bytearray) -> None:
        if piece.fault == Fault.MEMORY:
            raise MemoryError(f"no memory to sort line {self._line + piece.fault_line} of {self.name}")
        if piece.fault != Fault.NONE:
            raise self.error(self._line + piece.fault_line, cause_of(piece, text, self._n_features))
        self.has_index_zero |= piece.lowest_index == 0
        if piece.highest_index > self.highest_index:
            self.highest_index, self.highest_line = piece.highest_index, self._line + piece.highest_line
        self._line += piece.n_lines


def _close_gaps(arrays: Sequence[np.ndarray], starts: list[int], counts: list[int]) -> int:
    """Comments, blank lines and query ids leave some of a piece's room unused. Returns the total in use."""
    total = 0
    for start, count in zip(starts[:-1], counts, strict=True):
        if start != total:
            for array in arrays:
                array[total : total + count] = array[start : start + count]
        total += count
    return total
