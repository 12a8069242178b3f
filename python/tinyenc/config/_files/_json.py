"""JSON as the core reads it, with comments, trailing commas, NaN and Infinity."""

import json
from typing import Any

from tinyenc import _core


def parse(text: str) -> Any:
    return json.loads(_core.plain_json(text))
