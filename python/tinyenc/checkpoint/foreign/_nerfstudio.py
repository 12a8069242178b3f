"""The config of a nerfstudio grid, from the three integers that its field saves."""

from __future__ import annotations

from tinyenc._encoding import create
from tinyenc.checkpoint._contents import Contents
from tinyenc.checkpoint._errors import CheckpointError, config_from_file
from tinyenc.checkpoint._request import Request
from tinyenc.checkpoint.foreign import _matching
from tinyenc.checkpoint.foreign._state_dict import StateDict

# The names of a field's grid over the releases, and whether its network comes first.
_GRIDS = {
    "mlp_base.model.params": True,
    "mlp_base.params": True,
    "mlp_base_grid.tcnn_encoding.params": False,
    "mlp_base.0.tcnn_encoding.params": False,
    "encoding.tcnn_encoding.params": False,
}
_SAVED = {
    "max_res": "finest_resolution",
    "num_levels": "n_levels",
    "log2_hashmap_size": "log2_hashmap_size",
}
_NETWORK_WIDTHS = (64, 16, 32, 128, 256)


def load_field(state: StateDict, request: Request) -> Contents | None:
    """The table, if it is a field's. The count confirms the defaults that the file leaves out."""
    for ending, has_network in _GRIDS.items():
        field = state.name.removesuffix(ending)
        if field == state.name or any(field + name not in state.integers for name in _SAVED):
            continue
        request.check("n_input_dims", 3)
        config = {key: state.integers[field + name] for name, key in _SAVED.items()}
        if config["n_levels"] == 1:
            del config["finest_resolution"]
        with config_from_file():
            encoding = create(3, {"otype": "HashGrid", **config})
            networks = [{"n_neurons": width, "n_hidden_layers": 1} for width in _NETWORK_WIDTHS]
            starts = [_matching.table_start(encoding, network, 1) for network in networks]
        try:
            return _matching.table_after(
                state.vector, encoding, starts if has_network else [0], "the network"
            )
        except CheckpointError as error:
            raise CheckpointError(
                f"{error}; nerfstudio's defaults were assumed for what it does not save, so pass "
                "config= and n_input_dims="
            ) from None
    return None
