"""The C++ core. Arrays cross as addresses, which the caller keeps alive and in range."""

from collections.abc import Callable
from typing import Any, TypeAlias

__version__: str

FLOAT16: int
BFLOAT16: int
FLOAT32: int
FLOAT64: int

CPU: int

MAX_CONFIG_BYTES: int
MAX_CONFIG_VALUES: int
MAX_CONFIG_DEPTH: int
MAX_INPUTS: int

# address, type, points, features, point stride, feature stride (in elements)
_View: TypeAlias = tuple[int, int, int, int, int, int]
# address, type, size
_Params: TypeAlias = tuple[int, int, int]
# device, stream, max_level, deterministic, threads (0: all), the network's type, loss scale
_Call: TypeAlias = tuple[int, int, float | None, bool, int, int, float]
# Given a number of bytes, returns their address on the call's device and an object that owns them.
_Allocate: TypeAlias = Callable[[int], tuple[int, object]]
# rows, columns, the matrix's offset, the bias's offset, activation
_Layer: TypeAlias = tuple[int, int, int, int | None, str]
# scale, resolution, rows, offset, hashed, features, inputs
_Level: TypeAlias = tuple[float, int, int, int, bool, int, int]
# cells along z, y and x, mapping, interpolation, align_corners
_Filter: TypeAlias = tuple[int, int, int, int, int, bool]
# row splits, sources, edges, sources are int64, centre splits, transposed, normalize
_Edges: TypeAlias = tuple[int, int, int, bool, int, bool, bool]

# severity, path, message
_Diagnostics: TypeAlias = list[tuple[str, str, str]]

class CudaError(RuntimeError): ...

class Model:
    """See `tinyenc/model.h`. An encoding is a model with no layers.

    None, or an address of 0, leaves an array out. A call that needs a workspace asks `allocate`
    for it once, and drops the owner when its work is queued.
    """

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
    def levels(self) -> list[_Level]: ...
    @property
    def layers(self) -> list[_Layer]: ...
    def init_params(self, address: int, seed: int, /) -> None: ...
    def tape_layout(self, input_dtype: int, call: _Call, /) -> tuple[int, int]:
        """The type and the width of the dense [points, width] tape. A width of 0 needs none."""
    def forward(
        self,
        x: _View,
        params: _Params,
        y: _View,
        tape: _View | None,
        call: _Call,
        allocate: _Allocate,
        /,
    ) -> None: ...
    def jvp(
        self,
        x: _View,
        params: _Params,
        x_direction: _View | None,
        params_direction: int,
        tangent: _View,
        tape: _View | None,
        call: _Call,
        allocate: _Allocate,
        /,
    ) -> None: ...
    def backward(
        self,
        x: _View,
        params: _Params,
        dy: _View,
        dx: _View | None,
        dparams: int,
        accumulate: bool,
        tape: _View | None,
        call: _Call,
        allocate: _Allocate,
        /,
    ) -> None: ...
    def double_backward(
        self,
        x: _View,
        params: _Params,
        dy: _View,
        x_direction: _View | None,
        params_direction: int,
        dy_direction: _View | None,
        dx: _View | None,
        dparams: int,
        accumulate: bool,
        ddy: _View | None,
        tape: _View | None,
        call: _Call,
        allocate: _Allocate,
        /,
    ) -> None: ...

def build_encoding(
    n_input_dims: object, config: object, alignment: object, strict: bool, path: str, /
) -> tuple[Model | None, _Diagnostics]: ...
def parse_encoding(
    n_input_dims: int, json: str, alignment: int, /
) -> tuple[Model | None, _Diagnostics]: ...
def build_model(
    n_input_dims: object, n_output_dims: object, config: object, strict: bool, /
) -> tuple[Model | None, _Diagnostics]: ...
def parse_model(
    n_input_dims: int, n_output_dims: int, json: str, /
) -> tuple[Model | None, _Diagnostics]: ...
def canonicalize(
    family: str, config: object, strict: bool, path: str, /
) -> tuple[str | None, _Diagnostics]: ...
def implied_input_dims(config: object, guess: int, /) -> int: ...
def describe_family(family: str, /) -> str: ...
def plan(encoding: Model, /) -> dict[str, Any]: ...
def fill_patches(
    filter: _Filter,
    # centres, extents, neighbours, point importance, edge importance, offset, importance sums
    arrays: list[_View | None],
    edges: _Edges,
    features: _View,
    call: _Call,
    first_row: int,
    n_rows: int,
    address: int,
    /,
) -> None: ...
def compile_patch_kernel(
    filter: _Filter, dtype: int, n_channels: int, architecture: int, /
) -> bytes: ...
def advise_huge_pages(address: int, n_bytes: int, /) -> None: ...
def set_cpu_path(name: str, /) -> None: ...
def cpu_info() -> dict[str, Any]: ...
def cuda_info() -> dict[str, Any]: ...
def nvrtc_architectures() -> list[int]: ...
def choose_target(architecture: int, driver: int, nvrtc: int, supported: list[int], /) -> str: ...
def compile_kernels(
    model: Model,
    architecture: int,
    input_dtype: int,
    params_dtype: int,
    output_dtype: int,
    deterministic: bool,
    /,
) -> list[tuple[str, bytes]]: ...
