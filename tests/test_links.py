"""Each relative link in the manual and the cards leads to a file, and each anchor to a heading."""

import json
import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from .commands import ROOT

MANUAL = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/*.ipynb")])
CARDS = sorted([*ROOT.glob("rivcot/*/README.md"), *ROOT.glob("evaluate_metrics/*/README.md")])


def tokens(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells)
    return MarkdownIt().enable("table").parse(text)


def links(page):
    for block in tokens(page):
        for token in block.children or []:
            if address := token.attrGet("href") or token.attrGet("src"):
                yield address


def anchors(page):
    """As GitHub derives them from the headings."""
    blocks = tokens(page)
    titles = [blocks[index + 1].content for index, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for address in links(page):
        parts = urlsplit(address)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and unquote(parts.fragment) not in anchors(target)):
            yield address


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *MANUAL, *CARDS], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {ROOT / address for address in links(ROOT / "README.md")}


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# Does `it` look?\n\n```bash\n# a comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[a](other.md#does-it-look) [b](#top) `[c](code.md)` [d](other.md#a-comment) ![e](gone.png)\n\n"
        "| table |\n|---|\n| [f](#bottom) |\n"
    )
    assert list(broken_links(page)) == ["other.md#a-comment", "gone.png", "#bottom"]
