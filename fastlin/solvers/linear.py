"""Positive definite systems: Cholesky that survives rounding, and conjugate gradients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastlin._kernels import linalg
from fastlin.data.team import checkpoint

Operator = Callable[[np.ndarray], np.ndarray]

MAX_FACTORED = 2600  # unknowns; Ctrl-C has to wait for a factorisation, and its matrix takes their square


class Cholesky:
    """Solves with a matrix plus a trace of its diagonal, or more of it if rounding has made the matrix indefinite."""

    def __init__(self, matrix: np.ndarray, dtype: type = np.float64) -> None:
        self._factor: np.ndarray = np.empty(matrix.shape, dtype)
        self._scales = np.empty(len(matrix))
        jitter = 1e-14 if dtype is np.float64 else 5e-7
        while not linalg.factor(matrix, jitter, self._factor, self._scales):
            checkpoint()
            jitter *= 10
            if jitter > 1e6:  # a diagonal entry was lost to cancellation
                matrix = np.diag(np.abs(matrix.diagonal()))

    def solve(self, target: np.ndarray) -> np.ndarray:
        """A matrix is read as one long vector."""
        return linalg.solve(self._factor, self._scales, target.ravel()).reshape(target.shape)

    def solve_each(self, columns: np.ndarray) -> np.ndarray:
        scaled = columns * self._scales[:, None]
        size = np.abs(scaled).max() or 1.0
        potrs = lapack.dpotrs if self._factor.itemsize == 8 else lapack.spotrs
        solved = potrs(self._factor.T, scaled / size, lower=True)[0]
        return solved * (size * self._scales[:, None])


def conjugate_gradients(
    times: Operator, precondition: Operator, target: np.ndarray, accuracy: float, limit: int
) -> tuple[np.ndarray, int]:
    """A solution and the products that it took.

    It stops when a step's gain on the quadratic model, times the steps so far, is `accuracy` of the whole gain.
    Unlike the residual's norm, that measure does not depend on the columns' units. SciPy's `cg` lacks it.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    product, gained, steps = np.vdot(residual, direction), 0.0, 0
    while steps < limit and product > 0:
        image = times(direction)
        steps += 1
        curvature = np.vdot(direction, image)
        if not curvature > 0:
            break
        length = product / curvature
        solution += length * direction
        gained += length * product
        if steps * length * product <= accuracy * gained:
            break
        image *= length
        residual -= image
        preconditioned = precondition(residual)
        product, before = np.vdot(residual, preconditioned), product
        direction *= product / before
        direction += preconditioned
    return solution, steps
