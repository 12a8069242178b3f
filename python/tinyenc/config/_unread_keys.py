"""Warnings about keys that tinyenc does not read.

Many programs keep settings of their own in the config that they pass on, and make many modules from
it. Their users often cannot edit them, so such a key is reported once, and the environment can
silence it. It must be named there, so that a misspelling of another key is still heard.
"""

import os

from tinyenc.config._diagnostics import Diagnostic, warn

_VARIABLE = "TINYENC_IGNORE_KEYS"
# These are the words of `Reader::warn_of_unread_keys`.
_OPENING = "tinyenc does not read this key"
_SUGGESTION = "; did you mean"

# Keys with their messages, which name the type that does not read them.
_reported: set[tuple[str, str]] = set()


def warn_of(diagnostic: Diagnostic) -> None:
    if not diagnostic.message.startswith(_OPENING):
        return warn(str(diagnostic))
    key = diagnostic.path.rpartition(".")[2]
    ignored = os.environ.get(_VARIABLE, "").replace(",", " ").split()
    if key in ignored or (key, diagnostic.message) in _reported:
        return
    # A path has quotes around a key with a stray character.
    if _SUGGESTION in diagnostic.message or key.endswith('"'):
        # This is probably a slip, and silence on a second try would suggest that it was mended.
        warn(str(diagnostic))
    else:
        warn(f"{diagnostic}; to silence this, add {key} to the environment variable {_VARIABLE}")
        _reported.add((key, diagnostic.message))
