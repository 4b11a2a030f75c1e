"""The table of an unpenalised logistic regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Wald inference for each coefficient, the intercept first. It prints as a table.

    Past two classes, every array has a leading axis for `classes[1:]`, each against `classes[0]`.
    A collinear column has the coefficient 0 and NaN for the rest.

    Attributes
    ----------
    names : list of str
    classes : ndarray
    coef, std_err, z, p_value, odds_ratio : ndarray
    conf_int, odds_ratio_conf_int : ndarray
        With a last axis for the lower and upper limits at `level`.
    covariance : ndarray
        Of `coef.ravel()`.
    log_likelihood, n_rows, level, robust
    """

    names: list[str]
    classes: np.ndarray
    coef: np.ndarray
    covariance: np.ndarray
    log_likelihood: float
    n_rows: int
    level: float
    robust: bool

    @property
    def std_err(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal()).reshape(self.coef.shape)

    @property
    def z(self) -> np.ndarray:
        return self.coef / self.std_err

    @property
    def p_value(self) -> np.ndarray:
        return 2 * ndtr(-np.abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        reach = -ndtri((1 - self.level) / 2) * self.std_err
        return np.stack([self.coef - reach, self.coef + reach], axis=-1)

    @property
    def odds_ratio(self) -> np.ndarray:
        return _exp(self.coef)

    @property
    def odds_ratio_conf_int(self) -> np.ndarray:
        return _exp(self.conf_int)

    def _columns(self) -> dict[str, np.ndarray]:
        simple = {name: getattr(self, name) for name in ("coef", "std_err", "z", "p_value")}
        limits = self.conf_int
        return {**simple, "lower": limits[..., 0], "upper": limits[..., 1], "odds_ratio": self.odds_ratio}

    def to_frame(self) -> Any:
        """The table as a pandas frame, indexed by name, or past two classes by class and name."""
        import pandas as pd

        index = self.names if self.coef.ndim == 1 else pd.MultiIndex.from_product([self.classes[1:], self.names])
        return pd.DataFrame({name: values.ravel() for name, values in self._columns().items()}, index)

    def __repr__(self) -> str:
        columns, (reference, *others) = self._columns(), self.classes.tolist()
        tables = np.stack(list(columns.values()), axis=-1).reshape(len(others), len(self.names), len(columns))
        width = max(map(len, self.names))
        lines = [
            f"Logistic regression on {self.n_rows:,} rows, log-likelihood {self.log_likelihood:.8g}",
            f"{'Robust' if self.robust else 'Classical'} standard errors, {100 * self.level:g}% confidence limits",
        ]
        for label, table in zip(others, tables, strict=True):
            lines += ["", f"Class {label!r} against {reference!r}", " " * width + "".join(f"{c:>12}" for c in columns)]
            for name, row in zip(self.names, table, strict=True):
                cells = "".join(f"{value:12.4g}" for value in row)
                lines.append(name.ljust(width) + ("  collinear with earlier columns" if np.isnan(row[1]) else cells))
        return "\n".join(lines)


def _exp(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(values)
