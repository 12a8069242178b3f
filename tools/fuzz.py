"""Fuzzes one reader with Atheris: `python tools/fuzz.py READER -max_total_time=600`.

Any exception but the reader's own error is a finding. Later options go to libFuzzer.
"""

import contextlib
import copy
import gc
import gzip
import io
import json
import sys
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType

import atheris
import msgpack
import numpy as np
import torch
import yaml

import tinyenc
import tinyenc.checkpoint._convolution as convolution
import tinyenc.checkpoint._loading
import tinyenc.checkpoint._resuming
import tinyenc.checkpoint.foreign._loading
import tinyenc.schemas
import tinyenc.torch as tcnn
from tinyenc.checkpoint._container import kind_of
from tinyenc.config import _registry
from tinyenc.config._files import _toml, _yaml  # noqa: F401

TESTS = Path(__file__).parent.parent / "tests"
GRID = {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 4, "base_resolution": 2}
FOURIER = {"otype": "FourierFeatures", "n_frequencies": 2, "dims_to_encode": [2, 0]}
PLANES = {"otype": "Planes", "n_levels": 1, "base_resolution": [2, 3, 2], "n_dims_to_encode": 3}
PARTS = {"otype": "Composite", "nested": [PLANES, FOURIER]}
ENCODINGS = [GRID, GRID, {"otype": "Domain", "min": [-1, 0, 0], "outside": "Clamp", "base": PARTS}]
NETWORK = {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 0}
TOML = '[[nested]]\notype = "Grid"\nlevel_scales = [1e-3, 2]\nbase = { a.b = 1979-05-27 }\n'
ODD_VALUES = [None, True, "", "None", [], {}, [1, 2, 3], [{}], -1, 0, 1, 2, 3, 17, 0.5, 1e-46, 1e39]
ODD_VALUES += [[2, 0], [[1, 2, 3]], "Contract", 2**32, 2**64, float("nan"), float("inf")]
# A config may rightly ask for more memory than a fuzzer has.
MAX_VALUES = 1 << 18

# The first byte of an input picks among a reader's ways to treat the rest.
Reader = Callable[[Path, int, bytes], object]


def own_files() -> list[bytes]:
    return [path.read_bytes() for path in sorted(TESTS.rglob("*.safetensors"))]


def split(raw: bytes) -> tuple[dict, bytes]:
    end = 8 + int.from_bytes(raw[:8], "little")
    return json.loads(raw[8:end]), raw[end:]


def description(raw: bytes) -> bytes:
    return split(raw)[0]["__metadata__"]["tinyenc"][20:].encode()


def with_description(raw: bytes, text: bytes) -> bytes:
    """Gives the file a checksum that holds, so that the reader goes on past it."""
    header, data = split(raw)
    checksum = zlib.crc32(text)
    for name in sorted(header.keys() - {"__metadata__"}):
        dtype, shape, (begin, end) = map(header[name].get, ("dtype", "shape", "data_offsets"))
        label = f"\n{name} {dtype} {','.join(map(str, shape))}\n".encode()
        checksum = zlib.crc32(label + data[begin:end], checksum)
    entry = f'{{"crc32":"{checksum:08x}",{text.decode(errors="replace")}'
    packed = json.dumps(header | {"__metadata__": {"tinyenc": entry}}).encode()
    return len(packed).to_bytes(8, "little") + packed + data


def load(path: Path, contents: bytes, **request: object) -> None:
    path.write_bytes(contents)
    with contextlib.suppress(tinyenc.CheckpointError):
        if kind_of(path) == "convolution":
            convolution.load_convolution(path)
        else:
            encoding, params = tinyenc.load(path, **request)
            assert params.shape == (encoding.n_params,)
            model, params = tinyenc.load_model(path, **request)
            assert params.shape == (model.n_params,)


def config_reader() -> tuple[Reader, dict[int, list[bytes]]]:
    def read(path: Path, way: int, data: bytes) -> None:
        path = path.with_suffix([".json", ".yaml", ".toml"][way % 3])
        path.write_bytes(data)
        with contextlib.suppress(tinyenc.ConfigError):
            config = tinyenc.read_config(path)
            model = tinyenc.schemas.parse(config)
            assert tinyenc.canonicalize(3, config) == tinyenc.canonicalize(3, model)

    headers = [json.loads(b"{" + description(raw)) for raw in own_files()]
    configs = [header.get("encoding") or header["config"] for header in headers]
    configs += [NETWORK, ENCODINGS[-1]]
    return read, {
        0: [f"/* a */ {json.dumps(config)} // b".encode() for config in configs],
        1: [yaml.dump(config).encode() for config in configs] + [b"a: &a {b: 1}\n<<: *a"],
        2: [TOML.encode()],
    }


