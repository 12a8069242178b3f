"""The C++ page, from the `///` comment above each declaration of the public headers.

clang-format keeps those headers regular enough to be read line by line.
"""

import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from api_pages.markdown import anchor_of, code, joined, table

# A reader needs these first. Any other header follows them.
FIRST = ["encoding.h", "model.h", "trainer.h", "checkpoint.h", "view.h", "call.h", "config.h"]

INTRODUCTION = """\
# C++ API

Everything on this page is in the namespace `tinyenc`. [Use the C++ library](../cpp.md) shows how to
install it, and has whole programs to start from."""


class Declaration(NamedTuple):
    comment: str
    source: str

    @property
    def is_class(self) -> bool:
        return self.source.startswith("class ")

    @property
    def name(self) -> str:
        """The name of a type, or else the word before the first parenthesis or equals sign."""
        source = self.source.removeprefix("template <class Void>\n")
        found = re.match(r"(?:enum class|class|struct) (\w+)", source)
        return (found or re.search(r"(\w+)(?:\(| =)", source))[1]


def page(folder: Path) -> str:
    headers = [folder / name for name in FIRST]
    headers += sorted(set(folder.glob("*.h")) - set(headers))
    contents, sections = [], []
    for header in headers:
        preface, rest = header.read_text(encoding="utf-8").split("#pragma once")
        about = _prose(preface.splitlines())
        body = rest.split("namespace tinyenc {")[1].split("}  // namespace")[0]
        # A header's class is what a reader has come for, though C++ must declare it last.
        declarations = sorted(_declarations(body), key=lambda each: not each.is_class)
        names = dict.fromkeys(each.name for each in declarations)
        links = ", ".join(f"[`{name}`](#{anchor_of(name)})" for name in names)
        contents.append([f"[`{header.name}`](#{anchor_of(header.name)})", links])
        sections += [f"## `{header.name}`", about, code("cpp", f"#include <tinyenc/{header.name}>")]
        sections += _sections(declarations, "###", "")
    return joined([INTRODUCTION, table(["header", "what it declares"], contents), *sections])


def _sections(declarations: list[Declaration], level: str, scope: str) -> Iterator[str]:
    """Overloads share a heading. A class gets one for each member, and a struct is shown whole."""
    for name, overloads in itertools.groupby(declarations, lambda each: each.name):
        yield f"{level} `{scope}{name}`"
        for declaration in overloads:
            comment, source = declaration
            if declaration.is_class:
                public = source.split(" public:\n")[1].split(" private:\n")[0]
                yield comment
                yield from _sections(_members(textwrap.dedent(public)), f"{level}#", f"{name}::")
            elif source.endswith("\n};"):  # A struct is long, so what it is for comes first.
                yield from (comment, code("cpp", source))
            else:
                yield from (code("cpp", _without_body(source)), comment)


def _members(text: str) -> list[Declaration]:
    """A special member with no comment, such as a destructor, is shown with the one before it."""
    members: list[Declaration] = []
    for each in _declarations(text):
        if not each.comment and re.match(r"~|.*operator=", each.source):
            members[-1] = Declaration(members[-1].comment, f"{members[-1].source}\n{each.source}")
        else:
            members.append(each)
    return members


def _declarations(text: str) -> Iterator[Declaration]:
    comment: list[str] = []
    lines: list[str] = []
    for line in text.splitlines():
        if not lines and line.startswith("///"):
            comment.append(line)
        elif lines or line:
            lines.append(line)
            source = "\n".join(lines)
            if line.endswith((";", "}")) and source.count("{") == source.count("}"):
                if not re.fullmatch(r"struct \w+;", source):  # That only names a private type.
                    yield Declaration(_prose(comment), source)
                comment, lines = [], []


def _without_body(source: str) -> str:
    """A function's signature, without attributes. Any other declaration stays as it is."""
    if not source.endswith("}"):
        return source
    return re.sub(r"^\[\[.*?\]\] ", "", source.split(" {")[0]) + ";"


def _prose(comment: list[str]) -> str:
    return "\n".join(line.lstrip("/").strip() for line in comment)
