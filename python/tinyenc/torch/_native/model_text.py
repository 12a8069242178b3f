"""A model as one string of JSON, and back.

An operator's arguments can only be tensors and plain values. It therefore names its model by this
text, which also lets a saved graph be loaded without the module that it was traced from.
"""

import functools
import json

from tinyenc import _core
from tinyenc._model import AnyModel, Encoding, Model, wrap


def text_of(model: AnyModel) -> str:
    sizes = {"n_input_dims": model.n_input_dims}
    if model._native.layers:
        sizes["n_output_dims"] = model.n_output_dims
    else:
        sizes["alignment"] = model._native.alignment
    variant = {"from_origin": True} if model._native.is_from_origin else {}
    return json.dumps({**sizes, **variant, "config": model.hyperparams()})


@functools.lru_cache(maxsize=1024)
def model_of(model_text: str) -> AnyModel:
    match json.loads(model_text):
        case {"from_origin": True, **others}:
            return wrap(model_of(json.dumps(others))._native.from_origin())
        case {"n_input_dims": int(n_inputs), "n_output_dims": int(n_outputs), "config": config}:
            return Model(_core.parse_model(n_inputs, n_outputs, json.dumps(config)))
        case {"n_input_dims": int(n_inputs), "alignment": int(alignment), "config": config}:
            return Encoding(_core.parse_encoding(n_inputs, json.dumps(config), alignment))
    raise ValueError(f"model: expected the JSON text of a model, got {model_text!r:.200}")
