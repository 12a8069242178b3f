"""One run of training on some data: how it starts or resumes, its steps, and its saves."""

from __future__ import annotations

import json
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from tinyenc import _core
from tinyenc._model import DEFAULT_SEED, AnyModel, create_model
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import naming
from tinyenc.checkpoint._request import require_equal
from tinyenc.checkpoint._resuming import read_run
from tinyenc.config._diagnostics import ConfigWarning
from tinyenc.config._factory import canonical_form
from tinyenc.fitting import _defaults, _pictures, _units
from tinyenc.fitting._data import Data
from tinyenc.fitting._options import Options
from tinyenc.fitting._record import Record, read_fit
from tinyenc.fitting._units import Config
from tinyenc.training._trainer import Trainer

SECONDS_PER_SAVE = 30
# Reading the loss makes the host wait for a GPU.
STEPS_PER_READING = 10
MAX_RECORDED_LOSSES = 2000
# A model that is still learning is never this many times as far from its targets as 0 is.
DIVERGED_ERROR = 30
# These do not draw the outputs towards the targets.
_LOSSES_OF_DENSITIES = ("CrossEntropy", "Variance")


class Run:
    """`model` has the data's units. The trainer has none, and is fed scaled data."""

    def __init__(
        self, data: Data, record: Record, model: AnyModel, training: Config, options: Options
    ) -> None:
        self.data, self.record, self.model = data, record, model
        self._training, self._options = training, options
        self._inputs = _units.box_of(model)
        outputs = _units.output_scaling_of(model)
        self._outputs = outputs._replace(is_logarithmic=record.is_logarithmic)
        bare = _units.without_units(model, record.is_logarithmic)
        self._trainer = self._new_trainer(bare, options.device)
        self._batch = self._scaled(np.zeros(1, np.intp))
        self._saved_counts = (0, 0)

    @staticmethod
    def start(data: Data, given: Config, options: Options) -> Run:
        batch_size = options.batch_size or _defaults.default_batch_size(data)
        n_steps = options.steps or _defaults.default_steps(data, batch_size)
        config = _defaults.config_for(data, n_steps, given)
        stated = Trainer(data.n_inputs, data.n_outputs, config, strict=options.strict)
        training, sections = stated.hyperparams(), stated.model.hyperparams()

        # Units that the config states are kept.
        inputs = outputs = None
        if '"otype": "Domain"' not in json.dumps(sections["encoding"]):
            inputs = _defaults.input_scaling(data)
        if not stated.model._native.output_units:
            is_linear = sections["network"]["output_activation"] == "None"
            loss = training["loss"]["otype"]
            outputs = _defaults.output_scaling(data, loss, is_linear and "loss" not in given)
        del stated
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConfigWarning)  # They have been given.
            whole = _units.with_units(sections, inputs, outputs)
            model = create_model(data.n_inputs, data.n_outputs, whole)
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
        return Run(data, record, model, training, options)

    @staticmethod
    def resume(path: str, data: Data, given: Config, options: Options) -> Run:
        stored = read_run(path, None, None, None, None)
        contents, record = read_fit(path, stored.contents)
        if record is None:
            raise ValueError(f"{path}: --resume needs a file that `tinyenc fit` wrote")
        _require_same_data(data, record, contents)
        training = {name: stored.config.get(name) for name in ("loss", "optimizer")}
        if contents.training is None:
            raise ValueError(f"{path}: --resume needs the optimizer's state, which it lacks")
        with naming(path):
            require_equal(
                "seed", record.seed if options.seed is None else options.seed, record.seed
            )
            for name in training.keys() & given.keys():
                section = canonical_form(name, given[name], strict=options.strict)
                require_equal(name, section, training[name])
            _require_same_model(data, given, contents.model, record, options.strict)
        record.digest = data.digest
        record.batch_size = options.batch_size or record.batch_size
        run = Run(data, record, contents.model, training, options)
        run._trainer._restore(contents, path)
        run._saved_counts = run.n_steps, run.n_skipped_steps
        record.steps = max(options.steps or record.steps, run.n_steps)
        return run

    @property
    def n_steps(self) -> int:
        """The steps so far, with the skipped ones."""
        return self._trainer.n_steps + self._trainer.n_skipped_steps

    @property
    def n_skipped_steps(self) -> int:
        return self._trainer.n_skipped_steps

    def train(self, is_interrupted: Callable[[], bool]) -> None:
        """Trains until the last step or an interruption, and saves as it goes."""
        record, n_points = self.record, self.data.n_points
        first = step = self.n_steps
        spacing = STEPS_PER_READING * -(-record.steps // (STEPS_PER_READING * MAX_RECORDED_LOSSES))
        # The data is cut into as many equal parts as a batch has points, and each gives one point.
        # That covers the data evenly, and reads memory in order.
        part_length = n_points / record.batch_size
        parts = np.arange(record.batch_size)
        saved_at = time.monotonic()
        with tqdm(
            desc=f"Training on {self._options.device}",
            initial=first,
            total=record.steps,
            unit=" steps",
            disable=None if self._options.progress else True,
        ) as progress:
            while step < record.steps and not is_interrupted():
                if time.monotonic() - saved_at >= SECONDS_PER_SAVE:
                    self._save()
                    saved_at = time.monotonic()
                # Seeding each step by itself lets a resumed run draw what an unbroken one would.
                offsets = np.random.default_rng([record.seed, step]).random(len(parts))
                indices = ((parts + offsets) * part_length).astype(np.intp)
                loss = self._step(np.minimum(indices, n_points - 1))
                if step % STEPS_PER_READING == 0 and math.isfinite(value := float(loss)):
                    progress.set_postfix_str(f"loss {value:.3g}", refresh=False)
                    if step % spacing == 0:
                        record.losses.append([float(step), value])
                step += 1
                progress.update()
            if step > first:
                self._save()

    def predict(self, points: NDArray[Any]) -> NDArray[Any]:
        return self._outputs.from_unit(self._trainer.predict(self._scaled_points(points)))

    def psnr(self) -> float:
        error = _pictures.relative_squared_error(self.predict, self.data)
        return -10 * math.log10(error) if error else math.inf

    def surface_error(self) -> float | None:
        """The mean distance that the field gives on a mesh, where it should give 0."""
        surface = self.data.surface
        return float(np.abs(self.predict(surface.held_out)).mean()) if surface else None

    def trainer_with_units(self, device: str) -> Trainer:
        trainer = self._new_trainer(self.model.hyperparams(), device)
        trainer._take_state_of(self._trainer)
        trainer._kept_metadata = self.record.as_metadata(self.model)
        return trainer

    def _new_trainer(self, sections: Config, device: str) -> Trainer:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConfigWarning)  # They have been given.
            return Trainer(
                self.data.n_inputs,
                self.data.n_outputs,
                sections | self._training,
                seed=self.record.seed,
                device=device,
                deterministic=self._options.deterministic,
            )

    def _scaled_points(self, points: NDArray[Any]) -> NDArray[Any]:
        return self._inputs.to_unit(points) if self._inputs else points.astype(float)

    def _scaled(self, indices: NDArray[np.intp]) -> tuple[NDArray[Any], NDArray[Any]]:
        points, targets = self.data.take(indices)
        return self._scaled_points(points), self._outputs.to_unit(targets)

    def _step(self, indices: NDArray[np.intp]) -> Any:
        self._batch = self._scaled(indices)
        try:
            return self._trainer.step(*self._batch)
        except _core.CudaError:
            raise
        except RuntimeError as error:
            raise self._diverged("most steps had no finite loss and gradient") from error

    def _save(self) -> None:
        """Refuses a run that has diverged, which must not replace what was saved before."""
        counts = self.n_steps, self.n_skipped_steps
        n_taken, n_skipped = np.subtract(counts, self._saved_counts)
        if 2 * n_skipped > n_taken:
            raise self._diverged(f"{n_skipped:,} of {n_taken:,} steps had no finite gradient")
        points, targets = self._batch
        error = np.abs(self._trainer.predict(points) - targets).mean(dtype=float)
        limit = DIVERGED_ERROR * max(1, np.abs(targets).mean(dtype=float))
        is_density = self._training["loss"]["otype"] in _LOSSES_OF_DENSITIES
        if not error < (math.inf if is_density else limit):
            raise self._diverged(f"its error is {error:.2g} times the range of the data")
        if self._options.out:
            self.trainer_with_units("cpu").save(self._options.out)
        self._saved_counts = counts

    def _diverged(self, symptom: str) -> ValueError:
        saved = self._saved_counts[0] if self._options.out else 0
        kept = (
            f"{self._options.out} is as it was at step {saved:,}" if saved else "nothing was saved"
        )
        return ValueError(
            f"the training diverged: {symptom}, and {kept}; lower the learning rate, and check "
            "that the loss suits the data and the network's output activation"
        )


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
    completed = _defaults.config_for(data, record.steps, given)
    for name in stored.keys() & given.keys():
        forms = [
            create_model(data.n_inputs, data.n_outputs, bare | {name: section}, strict=is_strict)
            for section, is_strict in [(completed[name], strict), (given[name], False)]
            if section is completed[name] or "otype" in section
        ]
        sections = [form.hyperparams()[name] for form in forms]
        if not any(section in (stored[name], bare[name]) for section in sections):
            require_equal(name, sections[0], bare[name])
