"""The encodings without parameters."""

import math

import torch
from numpy.polynomial import Legendre, Polynomial

from reference import pcg32
from reference.part import Part, f32


class Identity(Part):
    def __init__(self, n_inputs, config):
        self.width = n_inputs
        self.scale, self.offset = f32(config.get("scale", 1)), f32(config.get("offset", 0))

    def encode(self, x, params, call):
        return x * self.scale + self.offset


class Empty(Part):
    def __init__(self, n_inputs, config):
        self.width = 0

    def encode(self, x, params, call):
        return x[..., :0]


class Frequency(Part):
    def __init__(self, n_inputs, config):
        self.k = torch.arange(config.get("n_frequencies", 12), dtype=torch.float64)
        self.width = n_inputs * len(self.k) * 2

    def encode(self, x, params, call):
        half_turns = 2**self.k * x[..., None]
        # Whole turns come off exactly, so that high frequencies keep their digits.
        angle = math.pi * (half_turns - 2 * (half_turns.detach() / 2).round())
        return torch.stack([angle.sin(), angle.cos()], -1).flatten(-3)


class FourierFeatures(Part):
    def __init__(self, n_inputs, config):
        if "frequencies" in config:
            self.matrix = torch.tensor(config["frequencies"], dtype=torch.float32).double()
        else:
            index = torch.arange(2 * config.get("n_frequencies", 64) * n_inputs)
            draws = pcg32.draws(config.get("seed", 1337), index).double()
            u, v = ((draws + 0.5) / 2**32).reshape(-1, n_inputs, 2).unbind(-1)
            normal = (-2 * u.log()).sqrt() * (2 * math.pi * v).cos()
            self.matrix = (f32(config.get("sigma", 10)) * normal).float().double()
        self.width = 2 * len(self.matrix)

    def encode(self, x, params, call):
        angle = 2 * math.pi * x @ self.matrix.T
        return torch.cat([angle.sin(), angle.cos()], -1)


class TriangleWave(Part):
    def __init__(self, n_inputs, config):
        self.k = torch.arange(config.get("n_frequencies", 12), dtype=torch.float64)
        self.width = n_inputs * len(self.k)

    def encode(self, x, params, call):
        phase = 2 ** (self.k - 1) * x[..., None] + self.k / 4
        centred = phase - phase.detach().floor() - 0.5
        # `abs` would have the slope 0 at its kink, where the slope from the right is wanted.
        return (4 * torch.where(centred >= 0, centred, -centred) - 1).flatten(-2)


class OneBlob(Part):
    def __init__(self, n_inputs, config):
        self.n_bins = int(config.get("n_bins", 16))
        self.width = n_inputs * self.n_bins

    def encode(self, x, params, call):
        n = self.n_bins
        z = torch.arange(n + 1, dtype=x.dtype) / n - x[..., None]
        mass = sum(self._quartic_cdf(n * (z + wrap)) for wrap in (-1, 0, 1))
        return (mass[..., 1:] - mass[..., :-1]).flatten(-2)

    @staticmethod
    def _quartic_cdf(u):
        u = u.clamp(-1, 1)
        return 1 / 2 + 15 / 16 * (u - 2 * u**3 / 3 + u**5 / 5)


class SphericalHarmonics(Part):
    pads_in_front = True

    def __init__(self, n_inputs, config):
        self.degree = int(config.get("degree", 4))
        self.width = self.degree**2

    def encode(self, x, params, call):
        x, y, z = (2 * x - 1).unbind(-1)
        powers = [(torch.ones_like(x), torch.zeros_like(x))]  # of x + iy
        for _ in range(1, self.degree):
            real, imaginary = powers[-1]
            powers.append((real * x - imaginary * y, real * y + imaginary * x))
        values = [
            self._polar(band, abs(m), z) * powers[abs(m)][m < 0]
            for band in range(self.degree)
            for m in range(-band, band + 1)
        ]
        return torch.stack(values, -1)

    @staticmethod
    def _polar(band, m, z):
        """The normalised associated Legendre function, less its factor (1 - z²)^(m/2)."""
        ratio = math.factorial(band - m) / math.factorial(band + m)
        norm = math.sqrt((2 * band + 1) / (4 * math.pi) * ratio * (2 if m else 1))
        value = 0
        for coefficient in Legendre.basis(band).deriv(m).convert(kind=Polynomial).coef[::-1]:
            value = value * z + float(coefficient)
        return (-1) ** m * norm * value
