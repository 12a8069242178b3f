"""Times a whole training step shaped like nerfstudio's nerfacto, on tinyenc and on tinycudann.

Two proposal fields place the samples of 4,096 rays for a base field and a colour head. The sizes
are nerfacto's defaults; the scene is random, and the losses are simplified.
"""

import contextlib
import importlib
import statistics
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

import tinyenc.torch
from gpu import Step, has_peer, time_us
from models_gpu import kernel_times

N_TURNS = 9
N_RAYS = 4096
N_SAMPLES = (256, 96, 48)
N_GEOMETRY, N_APPEARANCE, N_IMAGES = 15, 32, 100


def grid(n_levels: int, log2_rows: int, finest: int) -> dict[str, Any]:
    scale = (finest / 16) ** (1 / (n_levels - 1))
    sizes = {"n_levels": n_levels, "log2_hashmap_size": log2_rows, "per_level_scale": scale}
    return {"otype": "HashGrid", "n_features_per_level": 2, "base_resolution": 16, **sizes}


def mlp(width: int, depth: int, output_activation: str = "None") -> dict[str, Any]:
    sizes = {"n_neurons": width, "n_hidden_layers": depth}
    return {"otype": "FullyFusedMLP", "output_activation": output_activation, **sizes}


def weights_of(log_density: Tensor, edges: Tensor) -> Tensor:
    """How much each interval of a ray adds to its colour."""
    depth = log_density.float().clamp(max=10).exp() * edges.diff(dim=1)
    return (1 - (-depth).exp()) * (depth - depth.cumsum(1)).exp()


def resample(weights: Tensor, edges: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """New edges that follow the weights, and the old interval that each lies in."""
    mass = torch.nn.functional.pad((weights + 0.01).cumsum(1), (1, 0))
    shares = torch.linspace(0, 0.999, count + 1, device=edges.device) * mass[:, -1:]
    index = torch.searchsorted(mass, shares, right=True) - 1
    within = (shares - mass.gather(1, index)) / mass.diff(dim=1).gather(1, index)
    return torch.lerp(edges.gather(1, index), edges.gather(1, index + 1), within), index[:, :-1]


class Nerfacto(torch.nn.Module):
    def __init__(self, tcnn: ModuleType) -> None:
        super().__init__()
        self.proposals = torch.nn.ModuleList(
            tcnn.NetworkWithInputEncoding(3, 1, grid(5, 17, finest), mlp(16, 1))
            for finest in (128, 256)
        )
        self.base = tcnn.NetworkWithInputEncoding(3, 1 + N_GEOMETRY, grid(16, 19, 2048), mlp(64, 1))
        self.harmonics = tcnn.Encoding(3, {"otype": "SphericalHarmonics", "degree": 4})
        self.head = tcnn.Network(16 + N_GEOMETRY + N_APPEARANCE, 3, mlp(64, 2, "Sigmoid"))
        self.appearance = torch.nn.Embedding(N_IMAGES, N_APPEARANCE, device="cuda")

    def forward(self, start: Tensor, end: Tensor, image: Tensor, target: Tensor) -> Tensor:
        def evaluate(field: Any, edges: Tensor) -> Tensor:
            middles = (edges[:, 1:, None] + edges[:, :-1, None]) / 2
            points = torch.lerp(start[:, None], end[:, None], middles)
            return field(points.view(-1, 3)).view(N_RAYS, middles.shape[1], -1)

        edges = torch.linspace(0, 1, N_SAMPLES[0] + 1, device="cuda").repeat(N_RAYS, 1)
        proposed = []
        for field, count in zip(self.proposals, N_SAMPLES[1:], strict=True):
            weights = weights_of(evaluate(field, edges)[..., 0], edges)
            edges, index = resample(weights.detach(), edges, count)
            proposed = [each.gather(1, index) for each in (*proposed, weights)]

        base = evaluate(self.base, edges)
        direction = torch.nn.functional.normalize(end - start)[:, None].expand(*base.shape[:2], 3)
        harmonics = self.harmonics((direction.reshape(-1, 3) + 1) / 2).view(*base.shape[:2], 16)
        appearance = self.appearance(image)[:, None].expand(*base.shape[:2], -1)
        features = torch.cat([harmonics, base[..., 1:], appearance], -1)
        colours = self.head(features.flatten(0, 1)).view(N_RAYS, -1, 3)
        weights = weights_of(base[..., 0], edges)
        loss = ((weights[..., None] * colours).sum(1) - target).square().mean()
        return loss + sum((weights.detach() - each).relu().square().mean() for each in proposed)


def training_step(tcnn: ModuleType, jit_fusion: bool = False) -> Step:
    model = Nerfacto(tcnn)
    for module in (*model.proposals, model.base, model.harmonics, model.head):
        module.jit_fusion = jit_fusion
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2, eps=1e-15, fused=True)
    start, end, target = torch.rand(3, N_RAYS, 3, device="cuda")
    image = torch.randint(N_IMAGES, (N_RAYS,), device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        (1024 * model(start, end, image, target)).backward()
        optimizer.step()

    return step


def main() -> None:
    steps = {"tinyenc": training_step(tinyenc.torch)}
    if has_peer():
        peer = importlib.import_module("tinycudann")
        steps["tinycudann"] = training_step(peer)
        with contextlib.suppress(RuntimeError):
            steps["tinycudann, JIT"] = training_step(peer, jit_fusion=True)
    # The step waits for Python, whose speed drifts on a shared host, so the libraries take turns.
    turns = [{name: time_us(step) for name, step in steps.items()} for _ in range(N_TURNS)]
    times = {name: statistics.median(turn[name] for turn in turns) for name in steps}
    print(f"{torch.cuda.get_device_name()}; microseconds a step, and of those on the GPU")
    for name, step in steps.items():
        print(f"{name:16} {times[name]:6.0f} {sum(kernel_times(step).values()):6.0f}")


if __name__ == "__main__":
    main()
