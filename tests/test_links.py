"""The links of the README, the changelog and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def relative_links(page: Path) -> list[str]:
    links = re.findall(r'(?:\]\(|src=")([^)"]+)', prose(page))
    return [link for link in links if "://" not in link]


def anchors(page: Path) -> set[str]:
    """Its headings, as GitHub spells them in addresses."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_resolves():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
    links = [(page, link) for page in pages for link in relative_links(page)]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if not resolves(page, link)] == []


def test_the_index_lists_every_page():
    listed = relative_links(ROOT / "docs/README.md")
    assert {page.name for page in MANUAL} - set(listed) == {"README.md"}
