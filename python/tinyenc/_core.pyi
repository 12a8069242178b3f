"""The C++ core. Arrays cross as addresses, which the caller keeps alive and in range."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Final

from tinyenc._records import Call, ParamsLayout, Request, View
from tinyenc.config._diagnostics import Diagnostic

__version__: str

FLOAT16: int
BFLOAT16: int
FLOAT32: int
FLOAT64: int

CPU: int
FORWARD: int
JVP: int
BACKWARD: int
DOUBLE_BACKWARD: int

MAX_CONFIG_BYTES: int
MAX_CONFIG_VALUES: int
MAX_CONFIG_DEPTH: int
MAX_INPUTS: int
MAX_INTERVALS: int
SUMMARY_WORDS: int

class CudaError(RuntimeError): ...

class LayerLayout:
    """The `Layer` of `tinyenc/model.h`: where its parameters are, and what it reads."""

    n_outputs: Final[int]
    width: Final[int]
    n_inputs: Final[int]
    n_from_previous: Final[int]
    n_from_encoding: Final[int]
    matrix_offset: Final[int]
    bias_offset: Final[int | None]
    gain_offset: Final[int | None]
    activation: Final[str]
    activation_constant: Final[float]

class OutputUnit:
    scale: Final[float]
    offset: Final[float]

class TapeLayout:
    """A tape is a dense [points, width] array. A width of 0 needs none."""

    dtype: Final[int]
    width: Final[int]

class Model:
    """See `tinyenc/model.h`. An encoding is a model with no layers."""

    @property
    def n_input_dims(self) -> int: ...
    @property
    def n_output_dims(self) -> int: ...
    @property
    def n_params(self) -> int: ...
    @property
    def alignment(self) -> int: ...
    @property
    def hyperparams(self) -> str: ...
    @property
    def encoding(self) -> Model: ...
    @property
    def levels(self) -> list[dict[str, Any]]:
        """The fields of each `Level` in `_results.py`."""
    @property
    def layers(self) -> list[LayerLayout]: ...
    @property
    def output_units(self) -> list[OutputUnit]:
        """None, one for all the outputs, or one for each."""
    @property
    def padding_features(self) -> list[int]:
        """Which of the encoding's outputs are padding."""
    @property
    def n_added_features(self) -> int:
        """How many of those, from the last one back, are there only for the network."""
    def init_params(self, address: int, seed: int, /) -> None: ...
    @property
    def max_level(self) -> float | None: ...
    def with_max_level(self, ratio: float | None, /) -> Model: ...
    @property
    def origin(self) -> list[float]:
        """See `api/origin.h`. It is empty if there is nothing to subtract."""
    @property
    def is_from_origin(self) -> bool: ...
    def from_origin(self) -> Model: ...
    def tape_layout(self, input_dtype: int, call: Call, /) -> TapeLayout: ...

def run(
    model: Model, request: Request, call: Call, allocate: Callable[[int], Any] | None, /
) -> None:
    """`allocate` gives a tensor of so many bytes for the workspace. On the CPU it may be None."""

def bind_to_tensors(
    model: Model, call: Call, input_dtype: int, types: Any, ask: Any, allocate: Any, /
) -> Callable[..., None]:
    """Gives a function that runs the model on PyTorch's tensors, and keeps its plans.

    That takes the operation, x, the contiguous parameters, the tape, y, dy, dx, dparams and the
    three parts of a direction. Results are dense, and what is None or left out is absent. Each
    time, `ask()` gives a CPU's number of threads, or a GPU's stream and `deterministic`.
    """

class Captures:
    """See `cuda/capture.h`."""

    def note(self, call: Call, /) -> None: ...
    def may_be_alive(self) -> bool: ...
    def any_alive(self) -> bool: ...

def build_encoding(
    n_input_dims: object, config: object, alignment: object, strict: bool, path: str, /
) -> tuple[Model, list[Diagnostic]]: ...
def parse_encoding(n_input_dims: int, json: str, alignment: int, /) -> Model: ...
def build_model(
    n_input_dims: object, n_output_dims: object, config: object, strict: bool, /
) -> tuple[Model, list[Diagnostic]]: ...
def parse_model(n_input_dims: int, n_output_dims: int, json: str, /) -> Model: ...
def canonicalize(
    family: str, config: object, strict: bool, path: str, /
) -> tuple[str, list[Diagnostic]]: ...
def plain_json(text: str, /) -> str: ...

class LevelNote:
    """See `config/survey.h`."""

    table: Final[str]
    has_given_scale: Final[bool]
    other_scale: Final[float | None]
    other_extra_params: Final[int]
    has_other_indexing: Final[bool]
    given_legacy_indexing: Final[bool | None]

