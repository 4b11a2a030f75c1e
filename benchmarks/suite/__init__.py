"""The asv benchmarks. FASTLIN_BENCH_SMALL=1 shrinks their data, to check in seconds that they all still run."""

import os

SMALL = os.environ.get("FASTLIN_BENCH_SMALL") == "1"
