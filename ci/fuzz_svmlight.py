"""Fuzz the svmlight parser under AddressSanitizer and UndefinedBehaviorSanitizer. Needs Linux and GCC.

    python ci/fuzz_svmlight.py [--seconds 120] [--seed N]

It builds a copy of the parser in a temporary folder, and checks each result against the tests' slow reader.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"


def build(folder: Path) -> None:
    shutil.copytree(ROOT / "fastlin", folder / "fastlin", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    shutil.copy(ROOT / "setup.py", folder)
    shutil.copy(ROOT / "tests/svmlight_oracle.py", folder)
    for kernel in (folder / "fastlin/_kernels").glob("*.pyx"):
        if kernel.stem not in ("rows", "svmlight"):
            kernel.unlink()
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    flags = {"CC": "gcc", "CFLAGS": SANITIZE, "LDFLAGS": SANITIZE}
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "-i"], cwd=folder, env=os.environ | flags, check=True
    )


def parse_with_no_slack(text: bytes, dtype: type) -> None:
    """The reader's buffers have room to spare, which would hide an overrun; these have none."""
    import numpy as np

    from fastlin._kernels.svmlight import PADDING, Piece

    piece = Piece(np.frombuffer(text + b"\n" + b"7" * PADDING, np.uint8).copy(), 0, len(text) + 1)
    per_row = np.empty(piece.most_rows), np.empty(piece.most_rows, np.int64)
    per_entry = np.empty(piece.most_entries, np.int32), np.empty(piece.most_entries, dtype)
    piece.parse(*per_row, *per_entry, 0, 2**31 - 1, True)
    assert piece.n_rows <= piece.most_rows and piece.n_entries <= piece.most_entries


def fuzz(seconds: float, seed: int) -> None:
    import numpy as np
    from svmlight_oracle import SPLINTERS, assert_reads_like_oracle, mutated, random_text

    from fastlin.data.svmlight import text as blocks

    rng, deadline, outcomes = random.Random(seed), time.monotonic() + seconds, [0, 0]
    while time.monotonic() < deadline:
        if rng.random() < 0.3:
            text = b"1 " * rng.randrange(2) + b"".join(rng.choices(SPLINTERS, k=rng.randrange(12)))
        else:
            text = mutated(rng, random_text(rng, rng.randint(1, 4)))
        dtype = rng.choice([np.float32, np.float64, np.float64])
        blocks.PIECE_BYTES = rng.choice([3, 16, 64, 4096])  # so that lines fall across pieces and blocks
        try:
            parse_with_no_slack(text, dtype)
            outcomes[assert_reads_like_oracle(text, dtype, n_jobs=rng.choice([1, 1, 1, 3]))] += 1
        except Exception:
            print(f"failed as {dtype.__name__} in pieces of {blocks.PIECE_BYTES} bytes on {text!r}")
            raise
    print(f"no faults in {outcomes[True]} valid and {outcomes[False]} invalid inputs")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fuzz the svmlight parser under AddressSanitizer.")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    parser.add_argument("--built", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.built:
        fuzz(options.seconds, options.seed)
        return
    print(f"seed {options.seed}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        # With the C++ runtime loaded late, the sanitizer would abort at SciPy's first C++ exception.
        runtimes = [
            subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so.6")
        ]
        environment = {
            "LD_PRELOAD": " ".join(runtimes),
            "ASAN_OPTIONS": "detect_leaks=0",  # the interpreter keeps memory until exit
            "PYTHONMALLOC": "malloc",
            "PYTHONPATH": folder,
        }
        command = [sys.executable, __file__, "--built", f"--seconds={options.seconds}", f"--seed={options.seed}"]
        sys.exit(subprocess.run(command, env=os.environ | environment).returncode)


if __name__ == "__main__":
    main()
