"""A fitted model applied to new rows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from fastlin._kernels import predict, scan, softmax
from fastlin._kernels.rows import Matrix
from fastlin.data.blas import SERIAL_BLAS
from fastlin.data.block import tiles
from fastlin.data.blocks import ALONE, THREADED_WORK
from fastlin.data.dataset import not_finite_error, spans
from fastlin.data.matrix import as_matrix
from fastlin.data.team import Team, thread_count

Finish = Callable[[np.ndarray], np.ndarray]  # from the scores of some rows, which it may overwrite, to their results


def apply_model(
    X: Any, coef: np.ndarray, intercept: np.ndarray, offsets: np.ndarray | None, finish: Finish, n_jobs: int | None
) -> np.ndarray:
    """`finish` of the scores of X, which is a result of `as_array`. One weight vector gives a vector of scores."""
    coef, intercept = np.asfortranarray(coef, float), np.ascontiguousarray(intercept, float)  # as fit leaves them
    if coef.shape != (len(intercept), X.shape[1]):
        raise ValueError(f"coef_ {coef.shape} and intercept_ {intercept.shape} do not suit X's {X.shape[1]} columns")
    if (X if isinstance(X, np.ndarray) else X.data).size * len(coef) < 2 * THREADED_WORK:
        return finish(_scores(as_matrix(X, ALONE, for_fit=False), coef, intercept, offsets, 0))
    with Team(thread_count(n_jobs), blas=len(coef) > 1) as team, SERIAL_BLAS if len(coef) > 1 else nullcontext():
        matrix = as_matrix(X, team, for_fit=False)
        height = max(min(2**18 // len(coef), 2**15), 256)  # so that scores are finished while they are in cache
        cuts = [
            (first, min(first + height, stop))
            for start, stop in spans(matrix, team.size, len(coef))
            for first in range(start, stop, height)
        ]
        template = finish(np.zeros((1, len(coef)) if len(coef) > 1 else 1))
        out = np.empty((matrix.n_rows, *template.shape[1:]), template.dtype)

        def fill(cut: tuple[int, int]) -> None:
            shifts = None if offsets is None else offsets[cut[0] : cut[1]]
            out[cut[0] : cut[1]] = finish(_scores(matrix.between(*cut), coef, intercept, shifts, cut[0]))

        team.map(fill, cuts)
    return out


def _scores(X: Matrix, coef: np.ndarray, intercept: np.ndarray, offsets: np.ndarray | None, first: int) -> np.ndarray:
    if len(coef) > 1 and not X.sparse and X.n_rows > 8:
        with np.errstate(all="ignore"):
            scores = np.concatenate([tile.values @ coef.T for tile in tiles(X, len(coef))])
            scores += intercept
            finite = bool(np.isfinite(scores.sum()))
    else:
        scores, finite = predict.scores(X, coef, intercept)
    if not finite and (found := scan.first_not_finite(X)) is not None:
        raise not_finite_error(first + found[0], *found[1:])
    if offsets is not None:
        scores += offsets
    return scores


def unchanged(scores: np.ndarray) -> np.ndarray:
    return scores


def labels_of(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return classes.take(scores >= 0 if scores.ndim == 1 else scores.argmax(axis=1))


def probabilities(scores: np.ndarray) -> np.ndarray:
    if scores.ndim == 1:
        return softmax.pair_probabilities(scores)
    softmax.probabilities(scores)
    return scores


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    from scipy.special import log_expit, log_softmax

    return log_expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else log_softmax(scores, axis=1)
