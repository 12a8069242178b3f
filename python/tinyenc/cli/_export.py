"""`tinyenc export`."""

from __future__ import annotations

import argparse

from tinyenc.cli._any_file import FILE_HELP, add_config_options, check_file
from tinyenc.cli._common import refuse_to_overwrite, report
from tinyenc.export._slang import check, paths_of, slang


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    parser.add_argument(
        "--slang", required=True, metavar="DIR", help="gets NAME.slang, NAME.bin and NAME.json"
    )
    parser.add_argument("--name", default="encoding", help="the module's (default: %(default)s)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    for path in paths_of(arguments.slang, arguments.name):
        refuse_to_overwrite(path, arguments.file, arguments.config)
    checked = check_file(arguments.file, arguments)
    if not checked.report():
        return 1
    if checked.contents:
        encoding, params = checked.contents.without_network()
        if checked.contents.network is not None:
            report(f"{checked.name}: note: the network is left out")
    else:
        encodings = [(each.path, each.encoding) for each in checked.sections if each.encoding]
        if not encodings:
            raise ValueError(f"{checked.name}: expected an encoding, found none")
        encoding = encodings[0][1]
        for other, _ in encodings[1:]:
            report(f"{checked.name}: note: {other} is left out; --key {other} exports it")
        check(encoding, arguments.name)  # before a table that is too large is filled
        params = encoding.init_params()
        if encoding.n_params:
            report(f"{checked.name}: note: a config has no trained values; writing initial ones")
    for path in slang(arguments.slang, encoding, params, name=arguments.name):
        print(path)
    return 0
