"""YAML, built from the parser's events.

`yaml.safe_load` would keep the last of two equal keys, read `1e-3` as text and `016` as 14, expand
merges without bound, and refuse a whole file for a tag in a part that nobody asked for.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from tinyenc import _core
from tinyenc.config._diagnostics import ConfigError
from tinyenc.config._plain import too_deep, too_many_values

_WORDS = {
    spelling: value
    for words, value in [
        ("true yes on", True),
        ("false no off", False),
        ("null ~", None),
        (".inf +.inf", float("inf")),
        ("-.inf", float("-inf")),
        (".nan .NaN", float("nan")),
    ]
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
# An integer with a leading zero is octal to some readers and not to others, so it stays text.
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,399}|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)")
_REAL = re.compile(r"[-+]?(?!0[0-9]+$)([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float", "tag:yaml.org,2002:bool")


def parse(text: str) -> Any:
    try:
        return _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.problem, error.context]))
        raise _error_at(text, error.problem_mark, f"invalid YAML: {problem}") from None
    except yaml.YAMLError as error:
        raise ConfigError("invalid YAML: " + " ".join(str(error).split())) from None


def _error_at(text: str, mark: Any, problem: str) -> ConfigError:
    """Quotes the place of a problem, as the core does in JSON. Lines and columns count from 1."""
    line, column = mark.line + 1, mark.column + 1
    source = "".join(text.split("\n", line)[line - 1 : line])
    excerpt = source[max(column - 40, 0) : column + 40].strip(" ")
    return ConfigError(
        f"line {line}, column {column}: {problem}" + (excerpt and f", in {excerpt!r}")
    )


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.tag not in _NUMBER_TAGS and (event.tag or event.style):
        return text
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _REAL.fullmatch(text) else _WORDS.get(text, text)


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
        self._events: Iterator[Any] = yaml.parse(text, loader)
        self._anchors: dict[str, Any] = {}
        self._n_values = 0

    def document(self) -> Any:
        found = None
        for start in self._events:
            if isinstance(start, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if found is not None and value is not None:
                    raise self._error(start, "expected one YAML document, got a second")
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        self._count(1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, "this alias does not follow the whole of its anchor")
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif depth == _core.MAX_CONFIG_DEPTH:
            raise too_deep()
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until_end()]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for event in self._until_end():
            key = self._value(event, depth + 1)
            if isinstance(key, (dict, list)):
                raise self._error(event, "expected a key that is text")
            key = event.value if isinstance(event, yaml.ScalarEvent) else str(key)
            if key in own:
                raise self._error(event, f"duplicate key: {key[:60]!r} is given twice")
            value = own[key] = self._value(next(self._events), depth + 1)
            if key == "<<":
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, "expected mappings to merge")
                    self._count(len(source))
                    inherited |= source
        own.pop("<<", None)
        return inherited | own

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, n_values: int) -> None:
        self._n_values += n_values
        if self._n_values > 2 * _core.MAX_CONFIG_VALUES:  # Keys are counted here too.
            raise too_many_values()

    def _error(self, event: Any, problem: str) -> ConfigError:
        return _error_at(self._text, event.start_mark, problem)
