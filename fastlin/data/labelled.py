"""Rows in memory with their labels, weights and offsets, checked and made into a block."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastlin.data import targets
from fastlin.data.block import Block
from fastlin.data.matrix import as_array, training_matrix
from fastlin.data.team import Team


def labelled_block(
    X: Any, y: Any, sample_weight: Any, offset: Any, classes: np.ndarray | None, team: Team, owner: Any = None
) -> tuple[Block, np.ndarray]:
    matrix = training_matrix(as_array(X, owner), team)
    found, labels = targets.encode(targets.as_labels(y, matrix.n_rows))
    if classes is not None:
        labels = targets.class_numbers(found, classes)[labels]
    weights = targets.as_weights(sample_weight, matrix.n_rows)
    offsets = targets.as_row_values(offset, matrix.n_rows, "offset")
    return Block(matrix, labels, weights, offsets), found if classes is None else classes
