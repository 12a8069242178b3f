"""Encodings made of others, and the table of every `otype`."""

import math

import torch

from reference import fixed, tables
from reference.part import Part, round_up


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
            end = begin + count
            if count:
                self.parts.append(build_part(count, part))
                self.inputs.append(slice(begin, end))

        self.table_sizes = [size for part in self.parts for size in part.table_sizes]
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
    "multilevelencodinglod": tables.LevelOfDetail,
    "identity": fixed.Identity,
    "empty": fixed.Empty,
    "frequency": fixed.Frequency,
    "trianglewave": fixed.TriangleWave,
    "oneblob": fixed.OneBlob,
    "sphericalharmonics": fixed.SphericalHarmonics,
    "composite": Composite,
    **dict.fromkeys(["nrc", "oneblobfrequency"], neural_radiance_cache),
}
