"""`tinyenc.fit`, and the three stages of it that the command calls too."""

from __future__ import annotations

import itertools
import os
import signal
import threading
from pathlib import Path
from typing import Any

from tinyenc import _core
from tinyenc._outputs import SameFileError, has_content, prepare_output, refuse_to_overwrite
from tinyenc.checkpoint._container import kind_of
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._loading import load_contents
from tinyenc.config._files import read_file
from tinyenc.config._plain import to_plain
from tinyenc.fitting import _pictures, _starting
from tinyenc.fitting._data import Data
from tinyenc.fitting._figures import new_figure
from tinyenc.fitting._options import Options
from tinyenc.fitting._reading import read_data
from tinyenc.fitting._record import read_fit
from tinyenc.fitting._run import Run
from tinyenc.fitting._units import Config
from tinyenc.training._trainer import Trainer

_SECTIONS = ("loss", "optimizer", "encoding", "network")
# What asks a program to end: Ctrl-C, `kill`, a closed terminal, and on Windows Ctrl-Break.
_STOP_SIGNALS = [
    each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]


def fit(
    data: Any,
    config: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    max_size: int | str | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    deterministic: bool = False,
    resume: bool = False,
    force: bool = False,
    picture: str | os.PathLike[str] | None = None,
    plot: str | os.PathLike[str] | None = None,
    strict: bool = False,
    progress: bool = False,
) -> Trainer:
    """Trains a model that suits some data, as the command `tinyenc fit` does.

    Args:
        data: The path of a file, the array of an image or a volume, or a tuple `(points, targets)`.
        config: A whole config or its path. Each section that it has replaces the default one.
        out: The checkpoint to save in: every 30 seconds, on Ctrl-C and at the end.
        max_size: The most bytes that `out` may have, as a number or a text such as "200kB". It
            picks the model, and the file then has no optimizer's state.
        steps: The total number of steps. The default suits the data.
        batch_size: The number of points in each step. The default suits the data.
        seed: Picks the initial parameters and the batches. The default is 1337.
        device: "cpu", "cuda" or "cuda:N". The default is a GPU if one can be used.
        deterministic: Whether a GPU must give the same bits on every run.
        resume: Whether to go on from the checkpoint at `out`.
        force: Whether an output may replace a longer run, or a file of another kind.
        picture: A file in which to draw the data beside its fit.
        plot: A file in which to plot the loss.
        strict: Whether a warning about the config counts as an error.
        progress: Whether to show a progress bar, if standard error is a terminal.

    Returns:
        A `Trainer` whose model takes points and gives values in the data's own units.

    Raises:
        ValueError: The data or an option is not valid, or the training diverged.
        ImportError: The file's format needs an extra, which the message names.
        OSError: A file cannot be read or written.

    Examples:
        >>> metres = np.linspace(2000, 3000, 500)
        >>> trainer = tinyenc.fit((metres, 300 + metres / 10), device="cpu")
        >>> round(float(trainer.predict([[2500.0]])[0, 0]), -1)
        550.0
    """
    options = Options.of(locals())
    run = prepare(data, config, options)
    if received := train(run):
        signal.raise_signal(received)  # The run is saved, so it may now have its usual effect.
    draw(run, options)
    return run.trainer_with_units(options.device)


def prepare(source: Any, config: Any, options: Options) -> Run:
    """Reads the data, and finds now what would otherwise fail only after the training."""
    data = read_data(source)
    inputs = [Path(source)] if isinstance(source, str | os.PathLike) else []
    given = _sections(config, inputs)
    _check_outputs(options, data, inputs)
    if options.resume:
        if options.out is None:
            raise ValueError("resume: expected the checkpoint to go on from, as out=")
        return _starting.resume(options.out, data, given, options)
    run = _starting.start(data, given, options)
    if options.out and not options.force and has_content(options.out):
        run.n_steps_of_earlier_run = _steps_of_run_in(options.out, run.record.steps)
    return run


def train(run: Run) -> int | None:
    """Gives the signal that stopped the run, if one did. The run is saved in either case."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (_STOP_SIGNALS if is_main else ())
        # A run under `nohup` must outlive its terminal. None is a handler that is not Python's.
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        run.train(lambda: bool(received))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return received[0] if received else None


def draw(run: Run, options: Options) -> None:
    if options.picture:
        _pictures.write_comparison(options.picture, run.predict, run.data, run.record)
    if options.plot:
        _pictures.write_loss_plot(options.plot, run.record)


def _sections(config: Any, inputs: list[Path]) -> Config:
    """Adds the files that it reads to `inputs`."""
    if config is None:
        return {}
    name = "config"
    if isinstance(config, str | os.PathLike):
        name, parents = os.fspath(config), list[Path]()
        config = read_file(name, None, parents)
        inputs += [Path(name), *parents]
    given = to_plain(config, "")
    if not isinstance(given, dict) or (given and given.keys().isdisjoint(_SECTIONS)):
        raise ValueError(f"{name}: expected one of the sections {', '.join(_SECTIONS)}")
    return given


def _check_outputs(options: Options, data: Data, inputs: list[Path]) -> None:
    outputs = list(filter(None, [options.out, options.picture, options.plot]))
    for first, second in itertools.combinations(outputs, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise SameFileError(f"two outputs have the same name, {first}")
    if options.picture:
        _pictures.check_comparison(options.picture, data)
    if options.plot:
        new_figure(options.plot)
    for output in outputs:
        refuse_to_overwrite(output, *inputs)
    if options.out is not None:
        _core.check_suffix(options.out, ".safetensors")
    for output in outputs:
        prepare_output(output, "a checkpoint" if output == options.out else None, options.force)


def _steps_of_run_in(path: str, n_steps: int) -> int:
    """Refuses a file that a run of `n_steps` must not replace."""
    record = None
    if kind_of(path) == "encoding":
        try:
            contents, record = read_fit(path, load_contents(path, with_training=True))
        except CheckpointError as error:
            raise CheckpointError(f"{error}; --force replaces it") from None
    if record is None:
        raise ValueError(f"{path}: the checkpoint that is there is no fit; --force replaces it")
    n_taken = sum(contents.training.counters[:2]) if contents.training else record.steps
    if n_taken > n_steps:
        remedy = "--resume goes on from it, and " if contents.training else ""
        raise ValueError(
            f"{path}: it holds a run of {n_taken:,} steps, and this one has {n_steps:,}; "
            f"{remedy}--force replaces it"
        )
    return n_taken
