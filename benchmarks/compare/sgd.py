"""SGD beside scikit-learn's and Vowpal Wabbit's, on generated data: python -m benchmarks.compare.sgd [speed|loss]"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model

import fastlin
from benchmarks.suite import datasets

EPOCHS, ALPHA = 5, 1e-4


def best_times(jobs: list[Callable[[], Any]], repeats: int) -> np.ndarray:
    """The jobs take turns, so that a busy spell falls on all of them."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat, index in np.ndindex(seconds.shape):
        began = time.perf_counter()
        jobs[index]()
        seconds[repeat, index] = time.perf_counter() - began
    return seconds.min(axis=0)


def compare_speed(n_rows: int, repeats: int) -> None:
    print("| rows | loss | fastlin, ns a step | scikit-learn | ratio |\n|---|---|--:|--:|--:|")
    for name, make in {
        "dense, 20 columns": partial(datasets.dense, n_rows, 20),
        "dense, 100 columns": partial(datasets.dense, n_rows, 100),
        "sparse, 100,000 columns": partial(datasets.sparse, n_rows),
    }.items():
        X, y = make()
        for loss in ("hinge", "log_loss"):
            options = {"loss": loss, "learning_rate": "constant", "eta0": 0.01, "max_iter": EPOCHS, "tol": None}
            models = [fastlin.SGDClassifier(n_jobs=1, **options), linear_model.SGDClassifier(**options)]
            ours, theirs = best_times([partial(model.fit, X, y) for model in models], repeats) * 1e9 / EPOCHS / n_rows
            print(f"| {name} | {loss} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.1f} |", flush=True)


def write_examples(path: Path, X: Any, y: np.ndarray) -> None:
    X = sp.csr_array(X)
    with path.open("w") as file:
        for label, start, stop in zip(y, X.indptr, X.indptr[1:], strict=False):
            pairs = map("{}:{:.7g}".format, X.indices[start:stop].tolist(), X.data[start:stop].tolist())
            print(2 * label - 1, "|", *pairs, file=file)


def vowpal_wabbit(X: Any, y: np.ndarray, X_test: Any, repeats: int) -> tuple[np.ndarray, float]:
    """(test scores, seconds) of the default update. It is timed from its binary cache, so parsing is not counted."""
    from vowpalwabbit import Workspace

    def run(*arguments: Any) -> None:
        workspace = Workspace(arg_list=["--quiet", *map(str, arguments)], enable_logging=False)
        workspace.run_parser()
        workspace.finish()

    with tempfile.TemporaryDirectory() as folder:
        train, test, model, scores = (Path(folder, name) for name in ("train", "test", "model", "scores"))
        write_examples(train, X, y)
        write_examples(test, X_test, np.ones(X_test.shape[0], int))
        bits = max(X.shape[1].bit_length(), 18)  # room for every column
        learn = partial(run, "-d", train, "-c", "-b", bits, "--loss_function", "logistic", "--holdout_off")
        learn("--passes", EPOCHS, "-f", model)
        run("-d", test, "-t", "-i", model, "-p", scores)
        return np.loadtxt(scores), best_times([partial(learn, "--passes", EPOCHS)], repeats)[0]


def loss_row(name: str, X: Any, y: np.ndarray, X_test: Any, y_test: np.ndarray, repeats: int) -> str:
    solver = "newton-cg" if sp.issparse(X) else "newton-cholesky"
    exact = linear_model.LogisticRegression(C=1 / (ALPHA * len(y)), solver=solver, tol=1e-6).fit(X, y)
    options = {"loss": "log_loss", "alpha": ALPHA, "max_iter": EPOCHS, "tol": None, "random_state": 0}
    models = [fastlin.SGDClassifier(n_jobs=1, **options), linear_model.SGDClassifier(**options)]
    seconds = best_times([partial(model.fit, X, y) for model in models], repeats)
    results = [(model.decision_function(X_test), spent) for model, spent in zip(models, seconds, strict=True)]
    results.append(vowpal_wabbit(X, y, X_test, repeats))
    cells = [f"{fastlin.cross_entropy(y_test, scores):.4g} in {spent:.2f} s" for scores, spent in results]
    return f"| {name} | {fastlin.cross_entropy(y_test, exact.decision_function(X_test)):.4g} | {' | '.join(cells)} |"


def compare_loss(n_rows: int, repeats: int) -> None:
    print("| rows | exact fit | fastlin | scikit-learn | Vowpal Wabbit |\n|---|--:|--:|--:|--:|")
    for name, make, by_class in [
        ("unscaled table", datasets.unscaled, False),
        ("text-like", datasets.sparse, False),
        ("dense, sorted by class", datasets.dense, True),
    ]:
        X, y = make(n_rows + n_rows // 4)
        train = np.argsort(y[:n_rows], kind="stable") if by_class else slice(n_rows)
        print(loss_row(name, X[train], y[train], X[n_rows:], y[n_rows:], repeats), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["speed", "loss"], help="default: both")
    parser.add_argument("--rows", type=int, help="default: 1,000,000 for speed and 200,000 for loss")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.table != "loss":
        compare_speed(arguments.rows or 1_000_000, arguments.repeats)
    if arguments.table != "speed":
        compare_loss(arguments.rows or 200_000, arguments.repeats)
