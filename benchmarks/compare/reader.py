"""Time fastlin's svmlight reader beside scikit-learn's and readsparse, on generated files.

python benchmarks/compare/reader.py [--megabytes 100] [--repeats 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from fastlin import load_svmlight

# columns, entries in a row, and how a value is written
KINDS: dict[str, tuple[int, int, Callable[[float], str]]] = {
    "binary": (300, 14, lambda value: "1"),
    "binary, hashed": (1_000_000, 40, lambda value: "1"),
    "6 digits": (50_000, 80, "{:.6g}".format),
    "17 digits": (200, 200, "{:.17g}".format),
}


def write(path: Path, kind: str, megabytes: int) -> None:
    """Some 4 MB of random rows, repeated to the size asked for."""
    n_columns, row_length, spell = KINDS[kind]
    rng = np.random.default_rng(0)
    text = bytearray()
    while len(text) < 4e6:
        indices = np.sort(rng.choice(n_columns, row_length, replace=False)) + 1
        entries = zip(indices.tolist(), rng.standard_normal(row_length).tolist(), strict=True)
        text += f"{rng.choice(['-1', '+1'])} {' '.join(f'{i}:{spell(value)}' for i, value in entries)}\n".encode()
    path.write_bytes(text * max(round(megabytes / 4), 1))


def installed_readers() -> dict[str, Callable[[str], Any]]:
    readers: dict[str, Callable[[str], Any]] = {
        "fastlin": lambda path: load_svmlight(path)[0],
        "fastlin, 1 thread": lambda path: load_svmlight(path, n_jobs=1)[0],
    }
    if find_spec("sklearn"):
        from sklearn.datasets import load_svmlight_file

        readers["scikit-learn"] = lambda path: load_svmlight_file(path)[0]
    if find_spec("readsparse"):
        from readsparse import read_sparse

        readers["readsparse"] = lambda path: read_sparse(path)["X"]
    return readers


def best_seconds(readers: dict[str, Callable[[str], Any]], path: str, repeats: int) -> dict[str, float]:
    """The readers take turns, so that a busy spell slows them all. Each must return the same matrix."""
    expected = load_svmlight(path)[0]
    best = dict.fromkeys(readers, np.inf)
    for _ in range(repeats):
        for name, read in readers.items():
            start = time.perf_counter()
            X = read(path)
            best[name] = min(best[name], time.perf_counter() - start)
            if not all(np.array_equal(getattr(X, a), getattr(expected, a)) for a in ("data", "indices", "indptr")):
                raise SystemExit(f"{name} read a different matrix")
            del X
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare svmlight readers on generated files.")
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    readers = installed_readers()
    print("MB/s, and in brackets how many times as fast fastlin is\n")
    print(f"| values | {' | '.join(readers)} |\n{'|---' * (len(readers) + 1)}|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.svm")
        for kind in KINDS:
            write(path, kind, options.megabytes)
            best = best_seconds(readers, str(path), options.repeats)
            cells = [
                f"{path.stat().st_size / 1e6 / seconds:.0f}"
                + ("" if name.startswith("fastlin") else f" ({seconds / best['fastlin']:.1f}x)")
                for name, seconds in best.items()
            ]
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
