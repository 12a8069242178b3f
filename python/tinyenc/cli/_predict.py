"""`tinyenc predict`."""

from __future__ import annotations

import argparse

from tinyenc.cli import _points
from tinyenc.cli._common import report

add_arguments = _points.add_arguments


def run(arguments: argparse.Namespace) -> int:
    contents = _points.load_checkpoint(arguments)
    if contents is None:
        return 1
    if contents.network is None:
        report(
            f"{arguments.checkpoint}: note: no network was read, so the output is the encoding's"
        )
    _points.evaluate(contents.model, contents.params, arguments)
    return 0
