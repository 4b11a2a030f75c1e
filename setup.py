"""Compiles the kernels: each one once for every instruction set, from the same generated C."""

import copy
import os
import platform
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("fastlin/_kernels")
GENERATED = Path("build/generated")
COMPILED_ONCE = {"linalg", "momentum", "rows", "svmlight"}  # nothing in them gains from wider vectors

# FASTLIN_CHECKED=1 builds for finding faults: bounds checks, the sanitizers, and ARM's unsigned char. Its baseline
# kernels take the stand-ins for compiler builtins, so those are tested too.
CHECKED = os.environ.get("FASTLIN_CHECKED") == "1"
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"] * CHECKED

if platform.system() == "Windows":
    FLAGS, VARIANTS = ["/O2"], {"baseline": []}
else:
    # Neither -fno flag changes a result: they let the compiler vectorise loops that hold a select or a root.
    FLAGS = ["-fno-wrapv", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=fast"]
    FLAGS += ["-O1", "-g1", "-w", "-funsigned-char", *SANITIZERS] if CHECKED else ["-O3", "-g0"]
    VARIANTS = {"baseline": ["-DFL_NO_BUILTINS"] * CHECKED}
    if sysconfig.get_platform().endswith("x86_64"):
        VARIANTS["avx2"] = ["-mavx2", "-mfma"]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "wraparound": False,
    "initializedcheck": CHECKED,
    "cdivision": True,
    "auto_pickle": False,
    "autotestdict": False,
    "show_performance_hints": not CHECKED,
}


def variant_of(kernel: Extension, variant: str) -> Extension:
    """The same module, built into the variant's own folder."""
    source = Path(kernel.sources[0])
    own_source = GENERATED / variant / source.name  # one path would give the variants one object file
    own_source.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, own_source)
    package, _, name = kernel.name.rpartition(".")
    twin = copy.copy(kernel)
    twin.name, twin.sources = f"{package}.{variant}.{name}", [own_source.as_posix()]
    twin.extra_compile_args = kernel.extra_compile_args + VARIANTS[variant]
    return twin


def extensions() -> list[Extension]:
    kernels = [
        Extension(
            f"fastlin._kernels.{path.stem}",
            [path.as_posix()],
            include_dirs=[KERNELS.as_posix()],
            depends=[header.as_posix() for header in KERNELS.glob("*.h")],
            extra_link_args=SANITIZERS,
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
        )
        for path in sorted(KERNELS.glob("*.pyx"))
    ]
    built = []
    for kernel in cythonize(kernels, build_dir=str(GENERATED), compiler_directives=DIRECTIVES):
        once = kernel.name.rpartition(".")[2] in COMPILED_ONCE
        kernel.extra_compile_args = FLAGS + VARIANTS["baseline"] * once
        built += [kernel] if once else [variant_of(kernel, variant) for variant in VARIANTS]
    return built


setup(
    ext_modules=extensions(),
    options={"build_ext": {"parallel": os.cpu_count()}, "bdist_wheel": {"py_limited_api": "cp311"}},
)
