"""Encodings made of others, and the table of every `otype`."""

import itertools
import math

import torch

from reference import fixed, tables
from reference.part import Part, for_each_input, round_up


def build_part(n_inputs, config):
    return OTYPES[config.get("otype", "OneBlob").lower()](n_inputs, config)


class Composite(Part):
    def __init__(self, n_inputs, config):
        self.reduction = config.get("reduction", "Concatenation").lower()
        unclaimed = n_inputs - sum(part.get("n_dims_to_encode", 0) for part in config["nested"])
        self.parts, self.inputs = [], []
        end = 0
        for part in config["nested"]:
            count = int(part.get("n_dims_to_encode", unclaimed))
            begin = int(part.get("dims_to_encode_begin", end))
            inputs = list(part.get("dims_to_encode", range(begin, begin + count)))
            end = max(inputs, default=begin - 1) + 1
            if inputs:
                self.parts.append(build_part(len(inputs), part))
                self.inputs.append(inputs)

        self.table_sizes = [size for part in self.parts for size in part.table_sizes]
        self.initial_ranges = [ends for part in self.parts for ends in part.initial_ranges]
        self.alignment = math.lcm(*(part.alignment for part in self.parts))
        if self.reduction == "concatenation":
            self.starts, self.width = [], 0
            for part in self.parts:
                self.starts.append(round_up(self.width, part.alignment))
                self.width = self.starts[-1] + part.width
        else:
            (self.width,) = {round_up(part.width, self.alignment) for part in self.parts}

    def padded(self, x, params, call, width):
        if self.reduction == "concatenation":
            ends = [*self.starts[1:], width]
            widths = [end - start for start, end in zip(self.starts, ends, strict=True)]
        else:
            widths = [width] * len(self.parts)
        own_params = params.split([part.n_params for part in self.parts])
        outputs = [
            part.padded(x[..., self.inputs[i]], own_params[i], call, widths[i])
            for i, part in enumerate(self.parts)
        ]
        if self.reduction == "concatenation":
            return torch.cat(outputs, -1)
        return sum(outputs) if self.reduction == "sum" else math.prod(outputs)


class Wrapper(Part):
    """Its outputs, parameters, levels and padding are those of its base."""

    def __init__(self, n_inputs, config):
        self.base = base = build_part(n_inputs, config["base"])
        self.width, self.alignment = base.width, base.alignment
        self.table_sizes, self.initial_ranges = base.table_sizes, base.initial_ranges

    @property
    def n_levels(self):
        return self.base.n_levels


class LevelOfDetail(Wrapper):
    padding_value = 0.0

    def __init__(self, n_inputs, config):
        super().__init__(n_inputs - 1, config)
        self.soft = config.get("lod_type", "Hard").lower() in ("soft", "continuous")

    def encode(self, x, params, call):
        detail = tables.level_weights(x[..., -1], self.n_levels, self.soft)
        return self.base.encode(x[..., :-1], params, call, detail)


class Domain(Wrapper):
    def __init__(self, n_inputs, config):
        super().__init__(n_inputs, config)
        self.min = torch.tensor(config.get("min", 0), dtype=torch.float64)
        self.max = torch.tensor(config.get("max", 1), dtype=torch.float64)
        self.outside = config.get("outside", "Extend").lower()

    def padded(self, x, params, call, width):
        return self.base.padded(self._mapped(x), params, call, width)

    def encode(self, x, params, call, detail):
        return self.base.encode(self._mapped(x), params, call, detail)

    def _mapped(self, x):
        u = (x - self.min) / (self.max - self.min)
        if self.outside in ("extend", "clamp"):
            return u.clamp(0, 1) if self.outside == "clamp" else u
        v = 2 * u - 1
        if self.outside == "contract":
            m = v.square().sum(-1, keepdim=True).clamp(min=1).sqrt()
        else:
            m = v.abs().amax(-1, keepdim=True).clamp(min=1)
        return (2 - 1 / m) * v / m / 4 + 1 / 2


def planes(n_inputs, config):
    reduction = config.get("reduction", "Product")
    is_product = reduction.lower() == "product"
    resolutions = for_each_input(config.get("base_resolution", 64), n_inputs)
    growths = for_each_input(config.get("per_level_scale", 2), n_inputs)
    time = n_inputs - 1 if config.get("time") else None
    start = config.get("initial_range", [0.1, 0.5] if is_product else [-1e-4, 1e-4])
    nested = [
        {
            "otype": "DenseGrid",
            "dims_to_encode": pair,
            "align_corners": True,
            "n_levels": config.get("n_levels", 4),
            "n_features_per_level": config.get("n_features_per_level", 32),
            "base_resolution": [resolutions[k] for k in pair],
            "per_level_scale": [1 if k == time else growths[k] for k in pair],
            "initial_range": [1, 1] if is_product and time in pair else start,
        }
        for pair in itertools.combinations(range(n_inputs), 2)
    ]
    return Composite(n_inputs, {"reduction": reduction, "nested": nested})


def neural_radiance_cache(n_inputs, config):
    n_frequencies, n_bins = config.get("n_frequencies", 12), config.get("n_bins", 4)
    nested = [
        {"otype": "TriangleWave", "n_dims_to_encode": 3, "n_frequencies": n_frequencies},
        {"otype": "OneBlob", "n_dims_to_encode": 5, "n_bins": n_bins},
        {"otype": "Identity"},
    ]
    return Composite(n_inputs, {"nested": nested})


OTYPES = {
    **dict.fromkeys(["grid", "hashgrid", "densegrid", "tiledgrid"], tables.Grid),
    "permuto": tables.Permuto,
    "multilevelencodinglod": LevelOfDetail,
    "domain": Domain,
    "planes": planes,
    "identity": fixed.Identity,
    "empty": fixed.Empty,
    "frequency": fixed.Frequency,
    "fourierfeatures": fixed.FourierFeatures,
    "trianglewave": fixed.TriangleWave,
    "oneblob": fixed.OneBlob,
    "sphericalharmonics": fixed.SphericalHarmonics,
    "composite": Composite,
    **dict.fromkeys(["nrc", "oneblobfrequency"], neural_radiance_cache),
}
