"""Progress bars."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


class Bar(tqdm):
    monitor_interval = 0  # tqdm's watcher thread would outlive the fit


@contextmanager
def gap_bar(name: str, tol: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the relative gap. The bar fills as the gap's digits approach those of `tol`."""
    digits = max(-math.log10(tol or 1e-16), 1.0)
    with Bar(total=digits, desc=name, miniters=0, bar_format="{l_bar}{bar}| [{elapsed}{postfix}]") as bar:

        def report(gap: float) -> None:
            bar.set_postfix_str(f"gap {gap:.1e}", refresh=False)
            bar.update(min(max(-math.log10(gap or 1e-300), 0), digits) - bar.n)

        yield report


@contextmanager
def count_bar(name: str, total: int, shown: bool) -> Iterator[Callable[[], object]]:
    """Yields a function that counts one fit."""
    with Bar(total=total, desc=name, unit="fit", disable=not shown) as bar:
        yield bar.update
