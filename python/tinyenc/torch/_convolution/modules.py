"""The operators as layers, with their parameters and a search for neighbours."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from tinyenc.config._convolution import Layout
from tinyenc.config._diagnostics import error_at
from tinyenc.config._plain import to_plain
from tinyenc.torch._activations import ACTIVATIONS
from tinyenc.torch._convolution import checks, functions, search
from tinyenc.torch._convolution.functions import Extents
from tinyenc.torch._convolution.graph import splits_of
from tinyenc.torch._internals import is_traced
from tinyenc.torch._tensors import or_default

if TYPE_CHECKING:
    from torch.types import Device

_OPERATOR_KEYS = (
    "align_corners",
    "coordinate_mapping",
    "normalize",
    "interpolation",
    "max_temp_mem_MB",
    "allow_tf32",
)


def _poly6(x: Tensor) -> Tensor:
    return (1 - x).clamp(min=0) ** 3


class _Layer(torch.nn.Module):
    _transposed: ClassVar[bool]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        config: Any = None,
        *,
        device: Device = None,
        strict: bool = False,
    ) -> None:
        super().__init__()
        otype = "ContinuousConvTranspose" if self._transposed else "ContinuousConv"
        config = to_plain({} if config is None else config, "convolution")
        if isinstance(config, dict):
            config.setdefault("otype", otype)
        self._layout = Layout.of(in_channels, out_channels, config, strict=strict)
        self.in_channels, self.out_channels, config = self._layout
        if config["otype"] != otype:
            raise error_at("convolution.otype", f"expected {otype}, got {config['otype']}")

        device = or_default(device)
        shapes = self._layout.shapes()
        kernel = torch.empty(shapes["kernel"], device=device).uniform_(-0.05, 0.05)
        self.kernel = torch.nn.Parameter(kernel)
        self.bias = self.dense = None
        if "bias" in shapes:
            self.bias = torch.nn.Parameter(kernel.new_zeros(self.out_channels))
        if "dense.weight" in shapes:
            self.dense = torch.nn.Linear(self.in_channels, self.out_channels, False, device)

    def forward(
        self,
        inp_features: Tensor,
        inp_positions: Tensor,
        out_positions: Tensor | None = None,
        extents: Extents | None = None,
        *,
        neighbors_index: Tensor | None = None,
        neighbors_row_splits: Tensor | None = None,
        neighbors_importance: Tensor | None = None,
        window_function: Callable[[Tensor], Tensor] | None = None,
        inp_importance: Tensor | None = None,
        out_importance: Tensor | None = None,
    ) -> Tensor:
        """Maps [N, in_channels] at `inp_positions` to [M, out_channels] at `out_positions`.

        The arguments are the operator's. `out_positions` defaults to `inp_positions`, `extents` to
        the config's `extent`, and the edges to those of `find_neighbors`. `window_function` takes
        the place of the config's, and `neighbors_importance` that of either.
        """
        config = self._layout.config
        if (inp_importance if self._transposed else out_importance) is not None:
            name = "inp_importance" if self._transposed else "out_importance"
            raise TypeError(f"{name}: {config['otype']} takes only that of the other points")
        call = self._clouds(inp_positions, out_positions, extents)
        if self.dense is not None and len(call["out_positions"]) != len(inp_positions):
            raise ValueError(
                f"out_positions: use_dense_layer_for_center expects the {len(inp_positions)} input "
                f"points, got {len(call['out_positions'])}"
            )
        if neighbors_index is None and neighbors_row_splits is None:
            if neighbors_importance is not None:
                raise ValueError("neighbors_importance: expected it only with neighbors_index")
            call |= self.find_neighbors(**call)
        else:
            call.update(neighbors_index=neighbors_index, neighbors_row_splits=neighbors_row_splits)

        if window_function is None and config["window_function"] == "Poly6":
            window_function = _poly6
        if neighbors_importance is None and window_function is not None:
            graph = functions.graph_of(call, self.kernel)
            checks.check_graph(self.kernel, graph, self._transposed)
            if not is_traced():
                checks.check_values(graph)
            metric = config["radius_search_metric"]
            distances = search.normalized_distances(graph, self._transposed, metric)
            neighbors_importance = window_function(distances)

        y = functions.run(
            transposed=self._transposed,
            filters=self.kernel,
            inp_features=inp_features,
            offset=config.get("offset"),
            neighbors_importance=neighbors_importance,
            inp_importance=inp_importance,
            out_importance=out_importance,
            workspace=None,
            **call,
            **{key: config[key] for key in _OPERATOR_KEYS},
        )
        if self.dense is not None:
            # Neither autocast nor TF32 touches a float64 product, and this one is small.
            y = y + (inp_features.double() @ self.dense.weight.double().T).to(y.dtype)
        return ACTIVATIONS[config["activation"]](y if self.bias is None else y + self.bias)

    def find_neighbors(
        self,
        inp_positions: Tensor,
        out_positions: Tensor | None = None,
        extents: Extents | None = None,
    ) -> dict[str, Tensor]:
        """The edges no longer than half the extent, as keyword arguments for a layer or operator.

        The search runs on the CPU and takes longer than the convolution, so keep its result for as
        long as the points stay.
        """
        config, clouds = self._layout.config, self._clouds(inp_positions, out_positions, extents)
        checks.check_extents(clouds["extents"])
        for name in ("inp_positions", "out_positions"):
            checks.check_finite(name, clouds[name])
        ends = clouds["out_positions"], clouds["inp_positions"]
        order = -1 if self._transposed else 1
        centers, neighbors = ends[::order]
        outputs, inputs = search.radius_search(
            centers,
            neighbors,
            clouds["extents"],
            config["radius_search_metric"],
            config["radius_search_ignore_query_points"],
        )[::order]
        splits, by_output = splits_of(outputs, len(ends[0]))
        return {
            "neighbors_index": inputs[by_output].to(self.kernel.device, torch.int32),
            "neighbors_row_splits": splits.to(self.kernel.device),
        }

    def _clouds(
        self, inp_positions: Tensor, out_positions: Tensor | None, extents: Extents | None
    ) -> dict[str, Any]:
        if extents is None and (extents := self._layout.config.get("extent")) is None:
            raise TypeError('extents: expected it here, since the config has no "extent"')
        out_positions = inp_positions if out_positions is None else out_positions
        clouds = {
            "inp_positions": functions.as_reals("inp_positions", inp_positions, self.kernel),
            "out_positions": functions.as_reals("out_positions", out_positions, self.kernel),
            "extents": functions.as_extents(extents, self.kernel),
        }
        checks.check_clouds(**clouds, transposed=self._transposed)
        return clouds

    def hyperparams(self) -> dict[str, Any]:
        """The canonical config."""
        return copy.deepcopy(self._layout.config)

    def reset_parameters(self) -> None:
        """Draws the initial values again, as is needed after `to_empty`."""
        torch.nn.init.uniform_(self.kernel, -0.05, 0.05)
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)
        if self.dense is not None:
            self.dense.reset_parameters()

    def save(self, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None) -> None:
        """Writes a checkpoint from which `tinyenc.torch.load` makes this module again.

        `metadata` is whatever JSON can hold, and `tinyenc.read_metadata` gives it back.
        """
        from tinyenc.checkpoint._convolution import save_convolution

        save_convolution(
            path, self._layout, self.state_dict(), {} if metadata is None else metadata
        )

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {self._layout.config}"

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_compiled_call_impl"}
        return state | {"_layout": tuple(self._layout)}  # A pickle names only public classes.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_layout": Layout(*state["_layout"])})  # type: ignore[no-untyped-call]


class ContinuousConv(_Layer):
    """activation(`continuous_conv` + an optional dense map + bias), from a JSON config.

    `device` is by default the current GPU, if there is one. `strict` makes a config's warnings
    errors. The initial `kernel` is uniform in ±0.05, from PyTorch's generator.
    """

    __module__ = "tinyenc.torch"
    _transposed = False


class ContinuousConvTranspose(_Layer):
    """`ContinuousConv` for `continuous_conv_transpose`: extents belong to the input points."""

    __module__ = "tinyenc.torch"
    _transposed = True


def load(
    path: str | os.PathLike[str], device: Device, **request: Any
) -> ContinuousConv | ContinuousConvTranspose:
    from tinyenc.checkpoint._convolution import load_convolution

    layout, tensors = load_convolution(path, **request)
    is_forward = layout.config["otype"] == "ContinuousConv"
    module = (ContinuousConv if is_forward else ContinuousConvTranspose)(*layout, device="meta")
    state = {
        name: torch.from_numpy(storage.view(f"<i{storage.itemsize}"))
        .view(getattr(torch, dtype))
        .to(or_default(device))
        for name, (dtype, storage) in tensors.items()
    }
    module.load_state_dict(state, assign=True)
    return module
