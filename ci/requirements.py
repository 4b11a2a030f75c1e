"""Print the packages of fastlin's extras, a line each."""

import argparse
import tomllib
from collections.abc import Iterator
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]


def requirements(extra: str) -> Iterator[str]:
    for requirement in PROJECT["optional-dependencies"][extra]:
        if requirement.startswith("fastlin["):
            for included in requirement.removeprefix("fastlin[").removesuffix("]").split(","):
                yield from requirements(included)
        else:
            yield requirement


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extra", choices=PROJECT["optional-dependencies"])
    parser.add_argument("--lowest", action="store_true", help="add the dependencies, and pin every lower bound")
    args = parser.parse_args()
    for requirement in [*PROJECT["dependencies"] * args.lowest, *requirements(args.extra)]:
        print(requirement.replace(">=", "==") if args.lowest else requirement)


if __name__ == "__main__":
    main()
