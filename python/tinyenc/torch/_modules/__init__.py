"""The modules that users hold: their parameters, settings and files, and the route of a call."""

from tinyenc._stored import finder_for

__getattr__ = finder_for(__name__)
