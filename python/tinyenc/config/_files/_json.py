"""JSON as the core reads it, with comments, trailing commas, NaN and Infinity."""

import json
from typing import Any

from tinyenc import _core
from tinyenc.config._factory import accept


def parse(text: str) -> Any:
    return json.loads(accept(_core.plain_json(text)))
