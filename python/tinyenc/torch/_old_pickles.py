"""The private classes that the pickles of earlier releases name, under the names that they had.

A pickle names a module's class before its contents, so `tinyenc.torch` is imported by the time that
these are looked up.
"""

import sys
from types import ModuleType

from tinyenc.config._convolution import Layout


def _provide(module_name: str, **classes: type) -> None:
    module = sys.modules[module_name] = ModuleType(module_name, __doc__)
    vars(module).update(classes)


def register() -> None:
    _provide("tinyenc._convolution", Layout=Layout)
