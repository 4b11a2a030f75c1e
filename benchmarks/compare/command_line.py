"""Time `fastlin train` beside LIBLINEAR's `liblinear-train`, as whole processes, on a generated file.

python benchmarks/compare/command_line.py [--megabytes 1000]

Both fit logistic regression at C=1 without an intercept, each to its default tolerance.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fastlin


def write(path: Path, megabytes: int, n_columns: int = 50_000, row_length: int = 80) -> int:
    """Some 10 MB of rows with noisy labels, repeated to the size asked for. Returns the number of repeats."""
    rng = np.random.default_rng(0)
    truth, text = rng.standard_normal(n_columns), bytearray()
    while len(text) < 1e7:
        columns = np.unique((n_columns * rng.random(row_length) ** 3).astype(int))
        values = rng.standard_normal(len(columns)) / row_length**0.5
        entries = " ".join(f"{i + 1}:{value:.6g}" for i, value in zip(columns.tolist(), values.tolist(), strict=True))
        text += f"{1 if 2 * values @ truth[columns] + rng.logistic() > 0 else -1} {entries}\n".encode()
    path.with_suffix(".once").write_bytes(text)
    with path.open("wb") as file:
        for _ in range(repeats := max(megabytes // 10, 1)):
            file.write(text)
    return repeats


def seconds_of(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare fastlin train with liblinear-train.")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, ours, theirs = (Path(folder, name) for name in ("data.svm", "ours", "theirs"))
        repeats = write(data, options.megabytes, options.columns)
        X, y = fastlin.load_svmlight(data.with_suffix(".once"))

        def report(name: str, seconds: float, w: np.ndarray) -> None:
            objective = w @ w / 2 + repeats * np.logaddexp(0, -y * (X @ w)).sum()
            print(f"| {name} | {seconds:.1f} | {objective:.9g} |", flush=True)

        print("| command | seconds | objective |\n|---|---|---|")
        seconds = seconds_of(sys.executable, "-m", "fastlin", "train", "--no-intercept", data, ours)
        report("fastlin train", seconds, fastlin.load(ours).coef_[0])
        seconds = seconds_of("liblinear-train", "-q", "-s", 0, data, theirs)
        header, weights = theirs.read_text().split("\nw\n")
        report("liblinear-train -s 0", seconds, np.array(weights.split(), float) * (1 if "label 1" in header else -1))


if __name__ == "__main__":
    main()
