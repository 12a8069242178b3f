"""JSON with comments and trailing commas, as tiny-cuda-nn's Python samples read it.

NaN and Infinity are read too, so that a field can refuse them by name.
"""

import json
import re
from typing import Any

from tinyenc import _core
from tinyenc.config._files._errors import error_at_offset, given_twice, too_deep, too_many_values

# Strings and comments match even if they never end, which keeps the scan linear.
_TOKEN = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|(?://|#).*|/\*(?s:.*?)(?:\*/|\Z)|[][{}:,]')
# A member of an object has a comma, a key, a colon, two brackets at most, and room for a comment.
_MAX_TOKENS = 6 * _core.MAX_CONFIG_VALUES


def parse(text: str) -> Any:
    bare, duplicate = _scan(text)
    try:
        data = json.loads(bare, parse_int=_integer)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise error_at_offset(text, error.pos, f"invalid JSON: {problem}") from None
    if duplicate:
        raise error_at_offset(text, duplicate.start(), given_twice(json.loads(duplicate[0])))
    return data


def _integer(digits: str) -> int | float:
    # `int` refuses very many digits, and this many are infinity to every field.
    return int(digits) if len(digits) < 400 else float(digits)


def _scan(text: str) -> tuple[str, re.Match[str] | None]:
    """Checks the limits. Gives the text as strict JSON, and the first key that is repeated."""
    blanks: list[tuple[int, int]] = []
    end = n_commas = 0
    follows_item, comma_after_item = False, None
    open_keys: list[set[str]] = []
    string = duplicate = None
    for n_tokens, match in enumerate(_TOKEN.finditer(text)):
        token = match[0]
        n_commas += token == ","
        if n_commas > _core.MAX_CONFIG_VALUES or n_tokens > _MAX_TOKENS:
            raise too_many_values()
        if text[end : match.start()].strip():  # Numbers and words are no tokens.
            follows_item, comma_after_item = True, None
        end = match.end()
        if token[0] in "/#":
            if token.startswith("/*") and not token.endswith("*/", 2):
                raise error_at_offset(text, match.start(), "this comment is never closed")
            blanks.append(match.span())
            continue
        if token in "]}" and comma_after_item:
            blanks.append(comma_after_item)
        comma_after_item = match.span() if token == "," and follows_item else None
        follows_item = token[0] in '"]}'

        if token[0] == '"':
            string = match
        elif token in "[{":
            if len(open_keys) == _core.MAX_CONFIG_DEPTH:
                raise too_deep()
            open_keys.append(set())
        elif token in "]}":
            del open_keys[-1:]
        elif token == ":" and string and open_keys:
            try:
                key = json.loads(string[0])
            except json.JSONDecodeError:
                break  # The parser will stop here too, and say why.
            if key in open_keys[-1]:
                duplicate = duplicate or string
            open_keys[-1].add(key)
            string = None
    return _blanked(text, sorted(blanks)), duplicate


def _blanked(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for begin, end in spans:
        pieces += [text[done:begin], " " * (end - begin)]
        done = end
    return "".join([*pieces, text[done:]])
