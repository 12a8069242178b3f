"""Models beside their reference, with inputs that keep every layer's values near 1."""

import torch

import reference
import samples
import tinyenc
import vectors
from cases import away_from_kinks, uniform

# Relative to the largest value of a result, for each type that a network computes in.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
# How far rounding may move a unit's input. Points that come nearer to a kink are left out.
KINK_MARGINS = {torch.float64: 0, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}

GRID = samples.grid(interpolation="Smoothstep")
FREQUENCY = {"otype": "Frequency", "n_frequencies": 3}


def mlp(widths, activation="ReLU", output_activation="None", **keys):
    sizes = {"n_neurons": widths} if widths else {"n_hidden_layers": 0}
    return {**sizes, "activation": activation, "output_activation": output_activation, **keys}


LEAKY = {"otype": "LeakyReLU", "slope": 0.2}
SHARP = {"otype": "Softplus", "beta": 25}
SINE = {"otype": "Sine", "frequency": 1.7}
GAINS = {"use_bias": True, "weight_norm": True}
UNITS = {"output_scale": [0.5, -3, 1.1], "output_offset": [1, 0, -0.3]}

# Between them these take every kind of kernel: name: (inputs, outputs, encoding, network).
SHAPES = {
    "ngp": (3, 16, GRID, mlp([64, 64])),
    "sdf": (3, 1, GRID, mlp([64], "Softplus", use_bias=True)),
    "narrow": (3, 1, GRID, mlp([16])),
    "bare": (63, 3, None, mlp([64, 64], output_activation="Sigmoid")),
    "no-hidden-layer": (32, 32, None, mlp([])),
    "deep": (14, 3, {"otype": "NRC", "n_frequencies": 4}, mlp([64] * 5, "LeakyReLU")),
    "deep-128": (2, 3, {"otype": "OneBlob", "n_bins": 64}, mlp([128] * 4)),
    "curved-128": (3, 2, GRID, mlp([128] * 3, "Squareplus", use_bias=True)),
    "wide": (3, 4, FREQUENCY, mlp([256, 256])),
    "uneven": (5, 19, FREQUENCY, mlp([40, 5, 300, 72], "SiLU", "Tanh", use_bias=True)),
    "many-layers": (3, 2, None, mlp([16] * 14, "Tanh")),
    "wide-ends": (300, 270, None, mlp([24], "Sine", "Sigmoid", use_bias=True)),
    "skip": (3, 1, GRID, mlp([32] * 3, LEAKY, use_bias=True, skips=[2])),
    "skips-in-units": (3, 3, FREQUENCY, mlp([22, 7], SINE, LEAKY, skips=[1, 2], **UNITS)),
    "skips-between-stages": (3, 2, FREQUENCY, mlp([128] * 4, "Tanh", skips=[2, 4])),
    "wide-skips": (3, 3, GRID, mlp([256, 300, 41], "SiLU", skips=[1, 2, 3], **GAINS, **UNITS)),
    "gains": (
        3,
        13,
        samples.composite((3, {"otype": "Identity"}, 0), (3, GRID, 0)),
        mlp([64], SHARP, **GAINS, output_scale=40),
    ),
}


class ModelCase:
    def __init__(self, n_input_dims, n_output_dims, encoding, network):
        config = {"encoding": encoding, "network": network}
        self.model = tinyenc.create_model(n_input_dims, n_output_dims, config)
        self.reference = reference.build_model(n_input_dims, n_output_dims, config)

    def parameters(self, seed):
        """Exact in every type."""
        values = uniform(self.model.n_params, seed=seed)
        start = 0
        for (rows, columns), kind in zip(
            self.reference.shapes, self.reference.activations, strict=True
        ):
            gain = 0.3 if kind == "Exponential" else 2.4 if "ReLU" in kind else 1.7
            values[start : start + rows * columns] *= gain / columns**0.5
            start += rows * columns
        return (values * 2**14).round().div(2**14).bfloat16().double()

    def points(self, n_points, dtype):
        # The more units there are, the fewer points are away from all their kinks.
        n_tries = 2048 if len(self.reference.shapes) < 5 else 16384
        x = uniform(n_tries, self.model.n_input_dims, seed=0, low=0).float()
        if self.model.encoding.hyperparams()["otype"] != "Identity":
            x = away_from_kinks(self.model.encoding, x)
        inputs, _ = self.reference.activation_inputs(x, self.parameters(1))
        for z, kind in zip(inputs, self.reference.activations, strict=True):
            if "ReLU" in kind:
                x = x.masked_fill(((z != 0) & (z.abs() < KINK_MARGINS[dtype])).any(1, True), -9)
        x = x[x[:, 0] != -9][:n_points]
        assert len(x) >= min(n_points, 16), "too few points are away from the kinks"
        return x

    def inputs(self, dtype, n_points=150, moves_params=False):
        real = torch.promote_types(dtype, torch.float32)
        x = self.points(n_points, dtype).to(real)
        dy, u = uniform(2, len(x), self.model.n_output_dims, seed=2).to(dtype)
        inputs = {"x": x, "params": self.parameters(1).to(real), "dy": dy, "u": u}
        inputs["v"] = uniform(*x.shape, seed=3).to(real) / 8
        return inputs | ({"w": self.parameters(4).to(real)} if moves_params else {})

    def expected(self, inputs, max_level=None):
        arrays = {"v": torch.zeros_like(inputs["x"]), **inputs}
        results = reference.evaluate(self.reference, **arrays, max_level=max_level)
        return {**results, "tangent": results["ddy"]}

    def assert_close(self, found, expected, dtype):
        """Each layer's gradient and the table's are judged by themselves, as their sizes differ."""
        assert found, "nothing to compare"
        for name, values in found.items():
            cuts = [0]
            if name in ("dparams", "ddparams"):
                for rows, columns in self.reference.shapes:
                    cuts.append(cuts[-1] + rows * columns)
                start = self.model.n_params - self.model.encoding.n_params
                if self.reference.config.get("weight_norm"):
                    cuts.append(start - sum(rows for rows, _ in self.reference.shapes))
                cuts.append(start)
            parts = (each.double().tensor_split(cuts[1:]) for each in (values, expected[name]))
            for i, pair in enumerate(zip(*parts, strict=True)):
                vectors.assert_close(*pair, TOLERANCES[dtype], f"{name}, part {i} ")

    def check(self, backend, dtype, inputs=None, **options):
        """Compares the back end with the reference, and returns its results."""
        inputs = inputs or self.inputs(dtype)
        found = backend.evaluate(self.model, inputs, network_dtype=dtype, **options)
        self.assert_close(found, self.expected(inputs, options.get("max_level")), dtype)
        return found
