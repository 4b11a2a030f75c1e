"""Compiled kernels. The folder of the chosen instruction set joins this package's search path."""

import os
import sys
from importlib.machinery import PathFinder


def _compiled_folder() -> str:
    # Inside a clone, the source folder hides the installed package, which is the one that holds the binaries.
    for folder in (__path__[0], *(os.path.join(entry, "fastlin", "_kernels") for entry in sys.path)):
        if PathFinder.find_spec("rows", [folder]) is not None:
            return folder
    raise ImportError(f"fastlin's kernels are not compiled in {__path__[0]}: run `pip install .` in the clone")


def _instruction_set(folder: str) -> str:
    from fastlin._kernels.rows import has_avx2

    usable = ["baseline"]
    if has_avx2() and PathFinder.find_spec("passes", [os.path.join(folder, "avx2")]) is not None:
        usable.append("avx2")
    chosen = os.environ.get("FASTLIN_SIMD") or usable[-1]
    if chosen not in usable:
        raise ImportError(f"FASTLIN_SIMD={chosen} is not available here; choose from {', '.join(usable)}")
    return chosen


__path__[0] = _compiled_folder()
SIMD = _instruction_set(__path__[0])
__path__.append(os.path.join(__path__[0], SIMD))
