"""The encodings with parameters: Grid and Permuto."""

import functools
import itertools
import math
import operator

import torch

from reference import pcg32
from reference.part import Part, f32, for_each_input, round_up
from reference.pcg32 import U32

PRIMES = (1958374283, 2654435761, 805459861, 3674653429, 2097192037, 1434869437, 2165219737)
HASH_FACTORS = {"coherentprime": (1, *PRIMES[1:]), "prime": PRIMES, "reversedprime": PRIMES[::-1]}


def growth(per_level_scale, level):
    return f32(2.0 ** f32(level * f32(math.log2(per_level_scale))))


def hash_of(name, axes):
    """`axes` holds one tensor of u32 coordinates for each axis."""
    if name == "baseconvert":
        return functools.reduce(lambda h, c: (h + c) * 2531011 & U32, axes, 0)
    if name == "rng":
        shifted = (c << k * (64 // len(axes)) for k, c in enumerate(axes))
        return pcg32.draws(1337, functools.reduce(operator.xor, shifted))
    products = (c * factor for c, factor in zip(axes, HASH_FACTORS[name], strict=False))
    return functools.reduce(operator.xor, products) & U32


def level_weights(ratio, n_levels, soft=False):
    """[..., n_levels]. The threshold is float32 in any call, and has no derivative."""
    threshold = (ratio.detach().float() * n_levels + 0.001).double()
    above = threshold[..., None] - torch.arange(n_levels)
    return torch.where(above > 0, above.clamp(max=1) if soft else 1.0, 0.0).double()


class Table(Part):
    """A subclass sets `rows`; its `look_up` gives a level's rows and weights, [..., vertices]."""

    padding_value = 0.0

    def __init__(self, n_inputs, config):
        self.n_inputs = n_inputs
        self.n_features = self.alignment = int(config.get("n_features_per_level", 2))
        width = config.get("n_features", config.get("n_grid_features"))
        self.n_levels = int(width // self.n_features if width else config.get("n_levels", 16))
        self.width = self.n_levels * self.n_features
        self.hashmap_size = 2 ** int(config.get("log2_hashmap_size", 19))
        self.initial_ranges = (config.get("initial_range", (-1e-4, 1e-4)),)

    @property
    def table_sizes(self):
        return (sum(self.rows) * self.n_features,)

    def encode(self, x, params, call, detail=None):
        if detail is None:
            detail = torch.ones(self.n_levels, dtype=x.dtype)
        if call.max_level is not None:
            detail = detail * level_weights(torch.tensor(float(call.max_level)), self.n_levels)

        look_ups = [self.look_up(x, level, call) for level in range(self.n_levels)]
        rows = torch.stack([r + sum(self.rows[:i]) for i, (r, _) in enumerate(look_ups)], -2)
        weights = torch.stack([w for _, w in look_ups], -2) * detail[..., None]
        values = params.reshape(-1, self.n_features)[rows]  # [..., level, vertex, feature]
        # Selecting, where a product with zero would let a NaN through.
        values = torch.where(detail[..., None, None] > 0, values, 0.0)
        return (weights[..., None] * values).sum(-2).flatten(-2)


class Grid(Table):
    def __init__(self, n_inputs, config):
        super().__init__(n_inputs, config)
        implied_type = config["otype"].lower().removesuffix("grid") or "hash"
        self.type = config.get("type", implied_type).lower()
        self.interpolation = config.get("interpolation", "Linear").lower()
        self.hash = config.get("hash", "CoherentPrime").lower()
        self.legacy = config.get("legacy_indexing", False)

        self.aligns_corners = config.get("align_corners", False)

        sizes = ("base_resolution", "per_level_scale", "finest_resolution")
        lists = {key: for_each_input(config[key], n_inputs) for key in sizes if key in config}
        axes = [config | {key: each[k] for key, each in lists.items()} for k in range(n_inputs)]
        self.scales = list(zip(*map(self._scales_of_axis, axes), strict=True))  # [level][axis]
        self.resolutions = [[math.ceil(scale) + 1 for scale in level] for level in self.scales]
        tile = math.prod(int(axis.get("base_resolution", 16)) for axis in axes)
        cap = {"hash": self.hashmap_size, "dense": math.inf}.get(self.type, tile)
        self.rows = [min(round_up(math.prod(level), 8), cap) for level in self.resolutions]

    def _scales_of_axis(self, config):
        base = int(config.get("base_resolution", 16))
        factor = self._per_level_scale(config, base)
        derived = [f32(growth(factor, level) * f32(base)) - 1 for level in range(self.n_levels)]
        return [f32(scale) for scale in config.get("level_scales", derived)]

    def _per_level_scale(self, config, base):
        steps = self.n_levels - 1
        if "per_level_scale" in config:
            return f32(config["per_level_scale"])
        if "finest_resolution" in config:
            return f32((config["finest_resolution"] / base) ** (1 / steps))
        if self.type == "dense":
            return f32(math.exp(f32(f32(math.log(f32(256 / base))) / steps))) if steps else 1.0
        return 2.0

    def look_up(self, x, level, call):
        resolutions = torch.tensor(self.resolutions[level], dtype=x.dtype, device=x.device)
        if self.aligns_corners:
            position = x.clamp(0, 1) * (resolutions - 1)
        else:
            position = torch.tensor(self.scales[level], dtype=x.dtype, device=x.device) * x + 0.5
        position = call.rounded(position[..., None, :])
        cell = position.detach().floor()
        if self.aligns_corners and self.interpolation == "nearest":
            cell = position.detach().round()
        elif self.aligns_corners:
            cell = cell.minimum(resolutions - 2).clamp(min=0)
        t = position - cell
        if self.interpolation == "nearest":
            return self._row(cell.long(), level), torch.ones_like(cell[..., 0])
        if self.interpolation == "smoothstep":
            t = t * t * (3 - 2 * t)
        corners = torch.tensor(list(itertools.product((0, 1), repeat=self.n_inputs)))
        weights = math.prod(torch.where(corners == 1, t, 1 - t).unbind(-1))
        return self._row(cell.long() + corners, level), weights

    def _row(self, vertices, level):
        axes = (vertices & U32).unbind(-1)
        resolutions, rows = self.resolutions[level], self.rows[level]
        index, span = torch.zeros_like(axes[0]), 1
        if not self.legacy and math.prod(resolutions) > U32:
            span = U32
        else:
            for c, resolution in zip(axes, resolutions, strict=True):
                if self.legacy and span > rows:
                    break
                index, span = (index + c * span) & U32, span * resolution & U32
        if self.type == "hash" and span > rows:
            index = hash_of(self.hash, axes)
        return index % rows


class Permuto(Table):
    def __init__(self, n_inputs, config):
        super().__init__(n_inputs, config)
        self.rows = [self.hashmap_size] * self.n_levels
        self.has_gradient = torch.arange(n_inputs) < config.get("max_input_grad_dims", n_inputs)

        base, factor = f32(config.get("base_scale", 16)), f32(config.get("per_level_scale", 2))
        level_scales = [f32(base * growth(factor, level)) for level in range(self.n_levels)]
        norms = [f32(math.sqrt((k + 1) * (k + 2))) for k in range(n_inputs)]
        self.scales = torch.tensor([[f32(s / norm) for norm in norms] for s in level_scales])
        u = pcg32.floats(int(config.get("seed", 1337)), torch.arange(self.n_levels * n_inputs))
        self.shifts = (10 * u - 5).float().reshape(self.n_levels, n_inputs)

        j, k = torch.arange(n_inputs + 1)[:, None], torch.arange(n_inputs)
        self.elevation = ((k >= j).long() - j * (k == j - 1)).double()

    def look_up(self, x, level, call):
        d, m = self.n_inputs, self.n_inputs + 1
        x = torch.where(self.has_gradient, x, x.detach())
        elevated = ((x + self.shifts[level]) * self.scales[level]) @ self.elevation.T

        origin = m * (elevated.detach() / m - 0.5).ceil().long()
        order = (elevated.detach() - origin).argsort(dim=-1, descending=True, stable=True)
        rank = order.argsort(-1) + origin.sum(-1, keepdim=True) // m
        wrap = m * ((rank < 0).long() - (rank > d).long())
        rank, origin = rank + wrap, origin + wrap

        by_rank = ((elevated - origin) / m).gather(-1, rank.argsort(-1))
        weights = [1 + by_rank[..., d] - by_rank[..., 0]]
        weights += [by_rank[..., d - k] - by_rank[..., d - k + 1] for k in range(1, m)]

        k = torch.arange(m)[:, None]
        vertices = origin[..., None, :d] + k - m * (rank[..., None, :d] > d - k)
        rows = hash_of("baseconvert", (vertices & U32).unbind(-1)) % self.hashmap_size
        return rows, torch.stack(weights, -1)
