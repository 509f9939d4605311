"""Every relative link in the manual leads to a file, and to a heading in it if it names one."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: in lower case, with no punctuation, and with a number if a heading repeats."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page):
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    links = re.findall(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)', without_code)
    return [link for link in links if not re.match(r"\w+:", link) and not resolves(page, link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `host`'s share\n```sh\n# Comment\n```\n"
        "[a](#the-hosts-share) [b](page.md#comment) ![c](gone.png) [d](https://example.com) `f[1](x)`\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.png"]
