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
from fastlin.data.blocks import THREADED_WORK
from fastlin.data.dataset import not_finite_error
from fastlin.data.matrix import check_indices, unchecked_matrix
from fastlin.data.row_numbers import rows_counted_from
from fastlin.data.team import Team, thread_count

Finish = Callable[[np.ndarray], np.ndarray]  # from the scores of some rows, which it may overwrite, to their results


def apply_model(
    X: Any, coef: np.ndarray, intercept: np.ndarray, offsets: np.ndarray | None, finish: Finish, n_jobs: int | None
) -> np.ndarray:
    """`finish` of the scores of X, which is a result of `as_array`. One weight vector gives a vector of scores."""
    coef, intercept = for_kernels(coef), for_kernels(intercept)
    if coef.shape != (len(intercept), X.shape[1]):
        raise ValueError(f"coef_ {coef.shape} and intercept_ {intercept.shape} do not suit X's {X.shape[1]} columns")
    matrix, work = unchecked_matrix(X), (X if isinstance(X, np.ndarray) else X.data).size
    if work * len(coef) < 2 * THREADED_WORK:
        return finish(_scores(matrix, coef, intercept, offsets))
    template = finish(np.zeros((1, len(coef)) if len(coef) > 1 else 1))
    out = np.empty((matrix.n_rows, *template.shape[1:]), template.dtype)
    # Few enough rows that their indices and scores stay in cache from one stage to the next.
    height = min(max(2**18 // len(coef), 256), 2**15, max(2**19 * matrix.n_rows // work, 256), matrix.n_rows // 2 + 1)

    def fill(first: int) -> None:
        span = slice(first, min(first + height, matrix.n_rows))
        with rows_counted_from(first):
            shifts = None if offsets is None else offsets[span]
            out[span] = finish(_scores(matrix.between(span.start, span.stop), coef, intercept, shifts))

    with Team(thread_count(n_jobs), blas=len(coef) > 1) as team, SERIAL_BLAS if len(coef) > 1 else nullcontext():
        team.map(fill, range(0, matrix.n_rows, height))
    return out


def for_kernels(weights: np.ndarray) -> np.ndarray:
    """`coef_` or `intercept_` as a fit leaves it. A user may have set it, or joblib mapped it at any address."""
    weights = np.asfortranarray(weights, float)
    return weights if weights.flags.aligned else weights.copy("F")


def _scores(X: Matrix, coef: np.ndarray, intercept: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
    check_indices(X)
    if len(coef) > 1 and not X.sparse and X.n_rows > 8:
        with np.errstate(all="ignore"):
            scores = np.concatenate([tile.values @ coef.T for tile in tiles(X, len(coef))])
            scores += intercept
            finite = bool(np.isfinite(scores.sum()))
    else:
        scores, finite = predict.scores(X, coef, intercept)
    if not finite and (found := scan.first_not_finite(X)) is not None:
        raise not_finite_error(*found)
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
