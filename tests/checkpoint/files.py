"""Checkpoints built from the descriptions of their formats, with none of tinyenc's writers."""

import json
import zlib

import msgpack
import numpy as np

import tinyenc
import vectors

RECORDED = vectors.DATA / "checkpoint"
RECORDED_FILES = ["trainer.json", "trainer.msgpack", "state_dict.pt"]
RECORDED_CONFIG = json.loads((RECORDED / "config.json").read_text())

SMALL = {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 4, "base_resolution": 2}
NETWORK = {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1}


def save_small(path, dtype=np.float32, **options):
    encoding = tinyenc.create(2, SMALL)
    params = vectors.params(encoding.n_params).astype(dtype)
    tinyenc.save(path, encoding, params, **options)
    return encoding, params


def values(count):
    """Exact in float16, and with a prime period, so that no wrong offset gives the same."""
    return np.resize(vectors.params(10007).astype(np.float16), count)


def trainer(params, typed=True):
    result = {"n_params": len(params), "params_binary": params.tobytes()}
    if typed:
        result["params_type"] = "__half" if params.dtype == np.float16 else "float"
    return result


def write_trainer(path, params, typed=True):
    path.write_bytes(msgpack.packb(trainer(params, typed)))


def split(path):
    """A safetensors file's header and data."""
    raw = path.read_bytes()
    end = 8 + int.from_bytes(raw[:8], "little")
    return json.loads(raw[8:end]), raw[end:]


def join(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def description_of(path):
    return json.loads(split(path)[0]["__metadata__"]["tinyenc"])


def redescribe(path, change):
    """Changes a file's description and gives it the right checksum, as the manual defines that."""
    header, data = split(path)
    description = description_of(path)
    change(description)
    del description["crc32"]
    text = json.dumps(description, separators=(",", ":"))[1:]
    checksum = zlib.crc32(text.encode())
    for name in sorted(header.keys() - {"__metadata__"}):
        dtype, shape, (begin, end) = map(header[name].get, ("dtype", "shape", "data_offsets"))
        label = f"\n{name} {dtype} {','.join(map(str, shape))}\n"
        checksum = zlib.crc32(label.encode() + data[begin:end], checksum)
    header["__metadata__"]["tinyenc"] = f'{{"crc32":"{checksum:08x}",{text}'
    join(path, header, data)
