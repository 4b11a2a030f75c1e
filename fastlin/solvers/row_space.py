"""The inverse of ridge + A.T @ A by the Woodbury identity, for an A with fewer rows than columns.

Such a Hessian is the ridge plus a term of low rank. A diagonal preconditioner spoils that shape, so on columns of
unlike scale conjugate gradients would crawl.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlin.data.block import as_scipy
from fastlin.solvers.linear import Cholesky, Operator

MAX_CONDITION = 1e12  # the identity subtracts nearly equal terms, and loses this factor of its precision


def row_space_inverse(parts: list[Any], centre: np.ndarray, scale: float, ridge: float) -> Operator | None:
    """For A = sqrt(scale * curvatures) * (X - centre) over `parts`. It leaves a vector's last entry at 0."""
    pieces = [as_scipy(part.block.X) for part in parts]
    X = (sp.vstack(pieces, "csr") if parts[0].block.X.sparse else np.concatenate(pieces)).astype(float, copy=False)
    roots = np.sqrt(scale / ridge * np.concatenate([part.curvatures for part in parts]))
    kernel = (X @ X.T).toarray() if sp.issparse(X) else X @ X.T
    if not (kernel.diagonal() * roots**2).max() < MAX_CONDITION:
        return None
    shifts = X @ centre - centre @ centre / 2
    kernel -= shifts + shifts[:, None]
    factor, transposed = Cholesky(kernel * roots * roots[:, None] + np.eye(len(roots))), X.T

    def inverse(vector: np.ndarray) -> np.ndarray:
        w = vector[:-1]
        duals = roots * factor.solve(roots * (X @ w - centre @ w))
        return np.append(w - transposed @ duals + duals.sum() * centre, 0) / ridge

    return inverse
