"""Every relative link and anchor in the manual resolves, and every page can be reached."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2].resolve()
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def links(page):
    """Each relative link, as the path that it leads to and its anchor."""
    found = re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        reached.add(page := waiting.pop())
        waiting += [path for path, _ in links(page) if path in PAGES and path not in reached]
    assert set(ROOT.glob("docs/**/*.md")) - reached == set()
