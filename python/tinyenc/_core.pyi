"""The C++ core. Arrays cross as addresses, which the caller keeps alive and in range."""

from typing import Any, TypeAlias

__version__: str

FLOAT16: int
BFLOAT16: int
FLOAT32: int
FLOAT64: int

FORWARD: int
JVP: int
BACKWARD: int
DOUBLE_BACKWARD: int

CPU: int

MAX_CONFIG_BYTES: int
MAX_CONFIG_VALUES: int
MAX_CONFIG_DEPTH: int
MAX_INPUTS: int

# address, type, points, features, point stride, feature stride (in elements)
_View: TypeAlias = tuple[int, int, int, int, int, int]
# address, type, size
_Params: TypeAlias = tuple[int, int, int]
# device, stream, workspace address, workspace size, max_level, deterministic, threads (0: all)
_Call: TypeAlias = tuple[int, int, int, int, float | None, bool, int]
# scale, resolution, rows, offset, hashed, features, inputs
_Level: TypeAlias = tuple[float, int, int, int, bool, int, int]
# cells along z, y and x, mapping, interpolation, align_corners
_Filter: TypeAlias = tuple[int, int, int, int, int, bool]
# row splits, sources, edges, sources are int64, centre splits, transposed, normalize
_Edges: TypeAlias = tuple[int, int, int, bool, int, bool, bool]

# severity, path, message
_Diagnostics: TypeAlias = list[tuple[str, str, str]]

class CudaError(RuntimeError): ...

class Encoding:
    """See `tinyenc/encoding.h`. None, or an address of 0, leaves an array out."""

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
    def levels(self) -> list[_Level]: ...
    @property
    def has_reductions(self) -> bool: ...
    def init_params(self, address: int, seed: int, first_draw: int, /) -> None: ...
    def workspace_size(
        self, operation: int, n_points: int, dtype: int, wants_dparams: bool, call: _Call, /
    ) -> int: ...
    def forward(self, x: _View, params: _Params, y: _View, call: _Call, /) -> None: ...
    def jvp(
        self,
        x: _View,
        params: _Params,
        x_direction: _View | None,
        params_direction: int,
        tangent: _View,
        call: _Call,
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
        call: _Call,
        /,
    ) -> None: ...
    def double_backward(
        self,
        x: _View,
        params: _Params,
        dy: _View,
        x_direction: _View | None,
        params_direction: int,
        dx: _View | None,
        dparams: int,
        accumulate: bool,
        ddy: _View | None,
        call: _Call,
        /,
    ) -> None: ...

def build_encoding(
    n_input_dims: object, config: object, alignment: object, strict: bool, path: str, /
) -> tuple[Encoding | None, _Diagnostics]: ...
def parse_encoding(
    n_input_dims: int, json: str, alignment: int, /
) -> tuple[Encoding | None, _Diagnostics]: ...
def canonicalize(
    family: str, config: object, strict: bool, path: str, /
) -> tuple[str | None, _Diagnostics]: ...
def implied_input_dims(config: object, guess: int, /) -> int: ...
def describe_family(family: str, /) -> str: ...
def plan(encoding: Encoding, /) -> dict[str, Any]: ...
def random_floats(address: int, count: int, seed: int, first_draw: int, /) -> None: ...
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
    encoding: Encoding,
    architecture: int,
    input_dtype: int,
    params_dtype: int,
    output_dtype: int,
    deterministic: bool,
    /,
) -> list[tuple[str, bytes]]: ...
