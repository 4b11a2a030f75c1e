"""The minimiser of a quadratic plus an L1 penalty, when the quadratic is a matrix.

Coordinate descent guesses which weights are not zero, and Newton steps on those undo any ill-conditioning. Where a
few such guesses fail, as with more weights than rows, an active-set method changes one weight at a time.
"""

from __future__ import annotations

import numpy as np

from fastlin._kernels import lasso, pivots
from fastlin.data.team import checkpoint
from fastlin.solvers.linear import Cholesky

GUESSES, SWEEPS = 4, 10
FEW = 48  # weights, for which pivots cost less than the Python around a guess
CALL_WORK = 2**26


def solve_lasso(
    hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, thresholds: np.ndarray, slack: float = 0.0
) -> np.ndarray:
    """Minimise gradient . (w - start) + (w - start) . hessian (w - start) / 2 + thresholds . |w|.

    About the share `slack` of the fall may be left.
    """
    units = np.sqrt(np.maximum(hessian.diagonal(), 1e-200))
    hessian, thresholds = hessian / units / units[:, None], thresholds / units
    np.fill_diagonal(hessian, 1)
    w, slopes, fall = start * units, gradient / units, 0.0
    for _ in range(GUESSES if len(w) > FEW else 0):
        checkpoint()
        fall += lasso.sweep_gram(hessian, slopes, w, thresholds, SWEEPS)
        reached, foreseen = _newton_step(hessian, slopes, w, thresholds)
        if foreseen < slack * fall or (reached and (np.abs(slopes) <= thresholds * (1 + 1e-12))[w == 0].all()):
            return w / units
    w, slopes = start * units, gradient / units  # the guesses have many weights that would have to be dropped again
    method, batch = pivots.Pivots(hessian, slopes, w, thresholds), CALL_WORK // len(w) ** 2 + 1
    for _ in range(20 * len(w) // batch + 1):
        checkpoint()
        if method.run(min(batch, 20 * len(w))):
            break
    return w / units


def pushes(w: np.ndarray, slopes: np.ndarray, lasso: float) -> np.ndarray:
    """By how much each weight misses its optimality condition."""
    return np.maximum(np.abs(slopes + lasso * np.sign(w)) - lasso * (w == 0), 0)


def best_shifts(W: np.ndarray, ridge: float, lasso: float) -> tuple[np.ndarray, float]:
    """What to add to each row of W to minimise its penalty, and how far the penalty falls."""
    width = W.shape[1]
    tilts = (width - 2 * np.arange(width + 1)) * (lasso / (max(ridge, 1e-200) * width))
    # The answer is a kink, or the minimum between two: it is the median of all those.
    shifts = np.median(np.hstack([-W, tilts - W.mean(axis=1, keepdims=True) * (ridge > 0)]), axis=1, keepdims=True)
    moved = W + shifts
    return shifts, float((lasso * (np.abs(W) - np.abs(moved)) + ridge / 2 * (W**2 - moved**2)).sum())


def precise_move(
    hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, thresholds: np.ndarray, end: np.ndarray, enough: float
) -> np.ndarray:
    """end - start, with the digits that `end` cannot hold. At a huge C on huge columns, they still move the slopes."""
    move, support = end - start, np.flatnonzero((end != 0) | (thresholds == 0))
    left = (gradient + hessian @ move + thresholds * np.sign(end))[support]
    if np.abs(left).max(initial=0) > enough / 10:
        matrix = hessian[np.ix_(support, support)]
        more = Cholesky(matrix).solve(left)
        if (np.abs(more) <= 1e-3 * np.abs(end[support]))[thresholds[support] > 0].all():
            move[support] -= more
    return move


def _newton_step(
    hessian: np.ndarray, gradient: np.ndarray, w: np.ndarray, thresholds: np.ndarray
) -> tuple[bool, float]:
    """Head for the minimum that keeps w's signs and zeros, in place. Returns whether it was reached, and its depth."""
    support = np.flatnonzero((w != 0) | (thresholds == 0))
    if len(support) == 0:
        return True, 0.0
    rows, now, limits = hessian[support], w[support], thresholds[support]
    matrix = rows[:, support].copy()
    slopes = gradient[support] + limits * np.sign(now)
    move = -Cholesky(matrix).solve(slopes)
    depth = -float(move @ slopes) / 2
    crossing = np.flatnonzero((now * (now + move) < 0) & (limits > 0))
    if len(crossing):
        clipped = move.copy()
        clipped[crossing] = -now[crossing]
        first = crossing[np.argmin(-now[crossing] / move[crossing])]
        move *= -now[first] / move[first]
        move[first] = -now[first]
        moves = np.array([move, clipped])  # stop at the first zero, or stop each weight at its own
        values = moves @ gradient[support] + ((moves @ matrix) * moves).sum(axis=1) / 2 + np.abs(now + moves) @ limits
        move = moves[values.argmin()]
    w[support] += move
    gradient += move @ rows
    return len(crossing) == 0, depth
