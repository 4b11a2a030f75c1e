"""Small fits, predictions, cross-validation and growth with the rows, beside scikit-learn. Prints Markdown tables."""

import argparse
import tracemalloc
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import linear_model, svm

import fastlin
from benchmarks.suite.cases import Case, generate


def seconds(job: Callable[..., Any], *args: Any, budget: float = 0.5) -> float:
    """The least time of as many runs as fit in the budget."""
    times: list[float] = []
    while sum(times) < budget:
        start = perf_counter()
        job(*args)
        times.append(perf_counter() - start)
    return min(times)


def row(name: str, ours: float, theirs: float) -> None:
    print(f"| {name} | {1000 * ours:,.3f} | {1000 * theirs:,.3f} | {theirs / ours:.1f}x |", flush=True)


def calls() -> None:
    X, y, _ = generate(Case(270, 13))
    for name, kind in (("LogisticRegression", linear_model), ("LinearSVC", svm)):
        row(f"default `{name}`, 270 x 13", *(seconds(getattr(home, name)().fit, X, y) for home in (fastlin, kind)))
    for case in (Case(1_000_000, 20), Case(200_000, 100, classes=10), Case(500_000, 1000, 30), Case(2000, 10**6, 30)):
        X, y, _ = generate(case)
        models = [home.LogisticRegression().fit(X[:2000], y[:2000]) for home in (fastlin, linear_model)]
        shape = str(case).replace(", logistic, C=1", "")
        for name, rows in [("one row", X[:1])] + [("all", X)] * (case.rows > 2000):
            row(f"`predict_proba`, {name} of {shape}", *(seconds(model.predict_proba, rows) for model in models))


def cross_validation() -> None:
    """Both get one grid and tol=1e-4 of their own kind. A peer counts if its held-out losses are within 1%."""
    grid = np.geomspace(1e-3, 1e3, 10)
    for case, solvers in (
        (Case(100_000, 50), ("newton-cholesky", "lbfgs", "newton-cg")),
        (Case(20_000, 50_000, 100), ("newton-cg", "lbfgs", "liblinear")),
    ):
        X, y, _ = generate(case)
        ours, times = fastlin.LogisticRegressionCV(Cs=grid, tol=1e-4), {}
        own = seconds(ours.fit, X, y, budget=2)
        for solver in solvers:
            for tol in (1e-4, 1e-5, 1e-6):
                options = {"solver": solver, "tol": tol, "max_iter": 10_000, "n_jobs": 2, "scoring": "neg_log_loss"}
                peer = linear_model.LogisticRegressionCV(Cs=grid, **options)
                taken = seconds(peer.fit, X, y, budget=3)
                if np.allclose(peer.scores_[1].mean(axis=0), ours.scores_.mean(axis=0), rtol=0.01, atol=0):
                    times[solver] = taken
                if solver in times or taken > min(times.values(), default=np.inf):
                    break
        best = min(times, key=times.__getitem__)
        row(f"`LogisticRegressionCV`, {str(case).replace(', logistic, C=1', '')} ({best})", own, times[best])


def growth() -> None:
    print("\n| problem | time for 10 times the rows | peak heap beyond X, as a share of X |\n|---|---|---|")
    for case in (
        Case(500_000, 200, traits="float32"),
        Case(500_000, 200, loss="hinge", traits="float32"),
        Case(500_000, 200, loss="squared_hinge", traits="float32 fortran"),
        Case(1_000_000, 100_000, 30),
    ):
        model = fastlin.LogisticRegression() if case.loss == "logistic" else fastlin.LinearSVC(loss=case.loss)
        small = seconds(model.fit, *generate(case._replace(rows=case.rows // 10)))
        X, y, _ = generate(case)
        large = seconds(model.fit, X, y, budget=2)
        tracemalloc.start()
        model.fit(X, y)
        share = tracemalloc.get_traced_memory()[1] / (X.data.nbytes + X.indices.nbytes if case.length else X.nbytes)
        tracemalloc.stop()
        print(f"| {case} | {large / small:.1f}x | {share:.0%} |", flush=True)


def main() -> None:
    parts = {"calls": calls, "cv": cross_validation, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=parts)
    only = parser.parse_args().only
    warnings.simplefilter("ignore", FutureWarning)
    print("| call | fastlin, ms | scikit-learn, ms | lead |\n|---|---|---|---|")
    for name in [only] if only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
