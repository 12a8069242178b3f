"""The "optimizer" object of tiny-cuda-nn's trainer file, as the state of a trainer of ours."""

from __future__ import annotations

import copy
import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from tinyenc import _core
from tinyenc._model import Model
from tinyenc._records import ParamsLayout
from tinyenc.checkpoint._contents import Contents, Training
from tinyenc.checkpoint._errors import CheckpointError, parse
from tinyenc.checkpoint.foreign._trainer_file import bytes_of
from tinyenc.config._factory import accept

HALF_LOSS_SCALE = 128


class _Scalars(BaseModel):
    """What any optimizer's object may hold besides arrays."""

    model_config = ConfigDict(allow_inf_nan=False)

    current_step: int | None = Field(None, ge=0, lt=2**32)
    learning_rate: float | None = Field(None, ge=0, lt=1e38)
    base_learning_rate: float | None = Field(None, ge=0, lt=1e38)
    nested: Any = None


def read_training(contents: Contents, optimizer: dict[str, Any]) -> Training:
    """`optimizer` is the canonical config, which the file lacks. Its rates become the file's."""
    reader = _Reader(contents)
    config = copy.deepcopy(optimizer)
    saved = contents.foreign_training
    # The core judges whether a Composite fits the model before its shares are trusted here.
    layout = ParamsLayout(len(contents.params), tuple(reader.group_sizes))
    native = accept(_core.build_optimizer(json.dumps(config), layout, False), silently=True)
    reader.read(config, saved.state, "optimizer", range(len(contents.params)), None)
    _take_saved_rates(reader.rules, native, reader.counters)
    return Training({}, config, "float16", reader.counters, reader.arrays)


