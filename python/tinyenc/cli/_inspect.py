"""`tinyenc inspect`."""

from __future__ import annotations

import argparse

from tinyenc.cli._checkpoint_file import print_checkpoint, value_columns
from tinyenc.cli._common import print_facts, refuse_to_overwrite
from tinyenc.cli._config_file import FILE_HELP, add_config_options, check_file
from tinyenc.cli._levels import plot_levels, print_encoding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    add_config_options(parser)
    parser.add_argument("--plot", metavar="OUT.png", help="draw the levels, as PNG, SVG or PDF")


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot:
        refuse_to_overwrite(arguments.plot, arguments.file, arguments.config)
    checked = check_file(arguments.file, arguments)
    if not checked.report():
        return 1
    if checked.model:
        print_checkpoint(checked.model)
    for i, (_, path, canonical, encoding) in enumerate(checked.sections):
        print("\n" * (i > 0) + f"{path}: {canonical['otype']}")
        if encoding:
            print_encoding(encoding, **(value_columns(checked.model) if checked.model else {}))
        else:
            print_facts({key: value for key, value in canonical.items() if key != "otype"})
    if arguments.plot:
        encodings = [section.encoding for section in checked.sections if section.encoding]
        plot_levels([level for each in encodings for level in each.levels], arguments.plot)
    return 0
