"""`tinyenc validate`."""

from __future__ import annotations

import argparse
import json
from typing import Any

from tinyenc.cli._any_file import FILE_HELP, add_config_options, check_file
from tinyenc.cli._checked import CheckedFile, Section
from tinyenc.cli._terminal import expand_wildcards
from tinyenc.config._diagnostics import printable_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILE_HELP)
    add_config_options(parser)
    parser.add_argument("--format", choices=["text", "json"], default="text")


def run(arguments: argparse.Namespace) -> int:
    results = []
    for file in expand_wildcards(arguments.files):
        checked = check_file(file, arguments)
        results.append(_as_data(checked))
        if arguments.format == "text":
            lines = [*checked.messages(), f"{checked.name}: {_verdict(checked)}"]
            print(printable_lines("\n".join(lines)))
    if arguments.format == "json":
        print(json.dumps(results, indent=2))
    return 0 if all(result["valid"] for result in results) else 1


def _verdict(checked: CheckedFile) -> str:
    if not checked.is_valid:
        return "invalid"
    return f"valid ({'; '.join(map(_summary, checked.sections)) or 'arrays alone'})"


def _summary(section: Section) -> str:
    text = f"{section.path}: {section.canonical['otype']}"
    if encoding := section.encoding:
        text += f", {encoding.n_input_dims} -> {encoding.n_output_dims}"
        text += f", {encoding.n_params:,} parameters"
    return text


def _as_data(checked: CheckedFile) -> dict[str, Any]:
    sizes = ("n_input_dims", "n_output_dims", "n_params")
    return {
        "file": checked.name,
        "valid": checked.is_valid,
        "diagnostics": [found._asdict() for found in checked.diagnostics],
        "sections": [
            {"path": section.path, "otype": section.canonical["otype"]}
            | {size: getattr(section.encoding, size) for size in sizes if section.encoding}
            for section in checked.sections
        ],
    }
