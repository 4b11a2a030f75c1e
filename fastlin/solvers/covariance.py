"""The sampling covariance of maximum-likelihood weights."""

from __future__ import annotations

import numpy as np

from fastlin.solvers.design import PANEL, Design, inverse_root
from fastlin.solvers.likelihood import gradient_squares, information, likelihood
from fastlin.solvers.problem import Problem

OTHER_DATA = (
    "summary needs the X, y, sample_weight and offset of the fit, but on these the model has a log-likelihood of "
    "{:.10g} and not {:.10g}"
)


def covariance(
    problem: Problem, W: np.ndarray, loss: float, robust: bool, factors: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """(the rows of W that were estimated, the covariance of those rows flattened)

    W has a column for each class but the first, and `loss` is what the fit reached with it.
    """
    design = Design.of(problem)
    point = likelihood(problem.data, design, design.coefficients(W))
    if not abs(point.loss - loss) <= 1e-8 * loss:
        problem.data.check_finite()
        raise ValueError(OTHER_DATA.format(-point.loss, -loss))
    root = inverse_root(point.rows.sum(information, design))
    if root is None:
        raise ValueError("The columns are too nearly collinear or separating for standard errors: remove some")
    decrement = float(np.square(point.gradient.ravel() @ root).sum())
    if decrement > 1e-6 * max(problem.data.class_weights.sum() / problem.data.n_rows, 1):
        raise ValueError("The model is not the optimum on these data: summary needs those of a fit that converged")
    # Rows of `spread` are the stored weights; its columns are directions in which the information is the identity.
    width = W.shape[1]
    spread = design.weights(root.reshape(len(design.kept), width * len(root)))[design.kept].reshape(root.shape)
    if not robust:
        return design.kept, _product(spread, spread.T)
    bread = _product(spread, root.T)
    return design.kept, _product(_product(bread, point.rows.sum(gradient_squares, design, factors)), bread.T)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vstack([part @ right for part in np.array_split(left, len(left) // PANEL + 1)])
