"""The workloads, with tiny-cuda-nn's recorded times, and their points."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

RECORDED = "tiny-cuda-nn 6ee3546, recorded on an H100 80GB HBM3 with PyTorch 2.11"
SAMPLES_PER_RAY = 64


@dataclass(frozen=True, kw_only=True)
class Points:
    name: str
    n_input_dims: int
    n_points: int
    points: str

    def sample(self, device: str) -> torch.Tensor:
        """Uniform points, or runs of stratified samples between two uniform points."""
        generator = torch.Generator(device).manual_seed(0)

        def uniform(*shape: int) -> torch.Tensor:
            return torch.rand(shape, device=device, generator=generator)

        if self.points == "uniform":
            return uniform(self.n_points, self.n_input_dims)
        n_rays = self.n_points // SAMPLES_PER_RAY
        start, end = uniform(2, n_rays, 1, self.n_input_dims)
        steps = torch.arange(SAMPLES_PER_RAY, device=device)[:, None]
        along = (steps + uniform(n_rays, SAMPLES_PER_RAY, 1)) / SAMPLES_PER_RAY
        return torch.lerp(start, end, along).reshape(self.n_points, self.n_input_dims)


@dataclass(frozen=True, kw_only=True)
class Workload(Points):
    """An encoding alone."""

    config: dict[str, Any]
    baseline_us: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Field(Points):
    """A whole model."""

    n_output_dims: int
    encoding: dict[str, Any] | None
    network: dict[str, Any]
    input_gradient: bool = False
    eikonal: bool = False
    baseline_us: dict[str, float] = field(default_factory=dict)

    def build(self, library: ModuleType, **options: Any) -> Any:
        sizes = self.n_input_dims, self.n_output_dims
        if self.encoding is None:
            return library.Network(*sizes, self.network, **options)
        return library.NetworkWithInputEncoding(*sizes, self.encoding, self.network, **options)


def read(file: str, kind: type) -> dict[str, Any]:
    rows = json.loads(Path(__file__).with_name(file).read_text())
    return {name: kind(name=name, **row) for name, row in rows.items()}


WORKLOADS: dict[str, Workload] = read("workloads.json", Workload)
FIELDS: dict[str, Field] = read("fields.json", Field)
OTHER_FIELDS: dict[str, Field] = read("other_fields.json", Field)
