"""Solves Poisson's equation on the unit square by a loss on the Laplacian, and draws the solution.

The problem is Δu = f inside the square, with u = 0 on its edge. Here f is made from a known u, so
that the result can be checked. The gradient of the loss is a third derivative of the model.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from tqdm import trange

import tinyenc.torch as tcnn

# A Laplacian needs a smooth model, which rules out ReLU and the linear interpolation of a table.
ENCODING = {"otype": "Frequency", "n_frequencies": 2}
NETWORK = {"otype": "MLP", "activation": "SiLU", "n_neurons": [32, 32], "use_bias": True}
BATCH_SIZE = 256
SIDE = 256

Field = Callable[[Tensor], Tensor]


def known_solution(points: Tensor) -> Tensor:
    x, y = points.unbind(1)
    return torch.sin(2 * torch.pi * x**2) * torch.sin(torch.pi * y) * (1 - 2 * y * x)


def laplacian(field: Field, points: Tensor) -> Tensor:
    # Each axis gets its own copy of the points, so that one pass gives both second derivatives.
    copies = points.repeat(2, 1).requires_grad_()
    axes = torch.eye(2).to(points).repeat_interleave(len(points), 0)
    (gradient,) = torch.autograd.grad(field(copies).sum(), copies, create_graph=True)
    (curvature,) = torch.autograd.grad(gradient, copies, axes, create_graph=True)
    return (curvature * axes).view(2, -1, 2).sum((0, 2))


def solve(source: Field, n_steps: int) -> Field:
    model = tcnn.NetworkWithInputEncoding(2, 1, ENCODING, NETWORK, dtype=torch.float32)
    device = model.params.device

    def solution(points: Tensor) -> Tensor:
        zero_on_the_edge = (4 * points * (1 - points)).prod(1)
        return zero_on_the_edge * model(points.to(device))[:, 0].to(points.device)

    optimizer = torch.optim.Adam(model.parameters(), 2e-2, (0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    sampler = torch.quasirandom.SobolEngine(2, scramble=True, seed=0)
    for _ in trange(n_steps, disable=None):
        points = sampler.draw(BATCH_SIZE).to(device)
        optimizer.zero_grad()
        (laplacian(solution, points) - source(points)).square().mean().backward()
        optimizer.step()
        schedule.step()
    return solution


def draw(panels: list[Tensor]) -> Image.Image:
    """Values from -1 to 1 go from blue through white to red."""
    values = torch.hstack([panel.view(SIDE, SIDE).flip(0) for panel in panels]).clamp(-1, 1)
    colours = 1 - torch.stack([(-values).relu(), values.abs(), values.relu()], 2)
    return Image.fromarray((255 * colours).round().byte().numpy())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400, help="default: %(default)s")
    parser.add_argument("--output", type=Path, default=Path("poisson.png"), help="the PNG to write")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error(f"--steps: expected an integer above 0, got {args.steps}")
    if not args.output.parent.is_dir() or args.output.is_dir():
        parser.error(f"--output: expected a file in a folder that exists, got {args.output}")

    solution = solve(lambda points: laplacian(known_solution, points).detach(), args.steps)

    ticks = torch.linspace(0, 1, SIDE)
    pixels = torch.cartesian_prod(ticks, ticks).flip(1)
    with torch.no_grad():
        found, known = solution(pixels), known_solution(pixels)
    peak = known.abs().max()
    error = (found - known) / peak
    draw([found / peak, known / peak, 100 * error]).save(args.output, format="PNG")
    print(f"wrote {args.output}: the result, the known solution, and 100 times their difference")
    print(f"largest error: {error.abs().max():.3%} of the solution's peak")


if __name__ == "__main__":
    main()
