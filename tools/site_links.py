"""A hook of MkDocs. The site holds only docs/, so a link to another file becomes plain text."""

import posixpath
import re
from typing import Any

LINK_UPWARDS = re.compile(r"\[([^\[\]]+)\]\((\.\./[^)]*)\)")


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    folder = posixpath.dirname(page.file.src_uri)

    def unlinked(link: re.Match[str]) -> str:
        leaves_docs = posixpath.normpath(posixpath.join(folder, link[2])).startswith("..")
        return link[1] if leaves_docs else link[0]

    return LINK_UPWARDS.sub(unlinked, markdown)
