#!/usr/bin/env bash
# Builds a copy of fastlin with bounds checks and the address and undefined-behaviour sanitizers, and runs Python on it
# with these arguments; by default, the tests. It needs Linux and GCC; `make sanitize` installs the Python packages.
set -euo pipefail
cd "$(dirname "$0")/.."

copy=build/checked
mkdir -p "$copy"
tar -c --exclude '*.so' --exclude __pycache__ fastlin tests docs examples ci setup.py pyproject.toml README.md LICENSE |
    tar -x -C "$copy"
cd "$copy"
FASTLIN_CHECKED=1 CC=gcc python setup.py --quiet build_ext --inplace

# Python was not linked with the sanitizer, which must come first. libstdc++ lets it see NumPy's and SciPy's exceptions.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export LD_PRELOAD PYTHONPATH=$PWD
export ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32  # Python frees little at its exit
if [ $# -gt 0 ]; then
    exec python "$@"
fi
# A sanitizer writes its report to the file descriptor, and ends the process.
python -m pytest -q -n auto --capture=sys
FASTLIN_SIMD=baseline python -m pytest -q -n auto --capture=sys tests/test_kernels.py tests/test_random_problems.py
