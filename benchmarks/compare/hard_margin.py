"""Time the hard margin beside a general QP solver, Clarabel, on generated rows that a hyperplane separates.

python benchmarks/compare/hard_margin.py [--peer-values 1000000]
"""

import argparse
import time

import clarabel
import numpy as np
import scipy.sparse as sp

from fastlin import LinearSVC

SHAPES = [(1_000, 10), (50_000, 20), (1_000_000, 20), (100_000, 100), (300, 1_000), (2_000, 5_000)]


def ours(X: np.ndarray, y: np.ndarray) -> float:
    return LinearSVC(C=np.inf).fit(X, y).objective_


def theirs(X: np.ndarray, y: np.ndarray) -> float:
    n, d = X.shape
    rows = sp.csc_array((1.0 - 2 * y)[:, None] * np.column_stack([X, np.ones(n)]))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cost, cones = sp.diags(np.append(np.ones(d), 0)).tocsc(), [clarabel.NonnegativeConeT(n)]
    solution = clarabel.DefaultSolver(cost, np.zeros(d + 1), rows, -np.ones(n), cones, settings).solve()
    return solution.obj_val


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-values", type=int, default=1_000_000, help="the largest X that Clarabel is given")
    options = parser.parse_args()
    ours(np.eye(2), np.arange(2))  # a process's first fit looks for its BLAS
    for n, d in SHAPES:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n, d))
        y = (X @ rng.standard_normal(d) > 0.5).astype(int)
        line = f"{n:8d} x {d:<5d}"
        for name, run in [("fastlin", ours), ("Clarabel", theirs)][: 1 + (X.size <= options.peer_values)]:
            began = time.perf_counter()
            objective = run(X, y)
            line += f"  {name} {time.perf_counter() - began:7.3f}s, objective {objective:<12.7g}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
