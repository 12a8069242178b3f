"""What the two convolution layers share: their parameters, their call and their search."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.utils import parametrize
from torch.types import Device

from tinyenc.checkpoint._convolution import save_convolution
from tinyenc.config._convolution import Layout
from tinyenc.config._diagnostics import error_at
from tinyenc.config._plain import to_plain
from tinyenc.torch._convolution import checks, functions, open3d, search
from tinyenc.torch._convolution.activations import ACTIVATIONS
from tinyenc.torch._convolution.functions import Extents
from tinyenc.torch._convolution.graph import Graph
from tinyenc.torch._convolution.kernels import Options
from tinyenc.torch._internals import hidden_from_old_compilers
from tinyenc.torch._modules.attributes import check_replacement, check_size, fixed_by_the_config
from tinyenc.torch._native.registration import is_plain
from tinyenc.torch._other_state import refuse_other_state
from tinyenc.torch._sharding import whole
from tinyenc.torch._tensors import device_or_default

# The config's key that says whether a module has each of these.
_OPTIONAL_PARTS = {"bias": "use_bias", "dense": "use_dense_layer_for_center"}


def _poly6(x: Tensor) -> Tensor:
    return (1 - x).clamp(min=0) ** 3


class Convolution(torch.nn.Module):
    _transposed: ClassVar[bool]
    _has_loaded_offset = False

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
        config = to_plain({} if config is None else open3d.without_functions(config), "convolution")
        if isinstance(config, dict):
            config.setdefault("otype", otype)
        self._layout = Layout.of(in_channels, out_channels, config, strict=strict)
        self.in_channels, self.out_channels, config = self._layout
        if config["otype"] != otype:
            raise error_at("convolution.otype", f"expected {otype}, got {config['otype']}")

        device = device_or_default(device)
        shapes = self._layout.shapes()
        self.kernel = torch.nn.Parameter(torch.empty(shapes["kernel"], device=device))
        self.bias = self.dense = None
        if "bias" in shapes:
            self.bias = torch.nn.Parameter(torch.empty(self.out_channels, device=device))
        if "dense.weight" in shapes:
            self.dense = torch.nn.Linear(self.in_channels, self.out_channels, False, device)
        self._draw_parameters()

    @hidden_from_old_compilers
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
        """Computes features at the output points from those at the input points.

        There are N input points and M output points, and E edges join them. Only the layer's
        parameters and `inp_features` get gradients.

        Args:
            inp_features: The [N, in_channels] features.
            inp_positions: The [N, 3] input points.
            out_positions: The [M, 3] output points. By default they are the input points.
            extents: The filter's diameter, as `continuous_conv` takes it. By default it is the
                config's `extent`.
            neighbors_index: The [E] input point of each edge. By default `find_neighbors` finds the
                edges.
            neighbors_row_splits: The [M + 1] indices at which each output point's edges start.
            neighbors_importance: An [E] factor for each given edge, in place of any window.
            window_function: A function from a tensor of normalised distances to a factor for each,
                in place of the config's.
            inp_importance: An [N] factor for each input point. A transpose does not take it.
            out_importance: An [M] factor for each output point. Only a transpose takes it.

        Returns:
            The [M, out_channels] features.

        Raises:
            ValueError: A tensor has the wrong shape or device, or an edge or an extent is invalid.
            TypeError: An argument has the wrong type, or neither it nor the config has an extent.

        Examples:
            >>> layer(colors, points).shape
            torch.Size([200, 16])
        """
        # Each parameter is read once, since a parametrization computes it on every read.
        config, kernel, bias = self._layout.config, self.kernel, self.bias
        if (inp_importance if self._transposed else out_importance) is not None:
            given, taken = ("inp", "out") if self._transposed else ("out", "inp")
            raise TypeError(f"{given}_importance: {config['otype']} takes only {taken}_importance")
        call = self._clouds(inp_positions, out_positions, extents, kernel)
        n_inp, n_out = inp_positions.shape[0], call["out_positions"].shape[0]
        if self.dense is not None and n_out != n_inp:
            raise ValueError(
                f"out_positions: use_dense_layer_for_center expects the {n_inp} input points, got "
                f"{n_out}"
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
            distances = self._distances(functions.graph_of(call, kernel), kernel)
            neighbors_importance, call["has_window"] = window_function(distances), True

        y = functions.run(
            transposed=self._transposed,
            filters=kernel,
            inp_features=inp_features,
            offset=config.get("offset"),
            neighbors_importance=neighbors_importance,
            inp_importance=inp_importance,
            out_importance=out_importance,
            workspace=None,
            **call,
            **{key: config[key] for key in Options._fields if key in config},
        )
        if self.dense is not None:
            # Neither autocast nor TF32 touches a float64 product, and this one is small.
            y = y + (inp_features.double() @ self.dense.weight.double().T).to(y.dtype)
        return ACTIVATIONS[config["activation"]](y if bias is None else y + bias)

    @hidden_from_old_compilers
    def find_neighbors(
        self,
        inp_positions: Tensor,
        out_positions: Tensor | None = None,
        extents: Extents | None = None,
    ) -> dict[str, Tensor]:
        """Finds the pairs of points that are no more than half an extent apart.

        The search runs on the CPU, so keep its result for as long as the points stay where they
        are. The arguments and the errors are those of `forward`.

        Returns:
            A dict with "neighbors_index" and "neighbors_row_splits", on the layer's device. A layer
            or an operator takes it as keyword arguments.

        Examples:
            >>> edges = layer.find_neighbors(points)
            >>> torch.equal(layer(colors, points, **edges), layer(colors, points))
            True
        """
        like, config = self._kernel_like(), self._layout.config
        clouds = self._clouds(inp_positions, out_positions, extents, like)
        index, splits = search.find_neighbors(
            *[each.detach().to(clouds["out_positions"].device) for each in clouds.values()],
            self._transposed,
            config["radius_search_metric"],
            config["radius_search_ignore_query_points"],
        )
        return {
            "neighbors_index": index.to(like.device),
            "neighbors_row_splits": splits.to(like.device),
        }

    def _kernel_like(self) -> Tensor:
        """A tensor with the kernel's type and device, got without running a parametrization."""
        if parametrize.is_parametrized(self, "kernel"):
            originals: Any = self.parametrizations
            return next(originals.kernel.parameters(recurse=False))  # type: ignore[no-any-return]
        return self.kernel

    def _clouds(
        self,
        inp_positions: Tensor,
        out_positions: Tensor | None,
        extents: Extents | None,
        kernel: Tensor,
    ) -> dict[str, Any]:
        if extents is None and (extents := self._layout.config.get("extent")) is None:
            raise TypeError('extents: expected it here, since the config has no "extent"')
        out_positions = inp_positions if out_positions is None else out_positions
        clouds = {
            "inp_positions": functions.as_reals("inp_positions", inp_positions, kernel),
            "out_positions": functions.as_reals("out_positions", out_positions, kernel),
            "extents": functions.as_extents(extents, kernel),
        }
        checks.check_clouds(**clouds, transposed=self._transposed)
        return clouds

    def _distances(self, graph: Graph, kernel: Tensor) -> Tensor:
        checks.check_graph(kernel, graph, self._transposed)
        if is_plain(*graph):
            checks.check_values(graph)
        metric = self._layout.config["radius_search_metric"]
        return search.normalized_distances(graph, self._transposed, metric)

    def hyperparams(self) -> dict[str, Any]:
        """Gives the canonical config as a new dict, with every default filled in.

        Examples:
            >>> layer.hyperparams()["kernel_size"]
            4
        """
        return copy.deepcopy(self._layout.config)

    def reset_parameters(self) -> None:
        """Draws the initial values again, as is needed after `to_empty`.

        Examples:
            >>> layer.reset_parameters()
        """
        if self.dense is not None:
            self.dense.reset_parameters()  # A new module has made these draws too.
        self._draw_parameters()

    def _draw_parameters(self) -> None:
        """In Open3D's order, so that a seed gives the values that it gives there."""
        if self.dense is not None:
            torch.nn.init.xavier_uniform_(self.dense.weight)
        torch.nn.init.uniform_(self.kernel, -0.05, 0.05)
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def save(self, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None) -> None:
        """Writes a checkpoint, from which `tinyenc.torch.load` makes this layer again.

        The arguments and the errors are those of `Module.save`.

        Examples:
            >>> layer.save("layer.safetensors")
        """
        # Not the state dict, in which a parametrization has its own tensors under other names.
        with torch.no_grad():
            dense = None if self.dense is None else self.dense.weight
            found = {"kernel": self.kernel, "bias": self.bias, "dense.weight": dense}
            tensors = {name: whole(t.detach()) for name, t in found.items() if t is not None}
        # A loaded offset is in the config, but a subclass may have one of its own.
        refuse_other_state(self, [*tensors] if hasattr(self, "offset") else [*tensors, "offset"])
        save_convolution(path, self._layout, tensors, {} if metadata is None else metadata)

    def extra_repr(self) -> str:
        """Gives the channels and the config, which `print(layer)` shows."""
        return f"{self.in_channels}, {self.out_channels}, {self._layout.config}"

    def __setattr__(self, name: str, value: Any) -> None:
        # The constructor sets the layout first. DataParallel fills a replica piece by piece.
        if "_layout" not in vars(self) or vars(self).get("_is_replica"):
            return super().__setattr__(name, value)
        n_in, n_out, config = self._layout
        if name in config or name in ("extent", "offset"):
            if type(self).__module__ == "tinyenc.torch":  # A user's subclass may read it.
                raise fixed_by_the_config(name)
        elif name == "kernel":
            check_replacement(name, value, self._layout.shapes()[name])
        elif name == "bias" and value is not None:
            check_replacement(name, value, (n_out,))
        elif name == "dense" and value is not None:
            check_replacement("dense.weight", getattr(value, "weight", None), (n_out, n_in))
            if getattr(value, "bias", None) is not None:
                raise ValueError("dense: expected a linear map with no bias of its own")
        elif name in ("in_channels", "out_channels"):
            check_size(name, getattr(self._layout, name), value)
        super().__setattr__(name, value)
        if name in _OPTIONAL_PARTS:
            changed = config | {_OPTIONAL_PARTS[name]: value is not None}
            self._layout = self._layout._replace(config=changed)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, local_metadata: Any, *lists: Any, **named: Any
    ) -> None:
        """Open3D's layer has its offset in the state dict, and this one has it in the config."""
        key = prefix + "offset"
        if key in state_dict and not hasattr(self, "offset"):  # A subclass may have its own.
            self._load_offset(state_dict.pop(key))
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *lists, **named)

    def _load_offset(self, offset: Any) -> None:
        n_in, n_out, config = self._layout
        if config["align_corners"] or getattr(offset, "is_meta", False):
            return  # With aligned corners it has no effect, in Open3D either.
        layout = Layout.of(n_in, n_out, config | {"offset": offset})
        if layout != self._layout:
            self._layout, self._has_loaded_offset = layout, True

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._has_loaded_offset:  # The config that made this module would not bring it back.
            offset = self._layout.config.get("offset", [0.0] * 3)
            destination[prefix + "offset"] = torch.tensor(offset, dtype=torch.float32, device="cpu")

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_compiled_call_impl"}
        return state | {"_layout": tuple(self._layout)}  # A pickle names only public classes.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_layout": Layout(*state["_layout"])})  # type: ignore[no-untyped-call]
