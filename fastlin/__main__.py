"""`python -m fastlin` is the `fastlin` command."""

from fastlin.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
