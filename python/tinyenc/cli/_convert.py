"""`tinyenc convert`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from tinyenc import _core
from tinyenc._outputs import FileKind, prepare_output, refuse_to_overwrite
from tinyenc.checkpoint._contents import Contents, require_all_levels
from tinyenc.checkpoint._saving import save_contents
from tinyenc.checkpoint._tensor import Tensor
from tinyenc.checkpoint.foreign import _state_dict, _trainer_file
from tinyenc.cli._any_file import add_config_options
from tinyenc.cli._checkpoint_file import check_checkpoint
from tinyenc.cli._common import UsageError, add_force_option, report
from tinyenc.config._factory import survey
from tinyenc.fitting._record import read_fit

_SUFFIXES = {"tinyenc": (".safetensors",), "tcnn": (".msgpack", ".json"), "torch": (".pt",)}
_KINDS: dict[str, FileKind] = {
    "tinyenc": "a checkpoint",
    "tcnn": "a trainer file",
    "torch": "a state dict",
}
# Many formats go by these, but whoever asks for one here most likely expects PyTorch's.
_VAGUE_SUFFIXES = (".ckpt", ".bin")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="any checkpoint that tinyenc reads")
    parser.add_argument("output", metavar="OUT")
    parser.add_argument(
        "--to",
        choices=list(_SUFFIXES),
        help="tcnn is a trainer file, in JSON if OUT ends in .json and else in MessagePack; torch "
        "is a state dict (default: tinyenc)",
    )
    parser.add_argument(
        "--table-bits", type=int, choices=[8], help="round each value of a table to one byte"
    )
    add_force_option(parser)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> int:
    checked = check_checkpoint(arguments.input, arguments)
    refuse_to_overwrite(arguments.output, *checked.sources)
    target = _target_of(arguments.output, arguments.to)
    if arguments.table_bits and target != "tinyenc":
        raise UsageError("--table-bits: only tinyenc's own format has tables in 8 bits")
    if not checked.report() or (contents := checked.contents) is None:
        return 1
    if contents.left_out:
        raise ValueError(f"{arguments.input}: {contents.left_out.replace('key=', '--key')}")
    if target != "tinyenc":
        _check_for_tiny_cuda_nn(arguments.input, contents)
    if arguments.table_bits and not contents.model.levels:
        raise ValueError(f"{arguments.input}: the model has no tables, so leave out --table-bits")
    prepare_output(arguments.output, _KINDS[target], arguments.force)
    if target == "tinyenc":
        contents, _ = read_fit(arguments.input, contents)
        params = Tensor.from_widened(contents.params, contents.stored_dtype)
        save_contents(arguments.output, replace(contents, params=params), arguments.table_bits)
    else:
        is_half = target == "tcnn" and contents.stored_dtype == "float16"
        write = _trainer_file.write if target == "tcnn" else _state_dict.write
        write(arguments.output, contents.params.astype("<f2" if is_half else "<f4", copy=False))
    what = "an encoding alone" if contents.network is None else "a network and its encoding"
    print(f"{arguments.output}: {what}, {len(contents.params):,} parameters")
    return 0


def _target_of(output: str, asked: str | None) -> str:
    """The format to write. The name does not pick one, since the others cannot hold a config."""
    suffix = Path(output).suffix.lower()
    if asked is None and suffix in _VAGUE_SUFFIXES:
        raise UsageError(f"{output}: a {suffix} file can have any format, so name one with --to")
    target = asked or "tinyenc"
    try:
        _core.check_suffix(output, suffix if suffix in _SUFFIXES[target] else _SUFFIXES[target][0])
    except ValueError as error:
        others = (f"--to {name} writes {' or '.join(ends)}" for name, ends in _SUFFIXES.items())
        raise UsageError(f"{error}; {', '.join(others)}") from None
    return target


def _check_for_tiny_cuda_nn(name: str, contents: Contents) -> None:
    """Its files hold only parameters, and it ignores the keys that it does not know."""
    model = contents.model
    require_all_levels(model, "tiny-cuda-nn")
    found = survey(model.n_input_dims, model.encoding.hyperparams(), contents.network)
    if keys := found.keys_of_our_own:
        raise ValueError(
            f"{name}: this model needs {', '.join(keys)}, which tiny-cuda-nn's files and configs "
            "lack, so it would compute other values there"
        )
    if contents.stored_dtype == "float64":
        report("warning: tiny-cuda-nn has no float64, so the parameters are rounded to float32")
