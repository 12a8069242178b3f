"""The workloads, with tiny-cuda-nn's recorded times, and their points."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

RECORDED = "tiny-cuda-nn 6ee3546, recorded on an H100 80GB HBM3 with PyTorch 2.11"
SAMPLES_PER_RAY = 64


@dataclass(frozen=True)
class Workload:
    name: str
    n_input_dims: int
    config: dict[str, Any]
    n_points: int
    points: str
    baseline_us: dict[str, dict[str, float]] = field(default_factory=dict)
    network: dict[str, Any] | None = None
    n_output_dims: int | None = None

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


WORKLOADS = {
    name: Workload(name, **fields)
    for name, fields in json.loads(Path(__file__).with_name("workloads.json").read_text()).items()
}
