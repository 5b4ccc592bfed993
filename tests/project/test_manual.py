"""Every example, and every Python block of the README and the docs, runs.

Only their time budgets are changed: a search spends whatever it is given.
"""

import re
from pathlib import Path

import pytest

from tests.programs import run_script

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language="python"):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def anchors(page):
    """Return the names that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(source, folder):
    budget = r"\b(time_budget=|SECONDS = )([\d.]+)"
    return run_script(re.sub(budget, r"\1min(\2 / 4, 2)", source), folder)


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_example_runs(example, tmp_path):
    run(example.read_text("utf-8"), tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_code_blocks_run_in_order(page, tmp_path):
    printed = run("\n".join(blocks(page)), tmp_path)
    if page.name == "tutorial.md":
        # Its text rests on the output that it shows, where dots stand for what is left out.
        for piece in re.split(r"\.\.\.|\n", "".join(blocks(page, "text"))):
            assert "".join(piece.split()) in "".join(printed.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
