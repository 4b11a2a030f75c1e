"""Positive definite systems: Cholesky that survives rounding, and conjugate gradients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve

from fastlin._kernels import linalg

Operator = Callable[[np.ndarray], np.ndarray]

MAX_FACTORED = 2600  # unknowns; Ctrl-C has to wait for a factorisation, and its matrix takes their square


class Cholesky:
    """Solves with a matrix plus a trace of its diagonal, or more of it if rounding has made the matrix indefinite."""

    def __init__(self, matrix: np.ndarray, dtype: type = np.float64) -> None:
        diagonal, jitter = matrix.diagonal(), 1e-14 if dtype is np.float64 else 5e-7
        if not np.isfinite(diagonal.sum()):
            raise OverflowError
        self._scale = None if dtype is np.float64 else np.maximum(diagonal, 1e-300) ** -0.5  # into float32's range
        while True:
            if self._scale is None:
                self._factor = matrix.copy()
                self._factor.ravel()[:: len(matrix) + 1] = np.maximum(diagonal, 1e-300) * (1 + jitter)
            else:
                self._factor = np.multiply(matrix, self._scale, out=np.empty(matrix.shape, dtype))
                self._factor *= self._scale[:, None].astype(dtype)
                self._factor.ravel()[:: len(matrix) + 1] = 1 + jitter
            if linalg.factor(self._factor):
                return
            jitter *= 10
            if jitter > 1e6:  # a diagonal entry was lost to cancellation
                matrix = np.diag(np.abs(diagonal))

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """In float64, a matrix is read as one long vector."""
        if self._scale is None:
            result = vector.copy()
            linalg.solve(self._factor, result.ravel())
            return result
        scaled = vector * self._scale
        size = np.abs(scaled).max() or 1.0
        result = (scaled / size).astype(self._factor.dtype)
        linalg.solve(self._factor, result)
        return result * (size * self._scale)

    def solve_each(self, columns: np.ndarray) -> np.ndarray:
        if self._scale is None:
            return cho_solve((self._factor.T, True), columns, check_finite=False)
        scaled = columns * self._scale[:, None]
        size = np.abs(scaled).max() or 1.0
        solved = cho_solve((self._factor.T, True), (scaled / size).astype(self._factor.dtype), check_finite=False)
        return solved * (size * self._scale[:, None])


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
