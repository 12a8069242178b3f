"""Checks all the sections of a config file, for the commands that take one."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tinyenc import _core
from tinyenc._model import Encoding
from tinyenc.cli._checked import CheckedFile, Section
from tinyenc.config._diagnostics import ConfigError, Diagnostic, list_keys, path_to
from tinyenc.config._factory import survey
from tinyenc.config._files import read_file, read_stream
from tinyenc.config._registry import SECTIONS, family_of, is_recognisable, sections_of

USUAL_INPUTS = 3
_NETWORK_SECTIONS = ("network", "dir_encoding")
_DERIVED_FROM = {"per_level_scale": "the scene", "base_resolution": "log2_hashmap_size"}


def check_config(file: str, arguments: argparse.Namespace) -> CheckedFile:
    """Reads `file`, or standard input for "-". What is wrong with it is returned, not raised."""
    name = "<stdin>" if file == "-" else file
    parents: list[Path] = []
    try:
        if file != "-":
            config = read_file(file, arguments.key, parents)
        elif sys.stdin is None:
            raise ConfigError("standard input is closed")
        else:
            config = read_stream(sys.stdin.buffer, Path(name), arguments.key, parents)
    except ConfigError as error:
        return CheckedFile(name, {}, [], list(error.diagnostics))
    except OSError as error:
        return CheckedFile(name, {}, [], [Diagnostic("error", "", error.strerror or str(error))])

    checked = CheckedFile(name, config, [], [], sources=[file, *parents])
    key = arguments.key or ""
    if not key and "parent" in config:  # One that is a path has been merged by now.
        checked.diagnostics.append(Diagnostic("error", "parent", "expected the path of a file"))
    sections = {} if "otype" in config else sections_of(config)
    own_family = family_of(config, SECTIONS.get(key.rpartition(".")[2], "encoding"))
    parts = [(config[section], family) for section, family in sections.items()]
    if not any(is_recognisable(*part) for part in parts or [(config, own_family)]):
        _refuse_other_file(checked, key, sections)
    elif not sections:
        _check_section(checked, None, key or own_family, own_family, arguments)
    else:
        for section, family in sections.items():
            _check_section(checked, section, path_to(key, section), family, arguments)
        _check_that_the_network_suits_the_encoding(checked, key)
        if others := [other for other in config if other not in (*sections, "$schema")]:
            checked.note(key, f"left unchecked: {list_keys(others)}")
    return checked


def _refuse_other_file(checked: CheckedFile, key: str, sections: dict[str, str]) -> None:
    """tiny-cuda-nn would make a default of any object, but a camera file is still no config."""
    section = next(iter(sections), None)
    wanted = "keys that such a section has" if section else 'a section such as "encoding"'
    keys = list_keys(checked.config[section] if section else checked.config)
    message = f'this is not a config: expected an "otype" or {wanted}, got the keys {keys}'
    path = path_to(key, section) if section else key
    checked.diagnostics.append(Diagnostic("error", path, message))
    if inside := list(_keys_with_otypes(checked.config, key)):
        checked.note("", f"--key can pick a part of this file: {', '.join(inside[:8])}")


def _check_section(
    checked: CheckedFile, name: str | None, path: str, family: str, arguments: argparse.Namespace
) -> None:
    config = checked.config if name is None else checked.config[name]
    encoding, kept = None, {}
    if (name, config) == ("encoding", None) and _is_bare_network(checked.config):
        config = {"otype": "Identity"}
    if family == "encoding":
        # The directions of a NeRF have their own count.
        n_inputs = None if name == "dir_encoding" else arguments.n_input_dims
        if n_inputs is None:
            n_inputs = _core.implied_input_dims(config, USUAL_INPUTS)
            reason = "" if n_inputs == USUAL_INPUTS else ", as the config implies"
            remedy = "" if name == "dir_encoding" else "; --n-input-dims sets the count"
            checked.note(path, f"assuming {n_inputs} input dimensions{reason}{remedy}")
    elif name == "network" and "rgb_network" in checked.config and isinstance(config, dict):
        # instant-ngp itself reads the width of a NeRF's density network.
        config = dict(config)
        kept = {key: config.pop(key) for key in config.keys() & {"n_output_dims"}}
    try:
        if family == "encoding":
            native, warnings = _core.build_encoding(n_inputs, config, 1, arguments.strict, path)
            encoding, text = Encoding(native), native.hyperparams
        else:
            text, warnings = _core.canonicalize(family, config, arguments.strict, path)
    except ConfigError as error:
        checked.diagnostics.extend(error.diagnostics)
        return
    checked.diagnostics.extend(warnings)
    section = Section(name, path, json.loads(text) | kept, encoding)
    checked.sections.append(section)
    _note_surprises(checked, section, config)


def _check_that_the_network_suits_the_encoding(checked: CheckedFile, key: str) -> None:
    valid = {section.name: section for section in checked.sections}
    if "network" in valid and "encoding" in valid and (encoding := valid["encoding"].encoding):
        try:
            survey(encoding.n_input_dims, encoding.hyperparams(), valid["network"].canonical)
        except ConfigError as error:
            for found in error.diagnostics:
                path = f"{key}.{found.path}" if key else found.path
                checked.diagnostics.append(found._replace(path=path))


def _is_bare_network(config: dict[str, Any]) -> bool:
    """`create_model` takes an encoding of null for this, and instant-ngp's NeRFs do not."""
    return "network" in config and "dir_encoding" not in config


def _note_surprises(checked: CheckedFile, section: Section, config: dict[str, Any]) -> None:
    if section.encoding is None:
        return
    canonical = section.canonical
    if n_dropped := survey(section.encoding.n_input_dims, config).n_dropped_parts:
        checked.note(section.path, f"parts that get no inputs are dropped unread: {n_dropped}")
    if section.name == "encoding" and not checked.config.keys().isdisjoint(_NETWORK_SECTIONS):
        # Only a NeRF's config shows whose it is. An SDF's could be tiny-cuda-nn's too.
        for key in _left_to_instant_ngp(canonical, config):
            checked.note(
                path_to(section.path, key),
                f"taken as {canonical[key]}; instant-ngp derives it from {_DERIVED_FROM[key]}, and "
                "may then have another number of parameters",
            )


def _left_to_instant_ngp(canonical: dict[str, Any], config: dict[str, Any]) -> list[str]:
    if "level_scales" in config:
        return []
    given = {*config}
    if "finest_resolution" in config or canonical.get("n_levels") == 1:
        given.add("per_level_scale")
    return [key for key in _DERIVED_FROM if key in canonical and key not in given]


def _keys_with_otypes(config: dict[str, Any], path: str) -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict) and "otype" in value:
            yield path_to(path, key)
        elif isinstance(value, dict):
            yield from _keys_with_otypes(value, path_to(path, key))
