"""Why a bare vector of parameters has another size than its model: the usual mistakes."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from tinyenc import _core
from tinyenc._model import AnyModel, create_silently
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint.foreign._other_paddings import OLD_PADDING, PADDING, old_table_start
from tinyenc.config._diagnostics import ConfigError

MAX_OUTPUTS_TRIED = 1024
_MAX_TEXT_TRIED = 1 << 20  # of all the configs together, which bounds the time
_MAX_LISTED = 6


def likely_cause(model: AnyModel, size: int) -> str:
    """What would give `size` parameters in place of the model's, with the remedy."""
    encoding = model.encoding
    start = model.n_params - encoding.n_params
    causes = near_configs(model, [size])
    if start and size == encoding.n_params > 0:
        causes.append("it is the table alone; for that, pass the bare encoding")
    if encoding.n_params and size == start > 0:
        causes.append("it is the network alone")
    if old_table_start(model) == size - encoding.n_params:
        causes.append(
            f"the network is padded to {OLD_PADDING}, as tiny-cuda-nn's was before September 2022; "
            f'tinyenc.torch.load converts such a file, given "padding": {OLD_PADDING} in the config'
        )
    causes += [
        f"{_levels.describe_rounding(encoding, scales)}; for that, "
        + _levels.remedy_for_rounding(encoding, scales)
        for scales in _levels.roundings_that_fit(encoding, [size - start])
    ]
    if causes:
        return "the size fits if " + ", or if ".join(causes)
    if not start and size > model.n_params:
        return (
            "either a network comes before the table, so pass the whole config with its "
            '"network", or the table was trained with another config'
        )
    return (
        "it was trained with another config; many programs compute per_level_scale in their code, "
        "so print the config that they really pass"
    )


def near_configs(model: AnyModel, sizes: Collection[int]) -> list[str]:
    """Some changes of a single setting that give the model another size, which is in `sizes`."""
    found = (
        change for change, size in _variants(model) if size != model.n_params and size in sizes
    )
    return list(itertools.islice(found, _MAX_LISTED))


def _variants(model: AnyModel) -> Iterator[tuple[str, int]]:
    n_inputs, n_outputs = model.n_input_dims, model.n_output_dims
    config = {"encoding": model.encoding.hyperparams(), "network": model._network}
    changes = [(f"n_input_dims is {n}", n, n_outputs, config) for n in _near(n_inputs)]
    changes += [
        (f"there are {n - PADDING + 1} to {n} outputs (n_output_dims=)", n_inputs, n, config)
        for n in range(PADDING, MAX_OUTPUTS_TRIED + 1, PADDING)
        if config["network"]
    ]
    edits = ((change, n_inputs, n_outputs, edited) for change, edited in _edits(config, ""))
    n_tries = _MAX_TEXT_TRIED // len(json.dumps(config))
    for change, n_in, n_out, edited in itertools.islice(itertools.chain(changes, edits), n_tries):
        with suppress(ConfigError):
            if edited["network"] is None:
                yield change, create_silently(n_in, edited["encoding"]).n_params
            else:
                yield change, _core.parse_model(n_in, n_out, json.dumps(edited)).n_params


def _edits(config: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Copies of a canonical config with one value changed. The factory judges which make sense."""
    if isinstance(config, list):
        for i, item in enumerate(config):
            for change, edited in _edits(item, f"{path}[{i}]"):
                yield change, [*config[:i], edited, *config[i + 1 :]]
    elif isinstance(config, dict):
        # A list of reals follows from the other keys, and would contradict their change.
        rest = {key: value for key, value in config.items() if not _is_list_of_reals(value)}
        for key, value in rest.items():
            place = f"{path}.{key}".removeprefix(".")
            yield from ((change, rest | {key: edited}) for change, edited in _edits(value, place))
            for other in _other_values(key, value):
                yield f"{place} is {json.dumps(other)}", rest | {key: other}
        if rest.pop("per_level_scale", None):
            for finest in (2**exponent for exponent in range(6, 17)):
                yield f"{path}.finest_resolution is {finest}", rest | {"finest_resolution": finest}


def _is_list_of_reals(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, float) for item in value[:1])


def _other_values(key: str, value: Any) -> Collection[float]:
    if key == "per_level_scale":
        return (1.5, 2)
    if key == "n_neurons":
        return (16, 32, 64, 128, 256)
    return _near(value) if isinstance(value, int) and not isinstance(value, bool) else ()


def _near(value: int) -> list[int]:
    near = {*range(value - 8, value + 9), value // 4, value // 2, value * 2, value * 4} - {value}
    return sorted(each for each in near if each >= 0)
