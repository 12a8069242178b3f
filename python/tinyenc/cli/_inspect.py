"""`tinyenc inspect`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tinyenc._outputs import prepare_output, refuse_to_overwrite
from tinyenc.cli._any_file import FILE_HELP, add_config_options, check_file
from tinyenc.cli._common import add_force_option, print_facts
from tinyenc.cli._levels import plot_levels, print_encoding

if TYPE_CHECKING:
    from tinyenc.checkpoint._contents import Contents, Field

_MOST_VALUES_SHOWN = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    add_config_options(parser)
    parser.add_argument("--plot", metavar="OUT.png", help="draw the levels, as PNG, SVG or PDF")
    add_force_option(parser)


def run(arguments: argparse.Namespace) -> int:
    checked = check_file(arguments.file, arguments)
    if not checked.report():
        return 1
    if checked.contents:
        _print_checkpoint(checked.contents)
    if checked.field:
        _print_field(checked.field)
    for i, (_, path, canonical, encoding, contents) in enumerate(checked.sections):
        print("\n" * (i > 0) + f"{path}: {canonical['otype']}")
        if encoding:
            print_encoding(encoding, **(_value_columns(contents) if contents else {}))
        else:
            print_facts({key: value for key, value in canonical.items() if key != "otype"})
    if arguments.plot:
        refuse_to_overwrite(arguments.plot, *checked.sources)
        prepare_output(arguments.plot, None, arguments.force)
        encodings = [section.encoding for section in checked.sections if section.encoding]
        plot_levels([level for each in encodings for level in each.levels], arguments.plot)
    return 0


def _print_checkpoint(contents: Contents) -> None:
    facts: dict[str, object] = {"values": f"{len(contents.params):,} in {_stored_type(contents)}"}
    if contents.network is not None:
        facts["network outputs"] = contents.n_output_dims
    if contents.metadata:
        facts["metadata"] = json.dumps(_shortened(contents.metadata))
    print("checkpoint")
    print_facts(facts)
    print()


def _print_field(field: Field) -> None:
    facts: dict[str, object] = {}
    for name, each in field.modules.items():
        sizes = f"{each.model.n_input_dims} -> {each.model.n_output_dims}"
        facts[name] = f"{sizes}, {len(each.params):,} values in {_stored_type(each)}"
    for name, array in field.arrays.items():
        shape = array.storage.shape
        is_small = 0 < array.storage.size <= _MOST_VALUES_SHOWN
        values = f": {array.to_numpy().tolist()}" if is_small else ""
        facts[name] = f"{list(shape)} in {array.dtype}{values}"
    print("field")
    print_facts(facts)
    if field.metadata:
        print(f"\nmetadata: {json.dumps(_shortened(field.metadata))}")
    print()


def _stored_type(contents: Contents) -> str:
    if not contents.has_rounded_tables:
        return str(contents.stored_dtype)
    return (
        "8 bits" if contents.network is None else "8 bits for the tables, float32 for the network"
    )


def _shortened(metadata: Any) -> Any:
    """Puts a count in place of each long list, such as the losses that `tinyenc fit` records."""
    if isinstance(metadata, Mapping):
        return {key: _shortened(value) for key, value in metadata.items()}
    is_long = isinstance(metadata, list) and len(metadata) > _MOST_VALUES_SHOWN
    return f"({len(metadata):,} items)" if is_long else metadata


def _value_columns(contents: Contents) -> dict[str, list[str]]:
    """For each level, the range of its finite values and the count of the others."""
    import numpy as np

    encoding, table = contents.without_network()
    columns: dict[str, list[str]] = {"min": [], "max": [], "non-finite": []}
    for level in encoding.levels:
        values = table[level.offset : level.offset + level.rows * level.n_features]
        is_finite = np.isfinite(values)
        n_finite = np.count_nonzero(is_finite)
        low = float(values.min(initial=np.inf, where=is_finite))
        high = float(values.max(initial=-np.inf, where=is_finite))
        columns["min"].append(f"{low:.4g}" if n_finite else "-")
        columns["max"].append(f"{high:.4g}" if n_finite else "-")
        columns["non-finite"].append(f"{len(values) - n_finite:,}")
    return columns
