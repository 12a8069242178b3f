"""`tinyenc fit`."""

from __future__ import annotations

import argparse
import itertools
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tinyenc import _core
from tinyenc._devices import devices
from tinyenc._model import DEFAULT_SEED
from tinyenc.checkpoint import load_model, read_metadata
from tinyenc.cli._common import UsageError, make_room_for, refuse_to_overwrite, report
from tinyenc.cli._terminal import STOP_SIGNALS
from tinyenc.config._files import read_file
from tinyenc.fitting import _defaults, _pictures
from tinyenc.fitting._data import Data, read_data
from tinyenc.fitting._record import METADATA_KEY, Record, record_in, scalings_of
from tinyenc.training._trainer import Trainer

# Reading the loss makes the host wait for a GPU.
STEPS_PER_READING = 10
MAX_RECORDED_LOSSES = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="an image, a .npy volume, or a .npz with points and targets")
    add("--out", metavar="CHECKPOINT", required=True, help="the file to save the trainer in")
    add("--config", metavar="FILE", help="each section that it has replaces the default one")
    add("--steps", metavar="N", type=_count(1), help="in all; the default suits the data")
    add("--batch-size", metavar="N", type=_count(1), help="the points of each step")
    add("--seed", metavar="N", type=_count(0), help=f"default: {DEFAULT_SEED}")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if one can be used)")
    add("--deterministic", action="store_true", help="give the same bits on every run on a GPU")
    add("--resume", action="store_true", help="go on from CHECKPOINT")
    add("--picture", metavar="OUT.png", help="draw the data beside its fit")
    add("--plot", metavar="OUT.png", help="plot the loss")
    add("--strict", action="store_true", help="treat a config's warnings as errors")


def run(arguments: argparse.Namespace) -> int:
    data = read_data(arguments.data)
    parents: list[Path] = []
    given = read_file(arguments.config, None, parents) if arguments.config else {}
    _prepare_outputs(arguments, data, parents)
    device = arguments.device or _best_device()
    trainer, record = (_resume if arguments.resume else _start)(arguments, given, data, device)
    n_skipped_before, started = trainer.n_skipped_steps, time.perf_counter()
    with _deferring_interruptions() as interruptions:
        n_taken = _train(trainer, data, record, device, interruptions)
        n_skipped = trainer.n_skipped_steps - n_skipped_before
        seconds = time.perf_counter() - started
        if n_taken > 0 and n_skipped == n_taken:
            raise ValueError(
                "no step had a finite loss and gradient, so nothing was saved; check that the "
                "loss suits the data and the network's output activation"
            )
        trainer.save(arguments.out, metadata={METADATA_KEY: record.model_dump()})
    skipped = f", of which {n_skipped:,} were skipped" if n_skipped else ""
    steps = "more steps" if arguments.resume else "steps"
    print(f"Saved {arguments.out} after {n_taken:,} {steps} in {seconds:.1f} s{skipped}.")
    if interruptions:
        report("interrupted; the same command with --resume goes on")
        return 128 + interruptions[0]

    if arguments.picture:
        _pictures.write_comparison(arguments.picture, trainer.predict, data, record)
        print(f"Drew the data and its fit in {arguments.picture}.")
    if arguments.plot:
        _pictures.write_loss_plot(arguments.plot, record)
        print(f"Plotted the loss in {arguments.plot}.")
    print(f"PSNR: {_psnr(_pictures.mean_squared_error(trainer.predict, data, record))}")
    return 0


def _count(low: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) < 2**32):
            raise argparse.ArgumentTypeError(
                f"expected an integer from {low} to {2**32 - 1}, got {text!r}"
            )
        return int(text)

    return parse


