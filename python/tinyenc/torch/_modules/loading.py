"""Makes a module from a checkpoint. Import this late, since pydantic is slow to load."""

from __future__ import annotations

import os
from typing import Any, Literal

import torch
from pydantic import BaseModel, Field
from torch.types import Device

from tinyenc._model import DEFAULT_SEED, canonicalize
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import naming, parse
from tinyenc.checkpoint._loading import load_contents
from tinyenc.torch._modules.base import METADATA_KEY, Module
from tinyenc.torch._modules.classes import Encoding, Network, NetworkWithInputEncoding


class _Attributes(BaseModel):
    """What a checkpoint's metadata says of a module, under `METADATA_KEY`."""

    seed: int = DEFAULT_SEED
    dtype: Literal["float16", "bfloat16", "float32", "float64"] | None = None
    loss_scale: float | None = Field(None, gt=0, allow_inf_nan=False)


def load(path: str | os.PathLike[str], device: Device, **request: Any) -> Module:
    contents = load_contents(path, **request)
    with naming(path):
        return module_of(contents, device)


def module_of(contents: Contents, device: Device) -> Module:
    attributes = parse(
        _Attributes, contents.metadata.get(METADATA_KEY, {}), f"metadata.{METADATA_KEY}"
    )
    params = torch.from_numpy(contents.params)
    # NumPy has no bfloat16, so a module that was saved in that type was read as float32.
    if METADATA_KEY in contents.metadata and contents.stored_dtype == "bfloat16":
        params = params.bfloat16()

    config = contents.encoding.hyperparams()
    kind: type[Module] = Encoding
    if contents.network is not None:
        is_bare = config == canonicalize(1, {"otype": "Identity"})
        kind = Network if is_bare else NetworkWithInputEncoding

    # The constructor would draw initial values, and give the config's warnings a second time.
    module = kind.__new__(kind)
    dtype = getattr(torch, attributes.dtype) if attributes.dtype else None
    model = contents.model.with_max_level(None)  # A module gives its own with each call.
    given = {
        "encoding_config": None if kind is Network else config,
        "network_config": contents.network,
    }
    Module.__init__(module, model, attributes.seed, dtype, device, params, **given)
    module.max_level = contents.model.max_level
    module._loss_scale = attributes.loss_scale
    return module
