"""The grid of generated problems on which fastlin meets its peers."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import fastlin

ACCURACY = 1e-4


class Case(NamedTuple):
    rows: int
    columns: int
    length: int = 0  # stored values in a sparse row; 0 is dense
    classes: int = 2
    loss: str = "logistic"
    C: float = 1.0
    traits: str = ""  # any of: l1, float32, fortran, unscaled, sorted, rare, weighted

    def __str__(self) -> str:
        shape = f"{self.rows:,} x {self.columns:,}" + (f", {self.length} a row" if self.length else "")
        extras = [f"{self.classes} classes"] * (self.classes > 2) + self.traits.split()
        return ", ".join([shape, self.loss.replace("_", " "), f"C={self.C:g}", *extras])


GRID = [
    Case(100, 5),
    Case(1000, 20, loss="squared_hinge"),
    Case(1000, 20, loss="hinge"),
    Case(2000, 50, classes=5),
    Case(200, 20_000, C=100.0),
    Case(500, 5000, loss="hinge", C=0.01),
    Case(500, 1500, loss="squared_hinge", C=100.0, traits="l1"),
    Case(2000, 8000, traits="fortran"),
    Case(3000, 2000, loss="squared_hinge", C=600.0, traits="weighted"),
    Case(5000, 2000, traits="float32"),
    Case(10_000, 100, C=1e4, traits="unscaled"),
    Case(20_000, 300, C=0.05, traits="l1"),
    Case(100_000, 50, C=1e-3, traits="fortran sorted"),
    Case(100_000, 30, loss="hinge", traits="rare"),
    Case(200_000, 200, loss="squared_hinge", traits="float32 weighted"),
    Case(200_000, 20, classes=7, traits="unscaled"),
    Case(50_000, 100, classes=10, loss="squared_hinge"),
    Case(20_000, 128, classes=1000, C=0.01, traits="float32"),
    Case(10_000_000, 5),
    Case(2000, 10_000, 20),
    Case(1000, 10_000_000, 13, loss="squared_hinge"),
    Case(50_000, 300, 10, loss="hinge", traits="rare"),
    Case(100_000, 500, 10, C=100.0),
    Case(20_000, 200_000, 500, C=1e4),
    Case(50_000, 50_000, 60, loss="hinge", traits="sorted"),
    Case(50_000, 50_000, 60, loss="squared_hinge", traits="l1"),
    Case(20_000, 30_000, 60, classes=50, C=10.0),
    Case(20_000, 30_000, 60, classes=20, loss="squared_hinge"),
    Case(200_000, 10_000, 30, C=100.0, traits="weighted"),
    Case(500_000, 100_000, 8, C=1e-3, traits="rare"),
    Case(1_000_000, 1_000_000, 20, traits="float32"),
]


def drawn(seed: int) -> Case:
    """A problem that nobody chose, of up to 30 million values and a modest model."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.1g}")

    sparse, loss = rng.random() < 0.5, str(rng.choice(["logistic", "logistic", "squared_hinge", "hinge"]))
    columns = int(between(300, 1e7) if sparse else between(5, 5000))
    length = int(between(5, min(300, columns / 10))) if sparse else 0
    rows = int(between(100, 3e7 / (length or columns)))
    classes = int(min(between(3, 100), rows / 30, 2e8 / (rows * (length or columns / 8)), 1e7 / columns))
    classes = max(classes, 2) if rng.random() < 0.3 else 2
    traits = ["float32", "sorted", "weighted", "rare"] + ["fortran", "unscaled"] * (not sparse)
    traits = [trait for trait in traits + ["l1"] * (loss != "hinge") if rng.random() < 0.18]
    return Case(rows, columns, length, classes, loss, between(1e-3, 1e4), " ".join(traits))


def ours(case: Case, **options: Any) -> Any:
    options = {"C": case.C, "l1_ratio": float("l1" in case.traits), "tol": ACCURACY, "fit_intercept": False, **options}
    if case.loss == "logistic":
        return fastlin.LogisticRegression(**options)
    return fastlin.LinearSVC(loss=case.loss, **options)


def _dense(case: Case, rng: np.random.Generator) -> np.ndarray:
    """A few shared factors correlate the columns."""
    X = rng.standard_normal((case.rows, case.columns), np.float32)
    X += rng.standard_normal((case.rows, 3), np.float32) @ rng.standard_normal((3, case.columns), np.float32) / 2
    return X


def _sparse(case: Case, rng: np.random.Generator) -> sp.csr_matrix:
    """Like weighted word counts: Zipf frequencies, more weight on rare columns, rows of unit length."""
    ranks = (case.columns ** rng.random((case.rows, case.length))).astype(np.int32)
    values = np.log(ranks + 1.0) * rng.uniform(0.5, 1.5, ranks.shape)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    columns = rng.permutation(case.columns).astype(np.int32)[ranks.ravel() - 1]
    starts = np.arange(case.rows + 1, dtype=np.int32) * case.length
    X = sp.csr_matrix((values.ravel(), columns, starts), (case.rows, case.columns))
    X.sum_duplicates()
    return X


def generate(case: Case) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """X, y and the sample weights. Labels follow a softmax model in which a third of the columns matter."""
    rng = np.random.default_rng(0)
    X = _sparse(case, rng) if case.length else _dense(case, rng)
    effects = rng.standard_normal((case.columns, case.classes), np.float32)
    matters = rng.random((case.columns, 1))
    scores = X @ (effects * (matters <= max(0.35, matters.min())))
    scores = 2.5 * (scores - scores.mean(axis=0)) / scores.std(axis=0) + rng.gumbel(size=scores.shape)
    scores[:, 0] += 8 * ("rare" in case.traits)
    scores[:2] = np.eye(2, case.classes)  # so that a rare class is present
    y = np.unique(scores.argmax(axis=1), return_inverse=True)[1]
    if "unscaled" in case.traits:
        X = (X + rng.uniform(0, 3, case.columns)) * np.geomspace(0.01, 1000, case.columns)
    if "sorted" in case.traits:
        X, y = X[np.argsort(y)], np.sort(y)
    X = X.astype(np.float32 if "float32" in case.traits else np.float64)
    weights = rng.lognormal(size=case.rows) if "weighted" in case.traits else None
    return np.asfortranarray(X) if "fortran" in case.traits else X, y, weights
