"""Print the packages of one of fastlin's extras, a line each."""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

EXTRAS = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"][
    "optional-dependencies"
]


def requirements(extra: str) -> Iterator[str]:
    for requirement in EXTRAS[extra]:
        if requirement.startswith("fastlin["):
            for included in requirement.removeprefix("fastlin[").removesuffix("]").split(","):
                yield from requirements(included)
        else:
            yield requirement


if __name__ == "__main__":
    print(*requirements(sys.argv[1]), sep="\n")
