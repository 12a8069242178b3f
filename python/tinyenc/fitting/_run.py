"""One run of training on some data: its steps and its saves."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from tinyenc import _core
from tinyenc._logging import logger
from tinyenc._model import AnyModel
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._saving import file_size, save_contents
from tinyenc.config._diagnostics import ConfigWarning
from tinyenc.fitting import _budget, _units
from tinyenc.fitting._data import Data, chunks
from tinyenc.fitting._options import Options
from tinyenc.fitting._record import Record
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
        self._checked_counts = (0, 0)
        self.n_saved_steps = 0
        self.n_steps_of_earlier_run = 0
        """Of the run that is in the output, which stays there until this one is as long."""
        self._rounds_tables = options.max_size is not None and (
            file_size(model, record.without_losses().as_metadata(model), False) > options.max_size
        )

    def restore(self, contents: Contents, path: str) -> None:
        """Takes on the parameters and the optimizer's state of a save."""
        self._trainer._restore(contents, path)
        self._checked_counts = self.n_steps, self.n_skipped_steps
        self.n_saved_steps = self.n_steps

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
        if self._rounds_tables:  # All that is reported or drawn from here on is of the file.
            params = self._trainer.inference_params
            self._trainer.params = _budget.with_rounded_tables(self.model, params)

    def predict(self, points: NDArray[Any]) -> NDArray[Any]:
        return self._outputs.from_unit(self._trainer.predict(self._scaled_points(points)))

    def psnr(self) -> float:
        """Over all the values. An image's fit is first clipped to its range."""
        data, is_image = self.data, self.data.kind == "image"
        (black, white), (low, high) = data.black_and_white, data.range
        peak = white - black if is_image else np.where(high > low, high - low, white - black)
        total = 0.0
        for points, targets in map(data.take, chunks(data.n_points)):
            fit = self.predict(points)
            error = (fit.clip(black, white) if is_image else fit) - targets
            total += float(np.square(error / peak).sum())
        return 10 * math.log10(data.values.size / total) if total else math.inf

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
        n_taken, n_skipped = np.subtract(counts, self._checked_counts)
        if 2 * n_skipped > n_taken:
            raise self._diverged(f"{n_skipped:,} of {n_taken:,} steps had no finite gradient")
        points, targets = self._batch
        error = np.abs(self._trainer.predict(points) - targets).mean(dtype=float)
        limit = DIVERGED_ERROR * max(1, np.abs(targets).mean(dtype=float))
        is_density = self._training["loss"]["otype"] in _LOSSES_OF_DENSITIES
        if not error < (math.inf if is_density else limit):
            raise self._diverged(f"its error is {error:.2g} times the range of the data")
        if self._options.out and self.n_steps >= self.n_steps_of_earlier_run:
            self._write(self._options.out)
            self.n_saved_steps = self.n_steps
        elif self._options.out and 0 < n_taken == self.n_steps:  # This is the first save.
            logger.warning(
                f"note: {self._options.out} holds a run of {self.n_steps_of_earlier_run:,} steps, "
                "so this one is not saved until it is as long; --force saves it from the start"
            )
        self._checked_counts = counts

    def _write(self, path: str) -> None:
        if self._options.max_size is None:
            return self.trainer_with_units("cpu").save(path)
        # The size was worked out with the planned steps, which have at least as many digits.
        record = self.record.without_losses().model_copy(update={"steps": self.n_steps})
        params, metadata = self._trainer.inference_params, record.as_metadata(self.model)
        save_contents(
            path, Contents(self.model, params, metadata, has_rounded_tables=self._rounds_tables)
        )

    def _diverged(self, symptom: str) -> ValueError:
        saved = self.n_saved_steps
        kept = (
            f"{self._options.out} is as it was at step {saved:,}" if saved else "nothing was saved"
        )
        return ValueError(
            f"the training diverged: {symptom}, and {kept}; lower the learning rate, and check "
            "that the loss suits the data and the network's output activation"
        )
