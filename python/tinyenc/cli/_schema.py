"""`tinyenc schema`."""

from __future__ import annotations

import argparse

from tinyenc.config._json_schema import NAMES, schema_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", choices=NAMES, default="config", help="by default, that of a whole file"
    )


def run(arguments: argparse.Namespace) -> int:
    print(schema_text(arguments.name), end="")
    return 0