def whole_configs() -> list[dict]:
    """Between them they have every network, loss, optimizer and convolution."""
    rules = [{"otype": "SGD", "n_params_to_optimize": 256}, {"n_params_to_optimize": 48}]
    stacks = [{"otype": "Composite", "nested": rules}]
    for entry in _registry.registry("optimizer"):
        is_wrapper = any(field["key"] == "nested" for field in entry["fields"])
        if entry["otype"] != "Composite":
            stacks.append({"otype": entry["otype"]} | ({"nested": {}} if is_wrapper else {}))
    uneven = {"otype": "CutlassMLP", "n_neurons": [5, 3], "use_bias": True}
    sines = {"activation": {"otype": "Sine", "frequency": 30}, "output_scale": [1, 2, 3]}
    sphere = {
        "activation": {"otype": "Softplus", "beta": 100},
        "initialization": {"otype": "Sphere"},
    }
    skips = {"skips": [1, 2], "weight_norm": True, "output_offset": 2}
    networks = [NETWORK, uneven, uneven | sines | skips, uneven | sphere | skips]
    losses, layers = _registry.registry("loss"), _registry.registry("convolution")
    return [
        {
            "encoding": None if i % 4 == 3 else ENCODINGS[i % len(ENCODINGS)],
            "network": networks[i % 4],
            "loss": {"otype": losses[i % len(losses)]["otype"]},
            "optimizer": stacks[i % len(stacks)],
            "convolution": {"otype": layers[i % 2]["otype"], "kernel_size": 2},
        }
        for i in range(2 * max(len(stacks), len(losses)))
    ]


def objects_in(value: object) -> Iterator[dict]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from objects_in(inner)


def is_small(config: object) -> bool:
    """Only Average keeps more than a few values for each parameter."""
    n_params = tinyenc.create_model(3, 3, config).n_params
    for each in objects_in(config):
        if "average" in str(each.get("otype")).lower():
            n_samples = each.get("n_samples", 128)
            n_params *= n_samples if isinstance(n_samples, int | float) else 1
    return not n_params > MAX_VALUES


def use_sections(path: Path, config: dict) -> None:
    """What is accepted must run, and come back from its file as it was."""
    x = np.linspace(0, 1, 9, dtype=np.float32).reshape(3, 3)
    for section, family in _registry.sections_of(config).items():
        with contextlib.suppress(tinyenc.ConfigError):
            if _registry.family_of(config[section]) == family:
                tinyenc.schemas.parse(config[section]).model_dump()
    with contextlib.suppress(tinyenc.ConfigError):
        if is_small(config):
            trainer = tinyenc.Trainer(3, 3, config, n_threads=1)
            trainer.step(x, x)
            trainer.save(path)
            loaded = tinyenc.Trainer.load(path, n_threads=1)
            assert loaded.hyperparams() == trainer.hyperparams()
            assert loaded.predict(x).tobytes() == trainer.predict(x).tobytes()
    for kind in (tcnn.ContinuousConv, tcnn.ContinuousConvTranspose):
        with contextlib.suppress(tinyenc.ConfigError):
            layer = kind(3, 1, config.get("convolution"), device="cpu")
            layer(torch.from_numpy(x), torch.from_numpy(x), extents=1.0)
            assert (
                kind(3, 1, layer.hyperparams(), device="meta").hyperparams() == layer.hyperparams()
            )


def sections_reader() -> tuple[Reader, dict[int, list[bytes]]]:
    """Way 0 is JSON text. Any other picks a config, in which each 3 bytes set a key to a value."""
    configs = whole_configs()
    entries = [each for family in _registry.FAMILIES for each in _registry.registry(family)]
    fields = [field for entry in entries + _registry.inner_objects() for field in entry["fields"]]
    keys = sorted({"otype", "n_params_to_optimize", *configs[0], *(each["key"] for each in fields)})
    values = ODD_VALUES + [entry["otype"] for entry in entries] + [{"otype": "EMA", "nested": {}}]

    def read(path: Path, way: int, data: bytes) -> None:
        if way == 0:
            path.write_bytes(data)
            with contextlib.suppress(tinyenc.ConfigError):
                use_sections(path, tinyenc.read_config(path))
            return
        config = json.loads(json.dumps(configs[way % len(configs)]))
        for place, key, value in zip(data[::3], data[1::3], data[2:48:3], strict=False):
            objects = list(objects_in(config))
            edited = objects[place % len(objects)]
            edited[keys[key % len(keys)]] = copy.deepcopy(values[value % len(values)])
        use_sections(path, config)

    texts = [json.dumps(config).encode() for config in configs]
    return read, {0: texts} | {way: [bytes(3)] for way in range(1, len(configs) + 1)}


