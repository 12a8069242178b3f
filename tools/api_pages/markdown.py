"""The few pieces of Markdown that the reference is made of."""

import re
from collections.abc import Iterable, Sequence


def anchor_of(heading: str) -> str:
    """The anchor that both GitHub and the site give a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def code(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in row)} |" for row in lines)


def joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"
