"""`tinyenc encode`."""

from __future__ import annotations

import argparse

from tinyenc.cli import _points
from tinyenc.cli._common import report

add_arguments = _points.add_arguments


def run(arguments: argparse.Namespace) -> int:
    loaded = _points.load_checkpoint(arguments)
    if loaded is None:
        return 1
    contents, record = loaded
    if contents.network is not None:
        report(f"{arguments.checkpoint}: note: the network is left out; `tinyenc predict` runs it")
    _points.evaluate(*contents.without_network(), arguments, is_fit=record is not None)
    return 0
