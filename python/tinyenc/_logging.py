"""Where the core's messages go. The core imports this with its first message."""

import logging

logger = logging.getLogger("tinyenc")
# Without a handler, `logging` itself would print warnings.
logger.addHandler(logging.NullHandler())