class _Reader:
    """Walks a config and the file's object together, in the order of the core's counters."""

    def __init__(self, contents: Contents) -> None:
        assert isinstance(contents.model, Model)
        self._params = contents.params
        is_stored = contents.foreign_training.is_stored
        self._is_stored = np.ones(len(self._params), bool) if is_stored is None else is_stored
        self._type = "<f2" if contents.stored_dtype == "float16" else "<f4"
        layers = contents.model.layers(contents.params)
        self.group_sizes = [layer.matrix.size for layer in layers]
        self.counters = [0]
        self.arrays: dict[str, NDArray[np.float32]] = {}
        # Each rule's config, its rate as it had decayed, and the rate that a decay around it saved.
        self.rules: list[tuple[dict[str, Any], float, float | None]] = []

    def read(
        self, config: dict[str, Any], saved: Any, path: str, span: range, rate: float | None
    ) -> int:
        """Reads one optimizer over the parameters in `span`, and gives its count of steps."""
        otype, scalars = config["otype"], parse(_Scalars, saved, path)
        slot = len(self.counters)
        self.counters += [0, 0]
        steps = scalars.current_step
        if otype == "Composite":
            steps = self._read_entries(config["nested"], scalars.nested, path, span)
        elif "nested" in config:
            if otype == "ExponentialDecay" and rate is None:
                rate = scalars.learning_rate
            nested = _required(scalars.nested, path, "nested", otype)
            inner = self.read(config["nested"], nested, f"{path}.nested", span, rate)
            steps = steps if otype == "Batched" else inner
        else:
            key = "learning_rate" if otype == "SGD" else "base_learning_rate"
            self.rules.append((config, _required(getattr(scalars, key), path, key, otype), rate))
        n_steps: int = _required(steps, path, "current_step", otype)
        self.counters[slot] = n_steps
        if otype == "Batched":
            self.counters[slot + 1] = n_steps % config["batch_size_multiplier"]
        for name, values in self._arrays_of(config, saved, path, span, n_steps).items():
            self.arrays[f"{path}.{name}"] = np.asarray(values, np.float32).ravel()
        return n_steps

    def _read_entries(self, configs: list[Any], saved: Any, path: str, span: range) -> int:
        if not isinstance(saved, list) or len(saved) != len(configs):
            raise CheckpointError(f"{path}.nested: expected a list of {len(configs)} optimizers")
        steps = []
        for i, (config, entry) in enumerate(zip(configs, saved, strict=True)):
            share = config["n_params_to_optimize"]
            steps.append(self.read(config, entry, f"{path}.nested[{i}]", span[:share], None))
            span = span[share:]
        return steps[0]

    def _arrays_of(
        self, config: dict[str, Any], saved: Any, path: str, span: range, n_steps: int
    ) -> dict[str, Any]:
        otype = config["otype"]
        # An old network lacks some of today's padding, whose state is then 0.
        present = self._is_stored[span.start : span.stop]
        n_saved = int(np.count_nonzero(present))

        def raw(name: str, dtype: str) -> NDArray[Any]:
            key = f"{name}_binary"
            data = bytes_of(_required(saved.get(key), path, key, otype), f"{path}.{key}")
            return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)

        def per_param(name: str, dtype: str, n_rows: int = 1) -> NDArray[np.float32]:
            values = raw(name, dtype)
            if values.size != n_rows * n_saved:
                raise CheckpointError(
                    f"{path}.{name}_binary: expected {n_rows * n_saved:,} values, "
                    f"got {values.size:,}"
                )
            rows = np.zeros((n_rows, len(span)), np.float32)
            rows[:, present] = values.reshape(n_rows, n_saved)
            return rows

        match otype:
            case "Adam":
                has_counts = "param_steps_binary" in saved
                counts = per_param("param_steps", "<u4") if has_counts else np.zeros(len(span))
                names = ("first_moments", "second_moments")
                return {name: per_param(name, "<f4") for name in names} | {"param_steps": counts}
            case "Novograd":
                # tiny-cuda-nn never updates the tables, so it has no moment for their group.
                moments = np.zeros(self._count_groups(span), np.float32)
                found = raw("per_layer_second_moments", "<f4")[: len(moments)]
                moments[: len(found)] = found
                first_moments = per_param("first_moments", "<f4")
                return {"first_moments": first_moments, "per_layer_second_moments": moments}
            case "EMA" | "Lookahead":
                name = f"weights_{otype.lower()}"
                return {name: per_param(name, self._type)}
            case "Average":
                # The file's own mean still holds the initial parameters, so it is computed again.
                n_samples = config["n_samples"]
                samples = per_param("weights_samples", self._type, n_samples)
                written = samples if n_steps >= n_samples else samples[1 : n_steps + 1]
                mean = written.mean(0) if n_steps else self._params[span.start : span.stop]
                return {"weights_average": mean, "weights_samples": samples}
            case "Batched":
                count = config["batch_size_multiplier"]
                scale = HALF_LOSS_SCALE if self._type == "<f2" else 1
                # A finished round stays in the file until the next one starts.
                factor = count / scale if n_steps % count else 0
                return {"summed_gradients": per_param("averaged_gradients", "<f4") * factor}
        return {}

    def _count_groups(self, span: range) -> int:
        ends = np.cumsum(self.group_sizes, dtype=np.int64)
        return int(np.count_nonzero((span.start < ends) & (ends < span.stop))) + (len(span) > 0)


def _required(value: Any, path: str, key: str, otype: str) -> Any:
    if value is None:
        raise CheckpointError(
            f"{path}: expected the key {key} of {otype}'s state; is the config's optimizer the "
            "one that wrote the file?"
        )
    return value


def _take_saved_rates(
    rules: list[tuple[dict[str, Any], float, float | None]],
    native: _core.Optimizer,
    counters: list[int],
) -> None:
    """Gives each rule the rate that, decayed by our count, is the rate that the file ended on."""

    def rules_in(config: Any) -> list[dict[str, Any]]:
        if isinstance(config, list):
            return [rule for entry in config for rule in rules_in(entry)]
        return rules_in(config["nested"]) if "nested" in config else [config]

    ones = json.loads(native.config)
    for rule in rules_in(ones):
        rule["learning_rate"] = 1
    unit = accept(native.with_changes(json.dumps(ones)))
    factors = [rule["learning_rate"] for rule in rules_in(json.loads(unit.decayed(counters)))]
    for (config, decayed, undecayed), factor in zip(rules, factors, strict=True):
        if undecayed is not None and math.isclose(undecayed * factor, decayed, rel_tol=1e-4):
            config["learning_rate"] = undecayed
        elif factor > 0:
            config["learning_rate"] = decayed / factor
