"""Finds in a checkpoint what a trainer needs to go on: its config, and then its state."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyenc import _core
from tinyenc.checkpoint._contents import Contents, Training, require_all_levels
from tinyenc.checkpoint._errors import CheckpointError, config_from_file, naming
from tinyenc.checkpoint._loading import load_contents
from tinyenc.checkpoint.foreign._optimizer_state import read_training
from tinyenc.config._diagnostics import warn
from tinyenc.config._factory import canonical_form
from tinyenc.config._files import read_config
from tinyenc.config._plain import to_plain

_SECTIONS = ("loss", "optimizer")


class Run(NamedTuple):
    """A file's contents, and what makes a trainer that they fit."""

    contents: Contents
    config: dict[str, Any]
    dtype: str


def read_run(
    path: str | os.PathLike[str],
    config: Any,
    n_input_dims: int | None,
    n_output_dims: int | None,
    key: str | None,
) -> Run:
    if isinstance(config, str | os.PathLike):
        config = read_config(config)
    given = {} if config is None else to_plain(config, "")
    if not isinstance(given, dict):
        raise TypeError(f"config: expected a mapping or a path, got {type(config).__name__}")
    sections = {name: given[name] for name in _SECTIONS if name in given}
    if "network" in given:  # With no encoding, tiny-cuda-nn's trainer takes a OneBlob.
        given.setdefault("encoding", {"otype": "OneBlob"})
    contents = load_contents(
        path,
        config={name: given[name] for name in given if name not in _SECTIONS} or None,
        n_input_dims=n_input_dims,
        n_output_dims=n_output_dims,
        key=key,
        with_training=True,
    )
    with naming(path):
        model = contents.model
        if contents.network is None:
            raise CheckpointError(
                "a trainer needs one encoding and one network, and only an encoding was read; "
                'for a file of another program, pass a config= that has its "network"'
            )
        require_all_levels(model, "a trainer")
        foreign = contents.foreign_training
        sections = to_plain(foreign.sections or {}, "") | sections
        if contents.training is not None:
            sections = own_sections(contents.training, sections)
        elif foreign.state is not None:
            if n_output_dims is None and foreign.sections is None:
                raise CheckpointError("the file does not record the outputs; pass n_output_dims=")
            optimizer = canonical_form("optimizer", sections.get("optimizer", {}))
            training = read_training(contents, optimizer)
            contents = replace(contents, training=training)
            sections |= {"optimizer": training.optimizer}
        else:
            warn(
                "the file has no state of an optimizer for this model, so training starts with "
                "a fresh one"
            )
    dtype = contents.training.dtype if contents.training else "float16"
    return Run(contents, model.hyperparams() | sections, dtype)


def state_of(
    contents: Contents, sizes: dict[str, int], path: str | os.PathLike[str]
) -> dict[str, NDArray[Any]]:
    """The arrays to write into a new trainer whose state has these sizes, in that order."""
    state = {"params": contents.params}
    if contents.training is None:
        return state
    state |= contents.training.arrays
    state["counters"] = np.array(contents.training.counters, np.uint32)
    with naming(path):
        _core.check_state(sizes, {name: array.size for name, array in state.items()})
    return {name: state[name] for name in sizes}


def own_sections(training: Training, given: dict[str, Any]) -> dict[str, Any]:
    with config_from_file():
        stored = {name: canonical_form(name, getattr(training, name)) for name in _SECTIONS}
    for name, section in given.items():
        if canonical_form(name, section) != stored[name]:
            raise CheckpointError(
                f"{name}: the config differs from the file's, whose state belongs to its own; "
                "leave this section out, and change settings afterwards with update_hyperparams"
            )
    return stored
