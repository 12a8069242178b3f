"""The errors of YAML and TOML, worded as the core words those of JSON."""

from tinyenc import _core
from tinyenc.config._diagnostics import ConfigError, over_limit


def error_in(text: str, line: int, column: int, problem: str) -> ConfigError:
    """Quotes the place of a problem. Lines and columns count from 1."""
    source = "".join(text.split("\n", line)[line - 1 : line])
    excerpt = source[max(column - 40, 0) : column + 40].strip(" ")
    return ConfigError(
        f"line {line}, column {column}: {problem}" + (excerpt and f", in {excerpt!r}")
    )


def given_twice(key: str) -> str:
    return f"duplicate key: {key[:60]!r} is given twice"


def too_deep() -> ConfigError:
    return over_limit("", f"nested more than {_core.MAX_CONFIG_DEPTH} deep")


def too_many_values() -> ConfigError:
    return over_limit("", f"more than {_core.MAX_CONFIG_VALUES} values")