class Survey:
    levels: Final[list[LevelNote]]
    has_domain: Final[bool]
    n_dropped_parts: Final[int]
    keys_of_our_own: Final[list[str]]

def survey(n_inputs: int, encoding: Any, network: Any, /) -> Survey: ...
def revised(encoding: Model, scales: dict[int, float], legacy_indexing: set[int], /) -> Model: ...
def implied_input_dims(config: object, guess: int, /) -> int: ...
def describe_family(family: str, /) -> str: ...
def plan(encoding: Model, /) -> dict[str, Any]: ...
def xla_handler(is_for_cuda: bool, /) -> object: ...
def workspace_size(
    model: Model,
    operation: int,
    n_points: int,
    input_dtype: int,
    wants_dparams: bool,
    call: Call,
    /,
) -> int: ...
def embedded_files() -> dict[str, str]: ...
def run_ray_pass(name: str, dtype: int, fields: dict[str, Any], call: Call, /) -> None: ...
def compile_ray_kernel(name: str, dtype: int, architecture: int, /) -> bytes: ...
def fill_patches(
    sampling: object,
    job: object,
    call: Call,
    first_row: int,
    n_rows: int,
    address: int,
    /,
) -> None: ...
def find_neighbors(
    centers: View,
    extents: View,
    points: View,
    typical_extent: list[float],
    metric: int,
    skips_coincident: bool,
    transposed: bool,
    n_threads: int,
    row_splits: int,
    allocate: Callable[[int], int],
    /,
) -> None: ...
def compile_patch_kernel(
    sampling: object, dtype: int, n_channels: int, architecture: int, /
) -> bytes: ...
def advise_huge_pages(address: int, n_bytes: int, /) -> None: ...
def set_cpu_path(name: str, /) -> None: ...
def cpu_info() -> dict[str, Any]: ...
def cpu_quota() -> int | None: ...
def cuda_info() -> dict[str, Any]: ...
def nvrtc_architectures() -> list[int]: ...
def compile_kernels(
    model: Model,
    architecture: int,
    input_dtype: int,
    params_dtype: int,
    output_dtype: int,
    deterministic: bool,
    /,
) -> list[tuple[str, bytes]]: ...

LOSS_SUMS: int
OPTIMIZER_SCRATCH: int

class Loss:
    @property
    def name(self) -> str: ...
    def objection_to(self, n_outputs: int, /) -> str: ...
    @property
    def config(self) -> str: ...
    def evaluate(
        self,
        prediction: View,
        target: View,
        pdf: View | None,
        gradient: View,
        sums: int,
        call: Call,
        /,
    ) -> None:
        """All is float32. The first of the `LOSS_SUMS` values at `sums` gets the loss."""

STALL_MESSAGE: str
CAPTURED_SETTINGS_MESSAGE: str

def is_being_captured(call: Call, /) -> bool: ...
def matrices_of(model: Model, /) -> list[int]: ...

class OptimizerState:
    def __init__(self, device: int, /) -> None: ...
    def point_at(self, arrays: list[int], counters: int, scratch: int, n_checked: int, /) -> None:
        """`scratch` has `OPTIMIZER_SCRATCH` floats, which start at 0 and last with the state.

        A step is skipped unless `n_checked` leading gradients are finite.
        """
    def has_stalled(self) -> bool: ...

class OptimizerArray:
    name: str
    n_rows: int
    row_size: int
    first_param: int | None

class InferenceRange:
    array: int
    first_param: int
    size: int

class Optimizer:
    """See `api/optimizer.h`. It is immutable, and the caller keeps its state."""

    @property
    def config(self) -> str: ...
    @property
    def n_counters(self) -> int: ...
    @property
    def arrays(self) -> list[OptimizerArray]: ...
    @property
    def inference_ranges(self) -> list[InferenceRange]: ...
    @property
    def first_rate(self) -> float: ...
    @property
    def unshardable_otype(self) -> str | None: ...
    def decayed(self, counters: list[int], /) -> str: ...
    def with_changes(self, json: str, /) -> tuple[Optimizer, list[Diagnostic]]: ...
    def differs_only_in_rates(self, other: Optimizer, /) -> bool: ...
    def send_rates(self, factor: float, scratch: int, call: Call, /) -> None: ...
    def step(
        self,
        params: int,
        gradient: int,
        state: OptimizerState,
        rate_factor: float,
        is_captured: bool,
        call: Call,
        /,
    ) -> bool:
        """Gives `state.has_stalled()`."""

