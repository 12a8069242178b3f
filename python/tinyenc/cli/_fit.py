"""`tinyenc fit`."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from tinyenc._model import DEFAULT_SEED
from tinyenc.cli._common import UsageError, format_bytes, report
from tinyenc.fitting import _fit
from tinyenc.fitting._options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        metavar="DATA",
        help="an image, a NIfTI volume, a mesh, a .npy array or a .npz of points",
    )
    add("--out", metavar="CHECKPOINT", required=True, help="the file to save the trainer in")
    add("--config", metavar="FILE", help="each section that it has replaces the default one")
    add("--max-size", metavar="SIZE", help="pick the best model for a file, such as 200kB")
    add("--steps", metavar="N", type=int, help="in all; the default suits the data")
    add("--batch-size", metavar="N", type=int, help="the points of each step")
    add("--seed", metavar="N", type=int, help=f"default: {DEFAULT_SEED}")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if one can be used)")
    add("--deterministic", action="store_true", help="give the same bits on every run on a GPU")
    add("--resume", action="store_true", help="go on from CHECKPOINT")
    add("--force", action="store_true", help="replace a longer run, or a file of another kind")
    add("--picture", metavar="OUT.png", help="draw the data beside its fit")
    add("--plot", metavar="OUT.png", help="plot the loss")
    add("--strict", action="store_true", help="treat a config's warnings as errors")


def run(arguments: argparse.Namespace) -> int:
    try:
        options = Options.of(vars(arguments) | {"progress": True})
    except ValueError as error:
        name, _, problem = str(error).partition(":")
        raise UsageError(f"--{name.replace('_', '-')}:{problem}") from None
    fit = _fit.prepare(arguments.data, arguments.config, options)
    print(f"Fitting {fit.model.n_params:,} parameters to {fit.data.description}.", flush=True)
    n_before, n_skipped_before, started = fit.n_steps, fit.n_skipped_steps, time.perf_counter()
    received = _fit.train(fit)
    seconds = time.perf_counter() - started
    n_taken, n_skipped = fit.n_steps - n_before, fit.n_skipped_steps - n_skipped_before
    is_saved = fit.n_saved_steps == fit.n_steps
    if n_taken and is_saved:
        skipped = f", of which {n_skipped:,} were skipped" if n_skipped else ""
        steps = "more steps" if arguments.resume else "steps"
        print(f"Saved {arguments.out} after {n_taken:,} {steps} in {seconds:.1f} s{skipped}.")
    if received:
        can_resume = is_saved and options.max_size is None
        report("interrupted" + "; the same command with --resume goes on" * can_resume)
        return 128 + received
    if not n_taken:
        report(f"note: {n_before:,} steps have been taken already; a larger --steps goes on")

    _fit.draw(fit, options)
    if arguments.picture:
        print(f"Drew the data and its fit in {arguments.picture}.")
    if arguments.plot:
        print(f"Plotted the loss in {arguments.plot}.")
    if (distance := fit.surface_error()) is not None:
        print(f"The mean error on the surface is {distance:.2g}, in the mesh's units.")
    size, data_size = (
        format_bytes(Path(each).stat().st_size) for each in (arguments.out, arguments.data)
    )
    print(f"PSNR: {fit.psnr():.1f} dB, in a file of {size}; the input has {data_size}.")
    return 0
