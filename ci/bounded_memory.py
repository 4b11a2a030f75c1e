"""Fit svmlight files whose matrices take 2 GB, one narrow and one wide, under a heap limit of 1 GiB (Linux).

python ci/bounded_memory.py [--gigabytes 2] [--models logistic squared_hinge hinge sgd]

The file repeats some rows k times, so its optimum is that of those rows in memory at C times k.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fastlin

SHAPES = {"narrow": 100, "wide": 1_000_000}  # columns
ROWS, ROW_LENGTH, C = 20_000, 60, 0.001
MODELS = {
    "logistic": ["-C", str(C)],
    "squared_hinge": ["-C", str(C), "--model", "svm"],
    "hinge": ["-C", str(C), "--model", "svm", "--loss", "hinge"],
    "sgd": ["--model", "sgd", "--max-iter", "6"],
}


def rows_as_text(n_columns: int) -> bytes:
    rng = np.random.default_rng(0)
    truth, lines = rng.standard_normal(n_columns), []
    for _ in range(ROWS):
        columns, values = np.sort(rng.choice(n_columns, ROW_LENGTH, replace=False)), rng.integers(-9, 10, ROW_LENGTH)
        entries = " ".join(f"{i + 1}:{value / 10}" for i, value in zip(columns.tolist(), values.tolist(), strict=True))
        lines.append(f"{int(values @ truth[columns] / 20 + rng.logistic() > 0)} {entries}\n")
    return "".join(lines).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit large svmlight files under prlimit --data of 1 GiB.")
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    repeats = int(np.ceil(options.gigabytes * 1e9 / (12 * ROWS * ROW_LENGTH)))
    with tempfile.TemporaryDirectory() as folder:
        data, path = Path(folder, "data.svm"), Path(folder, "model")
        for shape in options.shapes:
            data.write_bytes(text := rows_as_text(SHAPES[shape]))
            X, y = fastlin.load_svmlight(data)
            with data.open("wb") as file:
                file.writelines([text] * repeats)
            for name in options.models:
                start = time.perf_counter()
                command = [sys.executable, "-m", "fastlin", "train", "-q", "--stream", *MODELS[name], data, path]
                subprocess.run(["prlimit", f"--data={2**30}", *command], check=True)
                seconds, model = time.perf_counter() - start, fastlin.load(path)
                if name == "sgd":
                    best = fastlin.LinearSVC(loss="hinge", C=1 / (model.alpha * ROWS)).fit(X, y)
                    right = model.score(X, y) > best.score(X, y) - 0.01
                else:
                    best = type(model)(**model.get_params() | {"C": C * repeats}).fit(X, y)
                    right = abs(model.objective_ / best.objective_ - 1) <= model.tol
                print(f"{shape}, {name}: {seconds:.0f} s, {'as' if right else 'NOT as'} in memory", flush=True)
                if not right:
                    raise SystemExit(1)


if __name__ == "__main__":
    main()
