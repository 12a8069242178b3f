"""A model as one string, which is how an operator names it so that a traced graph stands alone."""

import functools
import json

from tinyenc._encoding import Encoding
from tinyenc._model import Model
from tinyenc.config import _factory


def describe(model: Encoding | Model) -> str:
    sizes = {"n_input_dims": model.n_input_dims}
    if isinstance(model, Model):
        sizes["n_output_dims"] = model.n_output_dims
    else:
        sizes["alignment"] = model.alignment
    return json.dumps({**sizes, "config": model.hyperparams()})


@functools.lru_cache(maxsize=1024)
def model_of(description: str) -> Encoding | Model:
    match json.loads(description):
        case {"n_input_dims": int(n_inputs), "n_output_dims": int(n_outputs), "config": config}:
            return Model(_factory.parse_model(n_inputs, n_outputs, json.dumps(config)))
        case {"n_input_dims": int(n_inputs), "alignment": int(alignment), "config": config}:
            return Encoding(_factory.build_silently(n_inputs, config, alignment=alignment))
    raise ValueError(f"model: expected the description of a model, got {description!r:.200}")
