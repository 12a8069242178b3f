"""The pages of the manual, and their parts."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    """The language and the text of each block of code."""
    return BLOCK.findall(page.read_text("utf-8"))


def prose_of(page):
    return BLOCK.sub("```", page.read_text("utf-8"))
