"""The columns of an unpenalised model: where they lie, their Gram matrices, and which of them are redundant."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastlin._kernels import linalg, passes
from fastlin.data import gram as grams
from fastlin.data.block import Block
from fastlin.solvers.hessian import shifted
from fastlin.solvers.one_vs_rest import require_finite
from fastlin.solvers.problem import Problem
from fastlin.solvers.working_rows import spread_rows

MAX_UNKNOWNS = 2000  # a Hessian takes their square, and Ctrl-C has to wait for its factorisation
COLLINEAR = 1e-12  # the squared length of a unit combination of unit columns that counts as 0
CLEAR = 1e-6  # and one that is far from 0
PANEL = 256  # columns in one BLAS call, which Ctrl-C has to wait for
TOO_LARGE = "X is so large, or so small, that float64 overflows: give it units nearer 1"


class Design(NamedTuple):
    """Its coefficients are for the centred columns `kept`, with a column for each class but the first."""

    centre: np.ndarray  # 0 without an intercept
    units: np.ndarray  # each column's typical distance from its centre, and 1 for the intercept
    kept: np.ndarray  # the independent columns of [X, 1]; the intercept's comes first

    @classmethod
    def of(cls, problem: Problem) -> Design:
        data, d = problem.data, problem.data.n_columns
        if (unknowns := d * (data.n_classes - 1)) > MAX_UNKNOWNS:
            raise ValueError(
                f"An unpenalised fit, C=np.inf, takes at most {MAX_UNKNOWNS} coefficients, but {d} columns and "
                f"{data.n_classes} classes need {unknowns}: use a finite C, which has no such limit"
            )
        sample = spread_rows(data, max(200, min(2 * d, 1000))).values
        require_finite(np.vdot(sample, sample), data, TOO_LARGE)
        # A median is exact for a constant column, 0 for a sparse one, and deaf to outliers.
        centre = np.sort(sample, axis=0)[len(sample) // 2] if problem.intercept else np.zeros(d)
        distances = np.sort(np.abs(sample - centre), axis=0)
        typical = distances[-1 - np.count_nonzero(distances, axis=0) // 2, np.arange(d)]
        order = np.roll(np.arange(d + 1), 1) if problem.intercept else np.arange(d)
        if typical.all():  # columns that are clearly independent on some rows are so on all
            rows = np.column_stack([sample - centre, np.ones(len(sample))])[:, order]
            if inverse_root(rows.T @ rows, CLEAR) is not None:
                return cls(centre, np.append(typical, 1.0), order)
        with np.errstate(all="ignore"):
            gram = data.blocks.sum(_tamed_gram, centre, np.append(np.where(typical > 0, typical**-2.0, 0), 0))
        require_finite(gram.trace(), data, TOO_LARGE)
        units = np.where(typical > 0, typical, np.sqrt(gram.diagonal()[:-1]))
        return cls(centre, np.append(units, 1.0), order[independent_columns(gram[np.ix_(order, order)])])

    def weights(self, coefficients: np.ndarray) -> np.ndarray:
        """For the columns [X, 1] as they are stored."""
        W = np.zeros((len(self.units), coefficients.shape[1]))
        W[self.kept] = coefficients
        W[-1] -= self.centre @ W[:-1]
        return W

    def coefficients(self, W: np.ndarray) -> np.ndarray:
        return np.vstack([W[:-1], W[-1] + self.centre @ W[:-1]])[self.kept]

    def gradient(self, stored: np.ndarray) -> np.ndarray:
        """A gradient in the weights, as one in the coefficients."""
        return shifted(stored, self.centre)[self.kept]

    def gram(self, block: Block, scales: np.ndarray) -> np.ndarray:
        return grams.gram(block, scales, self.centre)[np.ix_(self.kept, self.kept)]

    def redundant(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.centre)), self.kept)


def _tamed_gram(block: Block, centre: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """Far rows are scaled down: beside one that is huge in two columns, those would look like multiples."""
    spreads = np.empty(block.n_rows)
    passes.spreads(block.X, np.append(centre, 0), metric, spreads)
    return grams.gram(block, 1 / np.maximum(spreads / (1e4 * len(metric)), 1), centre)


def inverse_root(gram: np.ndarray, least: float = COLLINEAR) -> np.ndarray | None:
    """T with T @ T.T the inverse of `gram`, or None if that is singular as far as float64 can tell."""
    diagonal = gram.diagonal()
    if not (diagonal > 0).all():
        return None
    factor, scale = np.empty(gram.shape), np.empty(len(gram))
    if len(gram) and not linalg.factor(gram, 0.0, factor, scale):
        return None
    root = np.eye(len(gram))
    for stop in range(PANEL, len(gram) + PANEL, PANEL):
        panel = root[:stop, stop - PANEL : stop]
        panel[:] = solve_triangular(factor[:stop, :stop], panel, check_finite=False)
    return root * scale[:, None] if (np.einsum("ij,ij->j", root, root) * least < 1).all() else None


def independent_columns(gram: np.ndarray) -> np.ndarray:
    """The columns that are no combination of earlier ones."""
    present = np.flatnonzero(gram.diagonal() > 0)
    gram = gram[np.ix_(present, present)]
    if inverse_root(gram) is not None:
        return present
    scale = gram.diagonal() ** -0.5
    gram = gram * scale * scale[:, None]
    root = np.zeros_like(gram)  # row k: the combination of kept columns that is the k-th orthonormal one
    kept: list[int] = []
    for column in range(len(gram)):
        k = len(kept)
        inside = root[:k, :k] @ gram[column, kept]
        left, shares = 1 - inside @ inside, inside @ root[:k, :k]
        if left > COLLINEAR * (1 + shares @ shares):
            root[k, : k + 1] = np.append(-shares, 1) / np.sqrt(left)
            kept.append(column)
    return present[kept]
