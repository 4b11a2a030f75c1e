"""The manual's code and the examples run, and their claims hold. As a script, this redraws the tutorial's pictures."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import fastlin

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def find(pattern, page):
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL)


def run_page(page):
    """Its blocks run in order, as one script. Returns the figures that they drew."""
    pyplot.switch_backend("agg")
    pyplot.close("all")
    exec(compile("\n".join(find(r"```python\n(.*?)```", page)), page.name, "exec"), {})
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    return figures


def pictures_of(page):
    return [page.parent / name for name in find(r"!\[[^]]*\]\((.*?)\)", page)]


@pytest.mark.parametrize("page", [page for page in PAGES if find("```python", page)], ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    figures, printed = run_page(page), capsys.readouterr().out
    assert all(shown in printed for shown in find(r"```text\n(.*?)```", page))
    assert page != TUTORIAL or len(figures) == len(pictures_of(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in find(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = find(r"\n#+ ([^\n]*)", target)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_api_page_has_every_name_and_parameter():
    words = set(find(r"\w+", ROOT / "docs/api.md"))
    estimators = [kind for name in fastlin.__all__ if hasattr(kind := getattr(fastlin, name), "get_params")]
    assert {*fastlin.__all__, *(name for kind in estimators for name in kind().get_params())} - words == set()


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_text_example_finds_the_phrases():
    results = example("text_pipeline")
    assert results["accuracy"] > 0.97 and "wonderful" in results["kindest"]


def test_the_credit_example_recovers_the_true_coefficients():
    summary = example("credit_scoring")["summary"]
    assert (np.abs(summary.coef - [-1.2, -3e-6, 0, 0.7, 0.4, 0]) < 3 * summary.std_err).all()


def test_the_probe_example_reads_digits():
    assert example("linear_probe")["accuracy"] > 0.94


if __name__ == "__main__":
    for figure, picture in zip(run_page(TUTORIAL), pictures_of(TUTORIAL), strict=True):
        figure.savefig(picture, dpi=80)
