"""The losses of a margin, by name. Their formulas are in _kernels/losses.pxd."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastlin._kernels import pointwise

VALUES, SLOPES, CURVATURES, DUAL_VALUES = range(4)  # as in _kernels/pointwise.pyx


class Loss(NamedTuple):
    name: str
    code: int
    dual_limit: float  # a dual variable lies between 0 and this, in units of C times the row's weight

    def values(self, margins: np.ndarray) -> np.ndarray:
        return pointwise.of_loss(VALUES, self.code, margins)

    def slopes(self, margins: np.ndarray) -> np.ndarray:
        """Minus the derivatives."""
        return pointwise.of_loss(SLOPES, self.code, margins)

    def curvatures(self, slopes: np.ndarray) -> np.ndarray:
        return pointwise.of_loss(CURVATURES, self.code, slopes)

    def dual_values(self, duals: np.ndarray) -> np.ndarray:
        return pointwise.of_loss(DUAL_VALUES, self.code, duals)


LOGISTIC = Loss("log_loss", 0, 1.0)
HINGE = Loss("hinge", 1, 1.0)
SQUARED_HINGE = Loss("squared_hinge", 2, math.inf)
SQUARED_ERROR = Loss("squared_error", 3, math.inf)
LOSSES = {loss.name: loss for loss in (LOGISTIC, HINGE, SQUARED_HINGE, SQUARED_ERROR)}
