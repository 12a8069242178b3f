"""Makes the pages of docs/api/ from the docstrings and from the comments of the C++ headers.

The pages are plain Markdown, so that they read as well in the repository as on the site.
"""

from pathlib import Path

from api_pages import cpp, python

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "<!-- tools/generate.py writes this page from comments in the source. Edit those. -->"


def pages() -> dict[Path, str]:
    texts = python.pages() | {"cpp.md": cpp.page(ROOT / "include/tinyenc")}
    # The notice follows the title, since the site takes a page's name from its first line.
    return {
        ROOT / "docs/api" / name: text.replace("\n\n", f"\n\n{NOTICE}\n\n", 1)
        for name, text in texts.items()
    }
