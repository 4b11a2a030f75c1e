"""Time an unpenalised logistic fit with its standard errors beside statsmodels, on generated rows.

python benchmarks/compare/inference.py [--rows 1000000] [--columns 10 50] [--repeats 3]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from statsmodels.discrete.discrete_model import Logit

from fastlin import LogisticRegression


def ours(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    table = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
    return np.array([table.coef, table.std_err])


def theirs(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = Logit(y, X).fit(disp=0)
    return np.array([result.params, result.bse])


def best_time(run: Callable[..., np.ndarray], X: np.ndarray, y: np.ndarray, repeats: int) -> tuple[float, np.ndarray]:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = run(X, y)
        times.append(time.perf_counter() - began)
    return min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[10, 50])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("     rows  columns   fastlin  statsmodels   ratio  largest difference, in standard errors")
    for d in options.columns:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((options.rows, d))
        y = (X @ rng.standard_normal(d) * 2 / d**0.5 - 1 > rng.logistic(size=options.rows)).astype(int)
        X *= np.geomspace(0.01, 100, d)
        fast, found = best_time(ours, X, y, options.repeats)
        slow, wanted = best_time(theirs, np.column_stack([np.ones(len(X)), X]), y, options.repeats)
        difference = (np.abs(found - wanted) / wanted[1]).max()
        print(f"{len(X):9d} {d:8d} {fast:8.4f}s {slow:11.4f}s {slow / fast:6.1f}x  {difference:.0e}")


if __name__ == "__main__":
    main()
