"""Dense copies of the few rows that matter to an exact solver."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlin.data.block import Block, densified
from fastlin.data.dataset import Dataset


class Copied(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    numbers: np.ndarray  # in the user's data


def copied(block: Block, picks: np.ndarray) -> Copied:
    numbers = block.first + (picks if block.positions is None else block.positions[picks])
    return Copied(densified(block.X.pick(picks)), block.labels[picks], numbers)


def joined(parts: Sequence[Copied]) -> Copied:
    return Copied(*map(np.concatenate, zip(*parts, strict=True)))


def working_count(unknowns: int, n_columns: int) -> int:
    """How many rows to copy in a round: twice the unknowns, more while that is cheap, and fewer where it is large."""
    return min(max(2 * unknowns, min(2**15 // n_columns, 2000)), max(2**22 // n_columns, 8))


def spread_rows(data: Dataset, count: int) -> Copied:
    """About `count` rows from all over the data, with some of every class."""
    return joined(data.blocks.collect(_spread, count / data.n_rows))


def _spread(block: Block, share: float) -> Copied:
    picks = np.arange(0, block.n_rows, max(int(1 / share), 1))
    missed = np.setdiff1d(np.flatnonzero(np.bincount(block.labels)), block.labels[picks])
    return copied(block, np.append(picks, [(block.labels == label).argmax() for label in missed]).astype(np.intp))


def lowest(margins: np.ndarray, target: float, share: float) -> np.ndarray:
    """The indices of this share of lowest margins, and of some others under `target`, lest those be all one row."""
    count = max(math.ceil(share * len(margins)), 8)
    if count >= len(margins):
        return np.arange(len(margins))
    short = np.flatnonzero(margins < target)
    if len(short) <= count:
        return np.sort(margins.argpartition(count)[:count])
    return np.union1d(short[margins[short].argpartition(count)[:count]], short[:: 4 * len(short) // count])
