"""Loading the files of other programs: find the vector, find its config, and fit the two."""

from __future__ import annotations

from io import BufferedReader

from tinyenc._model import create
from tinyenc.checkpoint import _levels
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import CheckpointError
from tinyenc.checkpoint._formats import Format
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign import (
    _instant_ngp,
    _matching,
    _nerfstudio,
    _state_dict,
    _trainer_file,
)
from tinyenc.checkpoint.foreign._vector import Vector

# These get here when a command's files are swapped, and would be called damaged MessagePack.
_DATA_FILES = {
    b"\x93NUMPY": "a .npy array",
    b"\x89PNG\r\n": "a PNG image",
}


def load_foreign(file: BufferedReader, file_format: Format, request: Request) -> Contents:
    start = file.read(max(map(len, _DATA_FILES)))
    file.seek(0)
    for signature, kind in _DATA_FILES.items():
        if start.startswith(signature):
            raise CheckpointError(f"expected a checkpoint, got {kind}")
    contents = None
    if file_format in (Format.SAFETENSORS, Format.TORCH_ZIP, Format.TORCH_PICKLE):
        state = _state_dict.StateDict(file, file_format)
        name = _nerfstudio.grid_named_by(state, request.key) or state.choose(request.key)
        vector = state.vector(name)
        state.warn_of_objects()
        if field := _nerfstudio.field_of(state, name):
            contents = _nerfstudio.load_field(state, field, vector, request)
    else:
        document = _trainer_file.read_document(file, file_format)
        if _instant_ngp.is_snapshot(document):
            vector = _instant_ngp.find_vector(document, request.key)
            contents = _instant_ngp.load_snapshot(document, vector, request)
        else:
            vector = _trainer_file.find_vector(document, request.key)
    return contents or _load_as_told(vector, request)


def _load_as_told(vector: Vector, request: Request) -> Contents:
    if request.encoding is None or request.n_input_dims is None:
        needed = {"config=": request.encoding, "n_input_dims=": request.n_input_dims}
        missing = " and ".join(name for name, value in needed.items() if value is None)
        raise CheckpointError(
            f"the file holds {len(vector.values):,} values but does not say what made them; "
            f"pass {missing}"
        )
    encoding = create(request.n_input_dims, request.encoding)
    encoding = _levels.with_indexing_of_its_age(encoding, request.encoding, vector.known_old)
    return _matching.as_told(vector, encoding, request)