def run_reader() -> tuple[Reader, dict[int, list[bytes]]]:
    """A trainer's files, with the state of each optimizer."""
    files, x = [], np.ones((1, 3), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for config in whole_configs()[: len(_registry.registry("optimizer"))]:
            config["optimizer"] = config["optimizer"] | {"n_samples": 2}
            trainer = tinyenc.Trainer(3, 3, config)
            trainer.step(x, x)
            trainer.save(Path(folder, "file"))
            files.append(Path(folder, "file").read_bytes())

    def read(path: Path, way: int, data: bytes) -> None:
        load(path, with_description(files[way % len(files)], data))
        with contextlib.suppress(tinyenc.CheckpointError):
            trainer = tinyenc.Trainer.load(path, n_threads=1)
            model = trainer.model
            trainer.step(np.ones((1, model.n_input_dims)), np.ones((1, model.n_output_dims)))
            trainer.save(path)

    return read, {way: [description(raw)] for way, raw in enumerate(files)}


def own_reader() -> tuple[Reader, dict[int, list[bytes]]]:
    files = own_files()

    def read(path: Path, way: int, data: bytes) -> None:
        load(path, with_description(files[way], data) if way < len(files) else data)

    return read, {way: [description(raw)] for way, raw in enumerate(files)} | {255: files}


def trainer(n_params: int) -> dict[str, object]:
    return {"n_params": n_params, "params_type": "__half", "params_binary": bytes(2 * n_params)}


def trainer_reader(pack: Callable[[object], bytes]) -> tuple[Reader, dict[int, list[bytes]]]:
    def read(path: Path, way: int, data: bytes) -> None:
        config = {"encoding": GRID, "network": NETWORK} if way % 2 else GRID
        load(path, data, config=config, n_input_dims=2)

    return read, {0: [pack(trainer(48)), pack({"a": [trainer(50)]})], 1: [pack(trainer(304))]}


def pack_json(document: object) -> bytes:
    return json.dumps(document, default=lambda data: {"bytes": list(data)}).encode()


def snapshot_reader() -> tuple[Reader, dict[int, list[bytes]]]:
    def read(path: Path, way: int, data: bytes) -> None:
        load(path, gzip.compress(data, 1) if way % 2 else data)

    configs = {"encoding": GRID, "network": NETWORK, "rgb_network": NETWORK}
    configs["dir_encoding"] = {"otype": "SphericalHarmonics", "degree": 2}
    nerf = {"mode": "nerf", "nerf": {"dataset": {"aabb_scale": 4, "n_extra_learnable_dims": 0}}}
    states = [trainer(816) | nerf, trainer(304) | {"mode": "sdf", "version": 1}]
    seeds = [msgpack.packb(configs | {"snapshot": state}) for state in states]
    return read, {0: [*seeds, gzip.compress(seeds[0])], 1: seeds}


def pytorch_reader() -> tuple[Reader, dict[int, list[bytes]]]:
    integers = {"max_res": 32, "num_levels": 2, "log2_hashmap_size": 4}
    field = {name: torch.tensor(value) for name, value in integers.items()}
    state = {"pipeline": field | {"encoding.tcnn_encoding.params": torch.zeros(64)}, "step": 1}
    archive, legacy = io.BytesIO(), io.BytesIO()
    torch.save(state, archive)
    torch.save(state, legacy, _use_new_zipfile_serialization=False)
    with zipfile.ZipFile(archive) as records:
        members = {name: records.read(name) for name in records.namelist()}

    def read(path: Path, way: int, data: bytes) -> None:
        if way % 2:  # The input is the pickle, in a sound archive.
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as records:
                for name, member in (members | {"archive/data.pkl": data}).items():
                    records.writestr(name, member)
            data = packed.getvalue()
        load(path, data)

    return read, {0: [archive.getvalue(), legacy.getvalue()], 1: [members["archive/data.pkl"]]}


READERS = {
    "config": config_reader,
    "sections": sections_reader,
    "tinyenc": own_reader,
    "trainer": run_reader,
    "json": lambda: trainer_reader(pack_json),
    "msgpack": lambda: trainer_reader(msgpack.packb),
    "ingp": snapshot_reader,
    "pytorch": pytorch_reader,
}


def instrument() -> None:
    """Atheris's import hook misses an editable install, and would then fuzz it blind."""
    for value in gc.get_objects():
        if type(value) is FunctionType and str(value.__module__).startswith("tinyenc"):
            atheris.instrument_func(value)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in READERS:
        sys.exit(f"{__doc__}\nREADER is one of {', '.join(READERS)}.")
    warnings.simplefilter("ignore")
    read, seeds = READERS[sys.argv[1]]()
    corpus = Path("build/fuzz", sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for way, inputs in seeds.items():
        for i, data in enumerate(inputs):
            (corpus / f"seed-{way}-{i}").write_bytes(bytes([way]) + data)
    instrument()
    with tempfile.TemporaryDirectory() as folder:
        options = [str(corpus), f"-artifact_prefix={corpus}-", "-timeout=10", *sys.argv[2:]]
        atheris.Setup(
            [sys.argv[0], *options],
            lambda data: data and read(Path(folder, "file"), data[0], data[1:]),
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
