"""Whole modules in checkpoints. Import this late, since NumPy and pydantic are slow to load."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import BaseModel, Field

import tinyenc
from tinyenc.checkpoint._errors import naming, parse
from tinyenc.checkpoint._model import Model, load_model, save_model
from tinyenc.torch._mlp import Mlp
from tinyenc.torch._modules import (
    DEFAULT_SEED,
    IDENTITY,
    Encoding,
    Module,
    Network,
    NetworkWithInputEncoding,
)

if TYPE_CHECKING:
    from torch.types import Device

_KEY = "tinyenc.torch"


class _Attributes(BaseModel):
    """What a checkpoint's metadata says of a module, under `_KEY`."""

    seed: int = DEFAULT_SEED
    dtype: Literal["float16", "bfloat16", "float32", "float64"] | None = None
    loss_scale: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_level: float | None = None


def save(module: Module, path: str | os.PathLike[str]) -> None:
    attributes = {
        "seed": module.seed,
        "dtype": module._dtype and str(module._dtype).removeprefix("torch."),
        "loss_scale": module._loss_scale,
        "max_level": module.max_level,
    }
    mlp = module._mlp
    model = Model(
        module._encoding,
        module.params.detach(),
        network=mlp.config if mlp else None,
        n_output_dims=mlp.n_outputs if mlp else None,
        metadata={_KEY: attributes},
    )
    save_model(path, model)


def load(path: str | os.PathLike[str], device: Device, **request: Any) -> Module:
    model = load_model(path, **request)
    with naming(path):
        attributes = parse(_Attributes, model.metadata.get(_KEY, {}), f"metadata.{_KEY}")
    params = torch.from_numpy(model.params)
    if _KEY in model.metadata and model.stored_dtype == "bfloat16":  # NumPy has no such type.
        params = params.bfloat16()

    config = model.encoding.hyperparams()
    kind: type[Module] = Encoding
    mlp = None
    if model.network is not None:
        assert model.n_output_dims is not None
        mlp = Mlp(model.network, model.encoding.n_output_dims, model.n_output_dims)
        is_bare = config == tinyenc.canonicalize(1, IDENTITY)
        kind = Network if is_bare else NetworkWithInputEncoding

    # Not through the constructor, which would draw values and give the config's warnings again.
    module = kind.__new__(kind)
    dtype = getattr(torch, attributes.dtype) if attributes.dtype else None
    Module.__init__(module, model.encoding, mlp, attributes.seed, dtype, device, params)
    module.encoding_config = None if kind is Network else config
    module.network_config = model.network
    module.max_level = attributes.max_level
    module._loss_scale = attributes.loss_scale
    return module
