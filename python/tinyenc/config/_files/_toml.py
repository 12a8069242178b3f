import re
import sys
from typing import Any

from tinyenc import _core
from tinyenc.config._diagnostics import ConfigError
from tinyenc.config._plain import too_deep, too_many_values

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The parser's time is quadratic in the length of a dotted key.
_KEY_STEP = r"""\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*"""
_DEEP_KEY = re.compile(f"(?:{_KEY_STEP}){{{_core.MAX_CONFIG_DEPTH}}}")


def parse(text: str) -> Any:
    if max(map(text.count, ",.=[\n")) > _core.MAX_CONFIG_VALUES:
        raise too_many_values()
    if _DEEP_KEY.search(text):
        raise too_deep()
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise ConfigError(f"invalid TOML: {error}") from None
