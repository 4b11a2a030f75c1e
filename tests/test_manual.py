"""The tutorial's code runs, and its claims hold. As a script, this redraws the tutorial's pictures."""

import re
from pathlib import Path

from matplotlib import pyplot

PAGE = Path(__file__).parent.parent / "docs" / "tutorial.md"
TEXT = PAGE.read_text(encoding="utf-8")
PICTURES = [PAGE.parent / name for name in re.findall(r"!\[.*\]\((.*)\)", TEXT)]


def run_tutorial():
    """Returns the figures that it drew."""
    pyplot.switch_backend("agg")
    pyplot.close("all")
    exec("\n".join(re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)), {})
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    return figures


def test_tutorial_runs_and_draws_the_pictures_that_it_shows():
    assert len(run_tutorial()) == len(PICTURES) > 0
    assert all(picture.exists() for picture in PICTURES)


if __name__ == "__main__":
    for figure, picture in zip(run_tutorial(), PICTURES, strict=True):
        figure.savefig(picture, dpi=80)
