"""Feed the svmlight parser random and damaged text, and check each result against the tests' slow reader.

Run it under the sanitizers: ci/sanitize.sh ci/fuzz_svmlight.py [--seconds 120] [--seed N]
"""

import argparse
import random
import runpy
import time
from pathlib import Path

import numpy as np

from fastlin._kernels.svmlight import PADDING, Piece
from fastlin.data.svmlight import text as blocks

ORACLE = runpy.run_path(str(Path(__file__).resolve().parent.parent / "tests/svmlight_oracle.py"))


def parse_with_no_slack(text: bytes, dtype: type) -> None:
    """The reader's buffers have room to spare, which would hide an overrun; these have none."""
    piece = Piece(np.frombuffer(text + b"\n" + b"7" * PADDING, np.uint8).copy(), 0, len(text) + 1)
    per_row = np.empty(piece.most_rows), np.empty(piece.most_rows, np.int64)
    per_entry = np.empty(piece.most_entries, np.int32), np.empty(piece.most_entries, dtype)
    piece.parse(*per_row, *per_entry, 0, 2**31 - 1, True)
    assert piece.n_rows <= piece.most_rows and piece.n_entries <= piece.most_entries


def fuzz(seconds: float, seed: int) -> None:
    rng, deadline, outcomes = random.Random(seed), time.monotonic() + seconds, [0, 0]
    while time.monotonic() < deadline:
        if rng.random() < 0.3:
            text = b"1 " * rng.randrange(2) + b"".join(rng.choices(ORACLE["SPLINTERS"], k=rng.randrange(12)))
        else:
            text = ORACLE["mutated"](rng, ORACLE["random_text"](rng, rng.randint(1, 4)))
        dtype = rng.choice([np.float32, np.float64, np.float64])
        blocks.PIECE_BYTES = rng.choice([3, 16, 64, 4096])  # so that lines fall across pieces and blocks
        try:
            parse_with_no_slack(text, dtype)
            outcomes[ORACLE["assert_reads_like_oracle"](text, dtype, n_jobs=rng.choice([1, 1, 1, 3]))] += 1
        except Exception:
            print(f"failed as {dtype.__name__} in pieces of {blocks.PIECE_BYTES} bytes on {text!r}")
            raise
    print(f"no faults in {outcomes[True]} valid and {outcomes[False]} invalid inputs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    fuzz(options.seconds, options.seed)


if __name__ == "__main__":
    main()