def _prepare_outputs(arguments: argparse.Namespace, data: Data, parents: list[Path]) -> None:
    """Finds now what would otherwise fail only after the training."""
    outputs = [arguments.out, *filter(None, [arguments.picture, arguments.plot])]
    for first, second in itertools.combinations(outputs, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise UsageError(f"two outputs have the same name, {first}")
    if arguments.picture:
        check = _pictures.new_figure if data.kind == "points" else _pictures.image_format
        check(arguments.picture)
    if arguments.plot:
        _pictures.new_figure(arguments.plot)
    for output in outputs:
        refuse_to_overwrite(output, arguments.data, arguments.config, *parents)
    _core.check_suffix(arguments.out, ".safetensors")
    for output in outputs:
        make_room_for(output)


def _best_device() -> str:
    cuda = devices()["cuda"]
    for index, gpu in enumerate(cuda["gpus"]):
        if not gpu["problem"]:
            return f"cuda:{index}" if index else "cuda"
    if cuda["gpus"]:
        report(f"note: training on the CPU, since the GPU cannot be used: {cuda['problem']}")
    return "cpu"


def _start(
    arguments: argparse.Namespace, given: dict[str, Any], data: Data, device: str
) -> tuple[Trainer, Record]:
    batch_size = arguments.batch_size or _defaults.default_batch_size(data)
    n_steps = arguments.steps or _defaults.default_steps(data, batch_size)
    seed = DEFAULT_SEED if arguments.seed is None else arguments.seed
    config = _defaults.default_config(data, n_steps)
    if arguments.config:
        if given.keys().isdisjoint(config):
            raise ValueError(
                f"{arguments.config}: expected one of the sections {', '.join(config)}"
            )
        config |= given
    trainer = Trainer(
        data.n_inputs,
        data.n_outputs,
        config,
        seed=seed,
        device=device,
        strict=arguments.strict,
        deterministic=arguments.deterministic,
    )
    inputs, outputs = scalings_of(data, trainer.hyperparams()["loss"]["otype"])
    return trainer, Record(
        kind=data.kind,
        shape=list(data.shape),
        inputs=inputs,
        outputs=outputs,
        steps=n_steps,
        batch_size=batch_size,
        seed=seed,
    )


def _resume(
    arguments: argparse.Namespace, given: dict[str, Any], data: Data, device: str
) -> tuple[Trainer, Record]:
    config = {name: given[name] for name in given.keys() & {"loss", "optimizer"}}
    metadata = read_metadata(arguments.out)
    if METADATA_KEY not in metadata:
        raise ValueError(f"{arguments.out}: --resume needs a file that `tinyenc fit` wrote")
    trainer = Trainer.load(
        arguments.out, config=config, device=device, deterministic=arguments.deterministic
    )
    record = record_in(arguments.out, metadata, trainer.model)
    assert record is not None
    model = trainer.model
    if sections := {name: given[name] for name in given.keys() & {"encoding", "network"}}:
        # This refuses a section that is not the file's. One alone would be taken for a bare part.
        load_model(arguments.out, config=model.hyperparams() | sections)
    expected = record.kind, tuple(record.shape), model.n_input_dims, model.n_output_dims
    found = data.kind, data.shape, data.n_inputs, data.n_outputs
    if found != expected:
        shown = "{} of shape {}, with {} inputs and {} outputs".format
        raise ValueError(
            f"{arguments.data}: expected the data that was being fitted, {shown(*expected)}; "
            f"got {shown(*found)}"
        )
    if scalings_of(data, trainer.hyperparams()["loss"]["otype"]) != (record.inputs, record.outputs):
        raise ValueError(
            f"{arguments.data}: expected the data that was being fitted, but its coordinates or "
            "its values have another range"
        )
    for name in ("steps", "batch_size", "seed"):
        if getattr(arguments, name) is not None:
            setattr(record, name, getattr(arguments, name))
    if trainer.n_steps + trainer.n_skipped_steps >= record.steps:
        report(f"note: all {record.steps:,} steps have been taken; a larger --steps goes on")
    return trainer, record


@contextmanager
def _deferring_interruptions() -> Iterator[list[int]]:
    """Lists Ctrl-C and termination in place of acting on them, so that the run can be saved."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (STOP_SIGNALS if is_main else ())
    }
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _train(
    trainer: Trainer, data: Data, record: Record, device: str, interruptions: list[int]
) -> int:
    """Trains until the last step or an interruption, and gives the number of steps taken."""
    first = step = trainer.n_steps + trainer.n_skipped_steps
    shows_psnr = trainer.hyperparams()["loss"]["otype"] == "L2" and data.kind != "points"
    spacing = STEPS_PER_READING * -(-record.steps // (STEPS_PER_READING * MAX_RECORDED_LOSSES))
    # The data is cut into as many equal runs as a batch has points, and each run gives one point.
    # That covers the data evenly, and reads memory in order.
    run_length = data.n_points / record.batch_size
    runs = np.arange(record.batch_size)
    title = f"Training on {device}"
    with tqdm(
        desc=title, initial=first, total=record.steps, unit=" steps", disable=None
    ) as progress:
        while step < record.steps and not interruptions:
            # Seeding each step by itself lets a resumed run draw what an unbroken one would.
            offsets = np.random.default_rng([record.seed, step]).random(len(runs))
            indices = ((runs + offsets) * run_length).astype(np.intp)
            points, targets = data.take(np.minimum(indices, data.n_points - 1))
            loss = trainer.step(record.inputs.to_unit(points), record.outputs.to_unit(targets))
            if step % STEPS_PER_READING == 0 and math.isfinite(value := float(loss)):
                status = f"PSNR {_psnr(value)}" if shows_psnr else f"loss {value:.3g}"
                progress.set_postfix_str(status, refresh=False)
                if step % spacing == 0:
                    record.losses.append([float(step), value])
            step += 1
            progress.update()
    return step - first


def _psnr(mean_squared_error: float) -> str:
    return f"{-10 * math.log10(mean_squared_error) if mean_squared_error else math.inf:.1f} dB"
