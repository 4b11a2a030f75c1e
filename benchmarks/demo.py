"""Fit both classifiers to real data and to a million generated rows, with nothing scaled and nothing tuned."""

from time import perf_counter

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from fastlin import LinearSVC, LogisticRegression
from fastlin._kernels import SIMD
from fastlin.data.team import thread_count


def generated(n_rows: int, n_columns: int) -> list[np.ndarray]:
    """Columns in units from 0.01 to 1,000, and a tenth as many rows again to test on."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + n_rows // 10, n_columns))
    y = X @ rng.normal(size=n_columns) + rng.logistic(size=len(X)) > 0
    X *= np.geomspace(0.01, 1000, n_columns)
    return [X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]]


def main() -> None:
    print(f"kernel: {SIMD}, threads: {thread_count(None)}\n")
    print(f"{'data':30}{'model':26}{'time':>10}{'proved gap':>12}{'test accuracy':>15}")
    LogisticRegression().fit([[0.0], [1.0]], [0, 1])  # so that no timing includes the first call's imports
    for name, (X, X_test, y, y_test) in {
        "breast cancer": train_test_split(*load_breast_cancer(return_X_y=True), random_state=0),
        "generated": generated(1_000_000, 30),
    }.items():
        for model in (LogisticRegression(), LinearSVC(), LinearSVC(loss="hinge")):
            start = perf_counter()
            model.fit(X, y)
            milliseconds = 1000 * (perf_counter() - start)
            data = f"{name} {X.shape[0]:,} x {X.shape[1]}"
            accuracy = model.score(X_test, y_test)
            print(f"{data:30}{model!r:26}{milliseconds:7.1f} ms{model.duality_gap_:12.1e}{accuracy:15.3f}")


if __name__ == "__main__":
    main()