class Trainer:
    """See `tinyenc/trainer.h`. A call's device says where the caller's arrays are."""

    @property
    def model(self) -> Model: ...
    @property
    def config(self) -> str: ...
    @property
    def state_sizes(self) -> dict[str, int]: ...
    def check_progress(self) -> None: ...
    def hyperparams(self, call: Call, /) -> str: ...
    def update_hyperparams(self, json: str, call: Call, /) -> tuple[bool, list[Diagnostic]]: ...
    def step(self, x: View, target: View, pdf: View | None, loss: int, call: Call, /) -> None: ...
    def add_gradient(
        self, x: View, target: View, pdf: View | None, gradient: int, loss: int, call: Call, /
    ) -> None: ...
    def apply_gradient(self, gradient: int, loss: int, call: Call, /) -> None: ...
    def predict(self, x: View, y: View, call: Call, /) -> None: ...
    def read(self, name: str, address: int, n_bytes: int, call: Call, /) -> None: ...
    def write(self, name: str, address: int, n_bytes: int, call: Call, /) -> None: ...

class DeviceFloats:
    def __init__(self, device: int, count: int, /) -> None: ...
    @property
    def address(self) -> int: ...
    def at(self, index: int, /) -> float:
        """Waits for the default stream."""

def build_loss(json: str, strict: bool, /) -> tuple[Loss, list[Diagnostic]]: ...
def build_optimizer(
    json: str, layout: ParamsLayout, strict: bool, /
) -> tuple[Optimizer, list[Diagnostic]]: ...
def build_trainer(
    n_input_dims: int,
    n_output_dims: int,
    json: str,
    seed: int,
    device: int,
    network_dtype: int,
    strict: bool,
    /,
) -> tuple[Trainer, list[Diagnostic]]: ...
def compile_table_step(
    model: Model, optimizer: Optimizer, n_points: int, architecture: int, /
) -> list[str]: ...
def compile_training_kernels(
    loss: Loss, optimizer: Optimizer, architecture: int, /
) -> list[str]: ...

class Replacement:
    def open(self, paths: list[str], /) -> list[Path]:
        """Makes a temporary file for each path."""
    def commit(self) -> None: ...
    def close(self) -> None: ...

BYTES_THAT_TELL_A_FORMAT: int
MAX_METADATA_DEPTH: int

class Safetensors:
    def __init__(self, path: str, /) -> None: ...
    @property
    def shapes(self) -> dict[str, list[int]]: ...
    @property
    def description(self) -> str | None: ...
    def dtype_of(self, name: str, must_be_real: bool, /) -> str: ...
    def read(self, name: str, address: int, /) -> None: ...

class Container:
    """See `checkpoint/container.h`."""

    tensors: Final[Safetensors]
    kind: Final[str]
    metadata: Final[str]
    def __init__(self, path: str, /) -> None: ...
    def check_members(self, kind: str, /) -> None: ...
    def require(self, shapes: Mapping[str, tuple[int, ...]], /) -> None: ...
    def read(self, addresses: dict[str, int], /) -> None: ...
    def contents(self, for_training: bool, /) -> StoredContents: ...

class StoredModel:
    name: Final[str]
    tensor: Final[str]
    model: Final[Model]
    metadata: Final[str]
    warning: Final[str]
    has_rounded_tables: Final[bool]

class LoadedTensor:
    dtype: Final[str]
    shape: Final[list[int]]

class StoredTraining:
    loss: Final[str]
    optimizer: Final[str]
    dtype: Final[str]
    counters: Final[list[int]]

class TensorView:
    def __init__(self, dtype: str, shape: tuple[int, ...], address: int) -> None: ...

class ModuleView:
    def __init__(
        self, model: Model, params: TensorView, metadata: str, rounds_tables: bool
    ) -> None: ...

class StoredContents:
    is_field: Final[bool]
    models: Final[list[StoredModel]]
    training: Final[StoredTraining | None]
    tensors: Final[dict[str, LoadedTensor]]
    def read(self, container: Container, addresses: dict[str, int], /) -> None: ...
    def choose(self, key: bytes | None, /) -> StoredModel: ...
    def require_field(self) -> None: ...

def format_of(start: bytes, /) -> int: ...
def open_for_reading(path: str, /) -> int: ...
def check_suffix(path: str | PathLike[str], suffix: str, /) -> None: ...
def require_file(path: Path, /) -> None: ...
def read_metadata(path: str, /) -> str: ...
def check_state(expected: dict[str, int], found: dict[str, int], /) -> None: ...
def checkpoint_schema() -> str: ...
def file_size(module: ModuleView, /) -> int: ...
def round_in_place(address: int, count: int, /) -> None: ...
def write_container(path: Path, members: str, tensors: dict[str, TensorView], /) -> None: ...
def write_model(path: Path, module: ModuleView, /) -> None: ...
def write_field(
    path: Path, modules: dict[bytes, ModuleView], arrays: dict[bytes, TensorView], metadata: str, /
) -> None: ...
def write_trainer(path: Path, trainer: Trainer, metadata: str, call: Call, /) -> None: ...
