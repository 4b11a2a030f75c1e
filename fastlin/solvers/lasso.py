"""The minimiser of a quadratic plus an L1 penalty, when the quadratic is a matrix.

Coordinate descent finds which weights are not zero, and Newton steps on those undo any ill-conditioning.
"""

from __future__ import annotations

import numpy as np

from fastlin._kernels import lasso
from fastlin.data.team import checkpoint
from fastlin.solvers.linear import Cholesky

ROUNDS = 50
DROPS = 20  # weights that may reach 0, one at a time, between sweeps


def solve_lasso(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Minimise gradient . (w - start) + (w - start) . hessian (w - start) / 2 + thresholds . |w|."""
    diagonal = hessian.ravel()[:: len(hessian) + 1]
    np.maximum(diagonal, 1e-300, out=diagonal)
    w, gradient = start.copy(), gradient.copy()
    lasso.sweep_gram(hessian, gradient, w, thresholds, 5)
    for _ in range(ROUNDS):
        settled = _solve_on_support(hessian, gradient, w, thresholds)
        if settled and (np.abs(gradient) <= thresholds * (1 + 1e-13))[(w == 0) & (thresholds > 0)].all():
            break
        lasso.sweep_gram(hessian, gradient, w, thresholds, 5)
    return w


def _solve_on_support(hessian: np.ndarray, gradient: np.ndarray, w: np.ndarray, thresholds: np.ndarray) -> bool:
    """Head for the minimum that keeps w's signs and zeros, in place. True if it was reached."""
    for _ in range(DROPS):
        checkpoint()
        support = np.flatnonzero((w != 0) | (thresholds == 0))
        if len(support) == 0:
            return True
        rows, now, limits = hessian[support], w[support], thresholds[support]
        matrix = rows[:, support].copy()
        move = -Cholesky(matrix).solve(gradient[support] + limits * np.sign(now))
        crossing = np.flatnonzero((now * (now + move) < 0) & (limits > 0))
        if len(crossing):
            clipped = move.copy()
            clipped[crossing] = -now[crossing]
            first = crossing[np.argmin(-now[crossing] / move[crossing])]
            move *= -now[first] / move[first]
            move[first] = -now[first]
            moves = np.array([move, clipped])  # stop at the first zero, or stop each weight at its own
            values = (
                moves @ gradient[support] + ((moves @ matrix) * moves).sum(axis=1) / 2 + np.abs(now + moves) @ limits
            )
            move = moves[values.argmin()]
        w[support] += move
        gradient += move @ rows
        if len(crossing) == 0:
            return True
    return False
