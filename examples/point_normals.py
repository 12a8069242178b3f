"""Learns the normals of noisy point clouds, through a convolution down and a transpose up.

It trains on random blobs and is tested on one that it has not seen, beside the same model with no
neighbours. Then it draws the true normals and both estimates as colours.
"""

import argparse
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from tinyenc.torch import ContinuousConv, ContinuousConvTranspose

N_POINTS, N_COARSE, NOISE = 4000, 1000, 0.01
DOWN = {"extent": 0.6, "kernel_size": 4}
UP = {"extent": 0.5, "kernel_size": 3, "window_function": "Poly6"}


class Cloud(NamedTuple):
    points: Tensor
    normals: Tensor
    coarse: Tensor
    """The points that the convolution goes down to."""
    down: dict[str, Any]
    up: dict[str, Any]


class Model(torch.nn.Module):
    """A point's one feature is its direction from the centre, which is a sphere's normal."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.down = ContinuousConv(3, width, DOWN, device="cpu")
        self.up = ContinuousConvTranspose(width, width, UP, device="cpu")
        self.head = torch.nn.Sequential(
            torch.nn.Linear(width + 3, 64), torch.nn.ReLU(), torch.nn.Linear(64, 3)
        )

    def forward(self, cloud: Cloud) -> Tensor:
        outward = functional.normalize(cloud.points)
        coarse = self.down(outward, cloud.points, cloud.coarse, **cloud.down)
        fine = self.up(coarse, cloud.coarse, cloud.points, **cloud.up)
        return functional.normalize(outward + self.head(torch.cat([fine, outward], 1)))


def blob(n_points: int) -> tuple[Tensor, Tensor]:
    """Noisy points on a sphere whose radius is a sum of random waves, and the true normals."""
    waves, phases = 3 * functional.normalize(torch.randn(6, 3)).T, 6.3 * torch.rand(6)

    def radius(x: Tensor) -> Tensor:
        return 1 + 0.13 * torch.sin(functional.normalize(x) @ waves + phases).sum(1)

    directions = functional.normalize(torch.randn(n_points, 3))
    points = (directions * radius(directions)[:, None]).requires_grad_()
    (gradient,) = torch.autograd.grad((points.norm(dim=1) - radius(points)).sum(), points)
    return points.detach() + NOISE * torch.randn(n_points, 3), functional.normalize(gradient)


def make_cloud(model: Model) -> Cloud:
    points, normals = blob(N_POINTS)
    coarse = points[:N_COARSE]
    down, up = model.down.find_neighbors(points, coarse), model.up.find_neighbors(coarse, points)
    return Cloud(points, normals, coarse, down, up)


def without_neighbors(cloud: Cloud) -> Cloud:
    """Leaves each point with only its edge to itself."""
    itself = {
        "neighbors_index": torch.arange(len(cloud.points)),
        "neighbors_row_splits": torch.arange(len(cloud.points) + 1),
    }
    return cloud._replace(coarse=cloud.points, down=itself, up=itself)


def train(model: Model, clouds: list[Cloud], n_steps: int) -> None:
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=n_steps)
    for step in range(n_steps):
        cloud = clouds[step % len(clouds)]
        optimizer.zero_grad()
        functional.mse_loss(model(cloud), cloud.normals).backward()
        optimizer.step()
        schedule.step()


def mean_angle(found: Tensor, true: Tensor) -> float:
    return float((found * true).sum(1).clamp(-1, 1).acos().rad2deg().mean())


def draw(cloud: Cloud, panels: list[Tensor], path: str, size: int = 400) -> None:
    """The side that faces +z, from back to front, with each normal as a colour."""
    image = Image.new("RGB", (size * len(panels), size), "white")
    order = [i for i in cloud.points[:, 2].argsort().tolist() if cloud.normals[i, 2] > -0.2]
    pixels = ((cloud.points[:, :2] / cloud.points.abs().max() * 0.47 + 0.5) * size).int().tolist()
    for panel, normals in enumerate(panels):
        colors = (127.5 * (normals + 1)).int().tolist()
        for i in order:
            x, y = pixels[i][0] + panel * size, pixels[i][1]
            image.paste(tuple(colors[i]), (x - 7, y - 7, x + 7, y + 7))
    image.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--output", default="normals.png")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    models = {"with neighbours": Model(), "without": Model()}
    clouds = [make_cloud(models["without"]) for _ in range(25)]
    unseen, panels = clouds[0], [clouds[0].normals]
    for name, model in models.items():
        test, *training = map(without_neighbors, clouds) if name == "without" else clouds
        train(model, training, arguments.steps)
        panels.append(model(test).detach())
        print(f"{name}: mean error {mean_angle(panels[-1], unseen.normals):.1f} degrees")
    draw(unseen, panels, arguments.output)
    print(f"{arguments.output}: the true normals, then with neighbours, then without")


if __name__ == "__main__":
    main()
