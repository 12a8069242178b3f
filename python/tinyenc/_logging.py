"""Where the core's messages go. The core imports this with its first message."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("tinyenc")
# Without a handler, `logging` itself would print warnings.
logger.addHandler(logging.NullHandler())
log = logger.log


@contextmanager
def showing(*, verbose: bool) -> Iterator[None]:
    """Prints warnings to standard error, or with `verbose` all messages."""
    handler, level = logging.StreamHandler(), logger.level
    handler.setFormatter(logging.Formatter("tinyenc: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
