"""Time logistic regression on a local Dask cluster beside dask-ml, and count fastlin's rounds and bytes.

python benchmarks/compare/cluster.py [--rows 2000000] [--columns 50] [--partitions 8] [--workers 2] [--rounds]

Each dask-ml solver's tolerance is tightened until it is within 1e-6 of the optimum. Its intercept is a penalised
column, so both libraries fit without one.
"""

import argparse
import pickle
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait

import fastlin
from fastlin.data.cluster.blocks import Cluster

EQUAL = 1e-6


def partition(seed: int, n_rows: int, n_columns: int, sparse: bool) -> tuple[Any, np.ndarray]:
    """Correlated dense columns, or 30 entries a row with a long tail of rare columns."""
    shared, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    if sparse:
        columns = (n_columns * rng.random(30 * n_rows) ** 4).astype(np.int32)
        X = sp.csr_matrix((np.full(len(columns), 30**-0.5), columns, 30 * np.arange(n_rows + 1)), (n_rows, n_columns))
        X.sum_duplicates()
        scores = X @ shared.standard_normal(n_columns)
    else:
        mixing = np.eye(n_columns) + shared.standard_normal((n_columns, n_columns)) * 0.7 / n_columns**0.5
        X = rng.standard_normal((n_rows, n_columns)) @ mixing
        scores = X @ shared.standard_normal(n_columns) / n_columns**0.5
    return X, (2 * scores + rng.logistic(size=n_rows) > 0).astype(float)


def generate(n_rows: int, n_columns: int, n_partitions: int, sparse: bool = False) -> tuple[Any, Any]:
    height = n_rows // n_partitions
    parts = [dask.delayed(partition, nout=2)(seed, height, n_columns, sparse) for seed in range(n_partitions)]
    meta = sp.csr_matrix((0, 0)) if sparse else np.empty((0, 0))
    X = da.concatenate([da.from_delayed(part[0], (height, n_columns), meta=meta) for part in parts])
    X, y = dask.persist(X, da.concatenate([da.from_delayed(part[1], (height,), float) for part in parts]))
    wait([X, y])
    return X, y


def timed_fit(model: Any, X: Any, y: Any) -> tuple[float, float]:
    """(seconds, the objective at C=1)"""
    start = time.perf_counter()
    w = np.ravel(model.fit(X, y).coef_)
    seconds = time.perf_counter() - start
    return seconds, float(w @ w / 2 + da.logaddexp(0, (1 - 2 * y) * X.dot(w)).sum().compute())


def race(X: Any, y: Any, solvers: list[str]) -> None:
    from dask_ml.linear_model import LogisticRegression

    optimum = timed_fit(fastlin.LogisticRegression(fit_intercept=False, tol=1e-10), X, y)[1]
    ours, objective = min(timed_fit(fastlin.LogisticRegression(fit_intercept=False), X, y) for _ in range(3))
    print("| fit | seconds | above the optimum | times fastlin's |\n|---|---|---|---|")
    print(f"| fastlin | {ours:.2f} | {objective / optimum - 1:.0e} | |", flush=True)
    warnings.simplefilter("ignore")
    for solver in solvers:
        LogisticRegression(solver=solver, max_iter=1, fit_intercept=False).fit(X, y)  # imports and compiles
        for tol in (1e2, 1e1, 1, 1e-2, 1e-4) if solver == "lbfgs" else (1e-1, 1e-2, 1e-4, 1e-8):
            seconds, objective = timed_fit(LogisticRegression(solver=solver, tol=tol, fit_intercept=False), X, y)
            cells = f"{seconds:.2f} | {objective / optimum - 1:.0e} | {seconds / ours:.1f}"
            print(f"| dask-ml, {solver}, tol={tol:g} | {cells} |", flush=True)
            if objective <= optimum * (1 + EQUAL):
                break


@contextmanager
def traffic() -> Iterator[list[tuple[int, int]]]:
    """Record each round's bytes: its arguments, and its total, which is the size of one block's result."""
    rounds, run = [], Cluster.run

    def recorded(cluster: Cluster, sources: Any, slot: str, calls: list[bytes], *rest: Any) -> Any:
        outcome = run(cluster, sources, slot, calls, *rest)
        rounds.append((sum(map(len, calls)), len(pickle.dumps(outcome[1]))))
        return outcome

    Cluster.run = recorded
    try:
        yield rounds
    finally:
        Cluster.run = run


def count_rounds(X: Any, y: Any, name: str, models: dict[str, Any]) -> None:
    for label, model in models.items():
        with traffic() as rounds:
            start = time.perf_counter()
            model.fit(X, y)
        seconds, (out, back) = time.perf_counter() - start, np.array(rounds).T / 1e3
        sizes = f"{np.median(out):,.1f} | {np.median(back):,.1f} | {back.max():,.1f}"
        print(f"| {name} | {label} | {len(rounds)} | {sizes} | {seconds:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare logistic regression on a local Dask cluster.")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--solvers", nargs="+", default=["lbfgs", "newton", "admm"], help="dask-ml's")
    parser.add_argument("--rounds", action="store_true", help="count rounds and bytes instead")
    options = parser.parse_args()
    with (
        LocalCluster(
            n_workers=options.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as local,
        Client(local),
    ):
        X, y = generate(options.rows, options.columns, options.partitions)
        if not options.rounds:
            race(X, y, options.solvers)
            return
        models = {
            "logistic": fastlin.LogisticRegression(),
            "squared hinge": fastlin.LinearSVC(),
            "hinge": fastlin.LinearSVC(loss="hinge"),
        }
        narrow = {"logistic, L1": fastlin.LogisticRegression(l1_ratio=1)}
        print("| data | loss | rounds | median kB out | median kB back | most kB back | seconds |\n" + "|---" * 7 + "|")
        count_rounds(X, y, f"{options.rows:,} x {options.columns}", models | narrow)
        X, y = generate(options.rows // 10, 100_000, options.partitions, sparse=True)
        count_rounds(X, y, f"{options.rows // 10:,} x 100,000, sparse", models)


if __name__ == "__main__":
    main()
