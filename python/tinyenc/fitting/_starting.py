"""Makes a run: afresh, from the defaults and a config, or from an earlier run's save."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyenc._model import DEFAULT_SEED, AnyModel, create_model
from tinyenc.checkpoint._contents import Contents, require_all_levels
from tinyenc.checkpoint._errors import naming
from tinyenc.checkpoint._loading import load_contents
from tinyenc.checkpoint._request import require_equal
from tinyenc.checkpoint._resuming import own_sections
from tinyenc.checkpoint._saving import file_size
from tinyenc.config._diagnostics import ConfigWarning
from tinyenc.config._factory import canonical_form, survey
from tinyenc.fitting import _budget, _defaults, _units
from tinyenc.fitting._data import Data
from tinyenc.fitting._options import Options
from tinyenc.fitting._record import Record, read_fit
from tinyenc.fitting._run import Run
from tinyenc.fitting._units import Config, Scaling
from tinyenc.training._trainer import Trainer


def start(data: Data, given: Config, options: Options) -> Run:
    max_size = options.max_size
    batch_size = options.batch_size or _defaults.default_batch_size(data, max_size is not None)
    n_steps = options.steps or _defaults.default_steps(data, batch_size, max_size is not None)
    sections = _defaults.default_sections(data)
    config = _defaults.config_for(data, n_steps, sections, given)
    training, inputs, outputs = _judged(data, config, given, options.strict)
    black, white = data.black_and_white
    record = Record(
        kind=data.kind,
        shape=list(data.shape),
        sample_type=data.sample_type,
        black=black,
        white=white,
        channel_names=data.channel_names,
        nifti_header=data.nifti_header,
        box=[corner.tolist() for corner in data.box] if data.surface else None,
        digest=data.digest,
        is_logarithmic=outputs is not None and outputs.is_logarithmic,
        steps=n_steps,
        batch_size=batch_size,
        seed=DEFAULT_SEED if options.seed is None else options.seed,
    )

    def model_of(defaults: Config) -> AnyModel:
        stated = _defaults.config_for(data, n_steps, defaults, given)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConfigWarning)  # They have been given.
            canonical = create_model(data.n_inputs, data.n_outputs, stated).hyperparams()
            whole = _units.with_units(canonical, inputs, outputs)
            return create_model(data.n_inputs, data.n_outputs, whole)

    def size_of(defaults: Config) -> int:
        model = model_of(defaults)
        return min(file_size(model, record.as_metadata(model), rounds) for rounds in (False, True))

    if max_size is not None:
        sections = _budget.best_sections(data, max_size, size_of)
        if (needed := size_of(sections)) > max_size:
            raise _too_small(max_size, needed, given)
    return Run(data, record, model_of(sections), training, options)


def resume(path: str, data: Data, given: Config, options: Options) -> Run:
    if options.max_size is not None:
        raise ValueError(
            f"{path}: --resume needs the optimizer's state, which a file of --max-size has no room "
            "for; leave out --resume to start afresh"
        )
    contents, record = read_fit(path, load_contents(path, with_training=True))
    if record is None:
        raise ValueError(f"{path}: --resume needs a file that `tinyenc fit` wrote")
    _require_same_data(data, record, contents)
    if contents.training is None:
        raise ValueError(
            f"{path}: --resume needs the optimizer's state, which convert and --max-size leave out"
        )
    with naming(path):
        require_all_levels(contents.model, "a trainer")
        training = own_sections(contents.training, {})
        require_equal("seed", record.seed if options.seed is None else options.seed, record.seed)
        for name in training.keys() & given.keys():
            section = canonical_form(name, given[name], strict=options.strict)
            require_equal(name, section, training[name])
        _require_same_model(data, given, contents.model, record, options.strict)
    record.digest = data.digest
    record.batch_size = options.batch_size or record.batch_size
    run = Run(data, record, contents.model, training, options)
    run.restore(contents, path)
    record.steps = max(options.steps or record.steps, run.n_steps)
    return run


def _judged(
    data: Data, config: Config, given: Config, strict: bool
) -> tuple[Config, Scaling | None, Scaling | None]:
    """Checks a whole config. Gives its loss and optimizer, and the units that it does not state."""
    stated = Trainer(data.n_inputs, data.n_outputs, config, strict=strict)
    training, sections = stated.hyperparams(), stated.model.hyperparams()
    inputs = outputs = None
    if not survey(data.n_inputs, sections["encoding"]).has_domain:
        inputs = _defaults.input_scaling(data)
    if not stated.model._native.output_units:
        is_linear = sections["network"]["output_activation"] == "None"
        loss = training["loss"]["otype"]
        outputs = _defaults.output_scaling(data, loss, is_linear and "loss" not in given)
    return training, inputs, outputs


def _too_small(max_size: int, needed: int, given: Config) -> ValueError:
    problem = f"expected a maximum size of at least {needed:,} bytes, got {max_size:,}"
    if stated := " and ".join(name for name in ("encoding", "network") if name in given):
        return ValueError(
            f"{problem}, which is too small for the config's {stated}; leave out of the config "
            "what the size should decide"
        )
    return ValueError(f"{problem}, which is too small for any model of this data")


def _require_same_data(data: Data, record: Record, contents: Contents) -> None:
    model = contents.model
    expected = record.kind, tuple(record.shape), model.n_input_dims, model.n_output_dims
    found = data.kind, data.shape, data.n_inputs, data.n_outputs
    problem = f"{data.name}: expected the data that was being fitted"
    if found != expected:
        shown = "{} of shape {}, with {} inputs and {} outputs".format
        raise ValueError(f"{problem}, {shown(*expected)}; got {shown(*found)}")
    if record.digest is None:  # 0.2.0 noted only the range, which it had scaled to at most 1.
        scaled = _units.output_scaling_of(model).to_unit(np.stack(data.range))
        is_same = np.abs(scaled).max() < 1.001 and (data.kind == "image" or _spans_one(scaled))
    else:
        is_same = record.digest == data.digest
    if not is_same:
        raise ValueError(f"{problem}, but this has other values")


def _spans_one(scaled: NDArray[Any]) -> bool:
    """Whether each channel's extremes are those that its scaling was made from."""
    largest = np.abs(scaled).max(0)
    return bool((np.isclose(largest, 1) | (largest == 0)).all())


def _require_same_model(
    data: Data, given: Config, model: AnyModel, record: Record, strict: bool
) -> None:
    """A section may be the file's with its units or without, and completed or as it was written."""
    stored = model.hyperparams()
    bare = _units.without_units(model, record.is_logarithmic)
    completed = _defaults.config_for(data, record.steps, _defaults.default_sections(data), given)
    for name in stored.keys() & given.keys():
        forms = [
            create_model(data.n_inputs, data.n_outputs, bare | {name: section}, strict=is_strict)
            for section, is_strict in [(completed[name], strict), (given[name], False)]
            if section is completed[name] or "otype" in section
        ]
        sections = [form.hyperparams()[name] for form in forms]
        if not any(section in (stored[name], bare[name]) for section in sections):
            require_equal(name, sections[0], bare[name])
