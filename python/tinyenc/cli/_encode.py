"""`tinyenc encode`."""

from __future__ import annotations

import argparse

from tinyenc.cli import _points
from tinyenc.cli._common import report
from tinyenc.fitting._record import record_in

add_arguments = _points.add_arguments


def run(arguments: argparse.Namespace) -> int:
    contents = _points.load_checkpoint(arguments)
    if contents is None:
        return 1
    if contents.network is not None:
        report(f"{arguments.checkpoint}: note: the network is left out; `tinyenc predict` runs it")
    record = record_in(arguments.checkpoint, contents.metadata, contents.model)
    _points.evaluate(*contents.without_network(), arguments, record.inputs if record else None)
    return 0
