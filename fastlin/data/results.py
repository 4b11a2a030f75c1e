"""A model's results for some rows, as plain functions that a Dask worker can run without scikit-learn."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastlin._kernels import predict
from fastlin.data import scoring, targets
from fastlin.data.block import Block
from fastlin.data.sources import Training


def check_width(found: int, wanted: int, owner: str) -> None:
    if found != wanted:
        raise ValueError(f"X has {found} features, but {owner} is expecting {wanted} features as input.")


def results_for(
    owner: str, coef: np.ndarray, intercept: np.ndarray, finish: scoring.Finish, n_jobs: int | None, X: Any, offset: Any
) -> np.ndarray:
    """`finish` of the scores of X, which is a result of `as_array`."""
    check_width(X.shape[1], coef.shape[-1], owner)
    offsets = None if offset is None else targets.as_row_values(offset, X.shape[0], "offset")
    return scoring.apply_model(X, coef, intercept, offsets, finish, n_jobs)


def accuracy(rows: Training, coef: np.ndarray, intercept: np.ndarray, classes: np.ndarray) -> float:
    """The weighted share of the rows that the model gets right, counted where they lie."""
    data = rows.data
    check_width(data.n_columns, coef.shape[-1], "the model")
    numbers = {label: number for number, label in enumerate(rows.classes.tolist())}
    meanings = np.array([numbers.get(label, -1) for label in classes.tolist()])
    hits = data.blocks.sum(_hits, scoring.for_kernels(coef), scoring.for_kernels(intercept), meanings)
    if np.isnan(hits):
        data.check_finite()
        raise ValueError("The scores overflowed: rescale X")
    return float(hits / data.class_weights.sum())


def _hits(block: Block, coef: np.ndarray, intercept: np.ndarray, meanings: np.ndarray) -> float:
    scores, finite = predict.scores(block.X, coef, intercept)
    return block.row_weights() @ (scoring.labels_of(meanings, scores) == block.labels) if finite else np.nan
