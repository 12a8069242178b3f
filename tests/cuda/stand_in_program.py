"""Lists the stand-in GPUs, launches a kernel on each, and prints what happened as JSON."""

import json
import os
import sys
from pathlib import Path

import tinyenc
from tinyenc import _core, _nvrtc
from tinyenc._records import Call, Params, Request, View


def calls():
    file = Path(os.environ["CALLS"])
    lines = file.read_text().splitlines()
    file.write_text("")
    return lines


def launch(native, gpu):
    view = View(1 << 20, _core.FLOAT32, 1, 1, 1, 1)
    no_params = Params(0, _core.FLOAT32, 0)
    try:
        _core.run(native, Request(_core.FORWARD, view, no_params, y=view), Call(gpu), None)
    except _core.CudaError as error:
        return {"error": str(error), "calls": calls()}
    return {"error": "", "calls": calls()}


def outcome(native, environment):
    """Only the given environment's packages are in sight, and none of the real one's."""
    real_path, real_folders = sys.path, _nvrtc.folders()
    sys.path, sys.prefix, sys.base_prefix = [environment], environment, environment
    assert set(_nvrtc.folders()).isdisjoint(real_folders)
    listing = tinyenc.devices()["cuda"] | {"calls": calls()}
    launches = [launch(native, gpu) for gpu in range(len(listing["gpus"]))]
    sys.path = real_path
    return listing | {"launches": launches}


# The driver and the kernels are loaded once in a process, so each machine gets a fork.
native = tinyenc.create(1, {"otype": "Identity"})._native
for machine in json.load(sys.stdin):
    if os.fork() == 0:
        os.environ.update(machine)
        print(json.dumps(outcome(native, machine["ENVIRONMENT"])), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
