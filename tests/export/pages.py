import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """The code blocks of a page of the docs."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
