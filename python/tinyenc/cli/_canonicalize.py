"""`tinyenc canonicalize`."""

from __future__ import annotations

import argparse
import json

from tinyenc.cli._any_file import FILE_HELP, add_config_options, check_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    checked = check_file(arguments.file, arguments)
    if not checked.report():
        return 1
    config = dict(sorted(checked.config.items()))
    if checked.field:
        config = {name: each.model.hyperparams() for name, each in checked.field.modules.items()}
    else:
        for name, _, canonical, *_ in checked.sections:
            config = canonical if name is None else config | {name: canonical}
    print(json.dumps(config, indent=2))
    return 0
