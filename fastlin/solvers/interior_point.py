"""The squared hinge with an L1 penalty, by Mehrotra's interior-point method.

On separable rows at a large C this is almost a linear programme: Newton steps on the weights stay short, while this
method needs some twenty factorisations whatever C is. With A = y * X, c = C * weight and w = plus - minus, it solves

    A w + y b + alpha / (2 c) - 1 = slack,    lasso ± (ridge w - A.T alpha) = rooms,    y . alpha = 0,

where (plus, minus, alpha) and (rooms, slack) are at least 0, and their products go to 0 together.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from fastlin.data.block import Block, as_scipy
from fastlin.data.dataset import local_dataset
from fastlin.data.gram import gram
from fastlin.data.matrix import unchecked_matrix
from fastlin.solvers.certificate import offer_own_duals
from fastlin.solvers.hessian import CALL_COST, factor_cost
from fastlin.solvers.linear import Cholesky
from fastlin.solvers.monitor import Monitor
from fastlin.solvers.problem import Problem

MAX_VALUES = 2**24  # of X, which is copied
MAX_STEPS = 80

Solve = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def step_cost(problem: Problem) -> float:
    """In values read; infinite where the method cannot run."""
    data = problem.data
    if data.whole is None or problem.has_offsets or data.n_values > MAX_VALUES:
        return math.inf
    size = min(data.n_rows, data.n_columns)
    return factor_cost(size) + data.n_values * (20 + size / (100 if data.sparse else 25)) + 5 * CALL_COST


class Equations:
    """Solves D dw - A.T da = u and A dw + E da = h, for diagonal D and E, through the smaller Gram matrix."""

    def __init__(self, problem: Problem, whole: Block) -> None:
        X, self.signs = as_scipy(whole.X).astype(float), whole.signs()
        self.centre = np.zeros(X.shape[1]) if whole.X.sparse or not problem.intercept else X.mean(axis=0)
        self.A = sp.csr_array(sp.diags(self.signs) @ X) if whole.X.sparse else (X - self.centre) * self.signs[:, None]
        self._wide = X.shape[0] < X.shape[1]
        tall = self.A.T if self._wide else self.A
        matrix = unchecked_matrix(tall.tocsr() if whole.X.sparse else np.ascontiguousarray(tall))
        self._lines = local_dataset(Block(matrix, np.zeros(matrix.n_rows, np.int32)), 2, problem.data.team).blocks

    def factored(self, D: np.ndarray, E: np.ndarray) -> Solve:
        A, matrix = self.A, self._lines.sum(_gram, 1 / (D if self._wide else E))[:-1, :-1].copy()
        matrix.ravel()[:: len(matrix) + 1] += E if self._wide else D
        factor = Cholesky(matrix)

        def solve(u: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if self._wide:
                da = factor.solve(h - A @ (u / D))
                return (u + da @ A) / D, da
            dw = factor.solve(u + (h / E) @ A)
            return dw, (h - A @ dw) / E

        return solve


def _gram(lines: Block, scales: np.ndarray) -> np.ndarray:
    return gram(lines, scales[lines.first : lines.first + lines.n_rows], np.zeros(lines.X.n_columns))


def room(values: np.ndarray, partners: np.ndarray, moves: np.ndarray, partner_moves: np.ndarray) -> float:
    """The length of step at which a value or a partner first reaches 0."""
    return -1 / min((moves / values).min(initial=0), (partner_moves / partners).min(initial=0), -1e-9)


class CentralPath:
    """`values` is (plus, minus, alpha), and `partners` is (their rooms, the slack)."""

    def __init__(self, problem: Problem, whole: Block) -> None:
        self.problem, self.equations, self.b = problem, Equations(problem, whole), 0.0
        self._softness, d = 1 / (2 * problem.C * whole.row_weights()), problem.data.n_columns
        self._cuts = [d, 2 * d]
        # At the start, every product is the same, and each column's weight and pull are of their natural size.
        sizes = np.sqrt((self.equations.A**2).sum(axis=0) / whole.n_rows)
        alpha = problem.lasso / (np.median(sizes[sizes > 0]) if sizes.any() else 1)
        rooms = np.maximum(alpha * sizes, problem.lasso)
        self.partners = np.concatenate([rooms, rooms, np.ones(whole.n_rows)])
        self.values = alpha / self.partners
        self._vanishing = np.zeros(len(self.values), bool)

    def advance(self) -> None:
        problem, A, signs = self.problem, self.equations.A, self.equations.signs
        values, partners, ratios = self.values, self.partners, self.values / self.partners
        plus, minus, alpha = np.split(values, self._cuts)
        tilt = problem.ridge * (plus - minus) - alpha @ A
        slack = A @ (plus - minus) + signs * self.b + alpha * self._softness - 1
        errors = np.concatenate([problem.lasso + tilt, problem.lasso - tilt, slack]) - partners
        plus_ratios, minus_ratios, row_ratios = np.split(ratios, self._cuts)
        reach = plus_ratios + minus_ratios
        solve = self.equations.factored(1 / reach + problem.ridge, self._softness + 1 / row_ratios)
        dw_per_b, da_per_b = solve(0 * plus, -signs)

        def direction(products: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, float]:
            free = products / partners - values - ratios * errors  # each value's move, if w and alpha pulled on nothing
            free_plus, free_minus, free_rows = np.split(free, self._cuts)
            dw, da = solve((free_plus - free_minus) / reach, free_rows / row_ratios)
            db = -float(signs @ (alpha + da) / (signs @ da_per_b)) if problem.intercept else 0.0
            dw, da = dw + db * dw_per_b, da + db * da_per_b
            turn = (free_plus - free_minus - dw) / reach
            moves = np.concatenate([free_plus - plus_ratios * turn, free_minus + minus_ratios * turn, da])
            return moves, (products - partners * (values + moves)) / values, db

        moves, partner_moves, _ = direction(0.0)
        length, now = min(room(values, partners, moves, partner_moves), 1), float(values @ partners)
        share = float((values + length * moves) @ (partners + length * partner_moves)) / now
        self._vanishing = moves / values < partner_moves / partners
        moves, partner_moves, db = direction(share**3 * now / len(values) - moves * partner_moves)
        length = min(0.995 * room(values, partners, moves, partner_moves), 1)
        self.values, self.partners = values + length * moves, partners + length * partner_moves
        self.b += length * db

    def rounded(self) -> tuple[np.ndarray, np.ndarray]:
        """(the weights, the duals), with exact zeros where a value falls faster than its partner."""
        plus, minus, alpha = np.split(np.where(self._vanishing, 0, self.values), self._cuts)
        return np.append(plus - minus, self.b - self.equations.centre @ (plus - minus)), 2 * self._softness * alpha


def follow_path(problem: Problem, monitor: Monitor) -> None:
    """Run until the monitor is satisfied, or rounding stops the progress."""
    whole = problem.data.whole
    assert whole is not None
    path = CentralPath(problem, whole)
    for _ in range(MAX_STEPS):
        path.advance()
        if not math.isfinite(offer_own_duals(problem, monitor, *path.rounded())):
            return
        if monitor.end_iteration() or path.values @ path.partners < 1e-14 * monitor.objective:
            return
