"""Makes the pages of docs/api/ from the docstrings and from the comments of the C++ headers.

The pages are plain Markdown, so that they read as well in the repository as on the site.
"""

from pathlib import Path

from api_pages import cpp, python

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "<!-- tools/generate.py writes this page from {}. Edit those instead. -->\n\n"


def pages() -> dict[Path, str]:
    texts = {name: NOTICE.format("docstrings") + text for name, text in python.pages().items()}
    texts["cpp.md"] = NOTICE.format("the headers") + cpp.page(ROOT / "include/tinyenc")
    return {ROOT / "docs/api" / name: text for name, text in texts.items()}
