"""Fits a signed distance field to a mesh, and draws its surface.

    python examples/fit_sdf.py                  # a plate with a hole, whose true distance is known
    python examples/fit_sdf.py bunny.obj --output bunny.png
    torchrun --nproc-per-node 2 examples/fit_sdf.py

The field is the usual recipe in one config: coordinates beside a hash grid, and a network with
weight norm that starts as a sphere. The fine levels are switched on as training goes on, and an
eikonal loss keeps the gradient at unit length.
"""

import argparse
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import trange

import tinyenc.torch as tcnn

SIZE = 1.0  # Shapes are centred on the origin, with this as their longest side.
BOUND = 0.65  # The field is fitted in the cube from -BOUND to BOUND.
N_ANYWHERE = 1024  # Points a step that are spread over that cube.

GRID = {
    "otype": "HashGrid",
    "n_levels": 8,
    "log2_hashmap_size": 16,
    "base_resolution": 8,
    "finest_resolution": 256,
}
CONFIG = {
    "encoding": {
        "otype": "Domain",
        "min": -BOUND,
        "max": BOUND,
        "base": {
            "otype": "Composite",
            "nested": [
                {"otype": "Identity", "scale": 2, "offset": -1, "dims_to_encode": [0, 1, 2]},
                {**GRID, "dims_to_encode": [0, 1, 2]},
            ],
        },
    },
    "network": {
        "n_neurons": 64,
        "n_hidden_layers": 1,
        "use_bias": True,
        "activation": {"otype": "Softplus", "beta": 100},
        "weight_norm": True,
        "initialization": {"otype": "Sphere", "radius": 0.5},
        "output_scale": BOUND,  # The coordinates reach 1 where the points reach BOUND.
    },
}


class DistanceField(torch.nn.Module):
    """DistributedDataParallel sees only `forward`, so the gradient is taken in there."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        encoding, network = CONFIG["encoding"], CONFIG["network"]
        self.sdf = tcnn.NetworkWithInputEncoding(3, 1, encoding, network, device=device)

    def forward(self, points: Tensor, max_level: float = 1.0) -> tuple[Tensor, Tensor]:
        """The distance and its gradient, both of which can be trained on."""
        self.sdf.max_level = max_level
        distance, gradient = self.sdf.value_and_gradient(points)
        return distance[..., 0], gradient


def plate(points: Tensor) -> Tensor:
    """The exact distance from a thick square plate with a round hole."""

    def corner(excess: Tensor) -> Tensor:
        return excess.clamp(min=0).norm(dim=-1) + excess.amax(-1).clamp(max=0)

    across, height = points[..., :2], points[..., 2]
    outline = torch.maximum(corner(across.abs() - SIZE / 2), 0.25 * SIZE - across.norm(dim=-1))
    return corner(torch.stack([outline, height.abs() - 0.15 * SIZE], -1))


def uniform(count: int, device: torch.device) -> Tensor:
    return (2 * torch.rand(count, 3, device=device) - 1) * BOUND


def near_plate(n_tries: int, reach: float, device: torch.device) -> Tensor:
    points = uniform(n_tries, device)
    return points[plate(points).abs() < reach]


def sample_plate(device: torch.device) -> tuple[Tensor, Tensor]:
    points = near_plate(2_000_000, 0.01 * SIZE, device).requires_grad_()
    distance = plate(points)
    (normals,) = torch.autograd.grad(distance.sum(), points)
    return (points - distance[:, None] * normals).detach(), normals


def sample_mesh(path: Path, device: torch.device) -> tuple[Tensor, Tensor]:
    """Points on the surface, centred and scaled to SIZE, and their unit normals."""
    import trimesh

    mesh = trimesh.load(path, force="mesh")
    if not mesh.area > 0:
        raise ValueError("expected a mesh with triangles, got none")
    points, faces = trimesh.sample.sample_surface(mesh, 500_000, seed=0)
    # Surveyed coordinates are large, so they stay float64 until they are centred.
    points = (points - mesh.bounds.mean(0)) * (SIZE / mesh.extents.max())
    normals = mesh.face_normals[faces]
    return torch.tensor(points).float().to(device), torch.tensor(normals).float().to(device)


def rough_distance(points: Tensor, surface: Tensor, normals: Tensor) -> Tensor:
    """The distance to the nearest sample of the surface, negative behind its normal."""
    distance, nearest = torch.cdist(points, surface).min(dim=1)
    return distance.copysign(((points - surface[nearest]) * normals[nearest]).sum(dim=1))


def train(
    model: torch.nn.Module, cloud: Tensor, normals: Tensor, steps: int, batch: int, quiet: bool
) -> None:
    fused = cloud.is_cuda or torch.__version__ >= "2.4"
    optimizer = torch.optim.Adam(model.parameters(), 5e-3, (0.9, 0.99), eps=1e-15, fused=fused)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in trange(steps, disable=quiet or None):
        max_level = min(1.0, 0.2 + 1.2 * step / steps)
        chosen = torch.randint(len(cloud), (batch,), device=cloud.device)
        surface = cloud[chosen]
        near = surface + 0.03 * SIZE * torch.randn_like(surface)
        anywhere = uniform(N_ANYWHERE, cloud.device)
        points = torch.cat([surface, near, anywhere])

        distance, gradient = model(points, max_level)
        on_surface = distance[:batch].abs().mean()
        along_normals = (gradient[:batch] - normals[chosen]).norm(dim=1).mean()
        eikonal = (gradient.norm(dim=1) - 1).square().mean()
        # The other terms are blind to a stray surface in empty space.
        rough = rough_distance(anywhere, surface, normals[chosen])
        far_field = (distance[-N_ANYWHERE:] - rough).abs().mean()
        loss = 10 * on_surface + along_normals + eikonal + 3 * far_field

        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def draw(field: DistanceField, side: int, device: torch.device) -> Image.Image:
    """Sphere-traces the surface, and colours it by its normals."""
    forward = normalize(torch.tensor([-0.45, 0.6, -0.66], device=device), dim=0)
    right = normalize(torch.linalg.cross(forward, forward.new_tensor([0, 0, 1])), dim=0)
    down = torch.linalg.cross(forward, right)
    offsets = torch.linspace(-0.85, 0.85, side, device=device) * SIZE
    points = (offsets[:, None, None] * down + offsets[:, None] * right - 2 * forward).flatten(0, 1)

    # The field means nothing outside its cube, so a ray runs only from its entry to its exit.
    planes = torch.stack([(-BOUND - points) / forward, (BOUND - points) / forward])
    depth, last = planes.amin(0).amax(1), planes.amax(0).amin(1)
    hit = torch.zeros_like(depth, dtype=torch.bool)
    for _ in range(128):
        (rays,) = torch.where(~hit & (depth < last))
        distance = field.sdf(points[rays] + depth[rays, None] * forward)[:, 0]
        hit[rays] = distance < 1e-3 * SIZE
        depth[rays] += distance.clamp(max=0.05 * SIZE)

    normals = normalize(field(points[hit] + depth[hit, None] * forward)[1], dim=1)
    colours = torch.ones_like(points)
    colours[hit] = (0.55 + 0.4 * normals) * (0.55 + 0.45 * (normals @ -forward)[:, None])
    return Image.fromarray((255 * colours).byte().view(side, side, 3).cpu().numpy())


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer above 0, got {text}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mesh", nargs="?", type=Path, help="an OBJ, PLY, STL or glTF file")
    parser.add_argument("--output", type=Path, default=Path("sdf.png"), help="the PNG to write")
    parser.add_argument("--steps", type=positive, default=1000)
    parser.add_argument("--batch", type=positive, default=4096, help="surface points a process")
    parser.add_argument("--resolution", type=positive, default=512, help="the picture's side")
    parser.add_argument("--init-method", default="env://", help="how torchrun's processes meet")
    args = parser.parse_args()
    if not args.output.parent.is_dir() or args.output.is_dir():
        parser.error(f"--output: expected a file in a folder that exists, got {args.output}")

    rank, n_processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)

    torch.manual_seed(0)
    try:
        cloud, normals = sample_mesh(args.mesh, device) if args.mesh else sample_plate(device)
    except (OSError, ValueError, NotImplementedError) as error:
        sys.exit(f"{args.mesh}: {error}")
    torch.manual_seed(1 + rank)

    field = DistanceField(device)
    if n_processes > 1:
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, args.init_method, world_size=n_processes, rank=rank)
        shared = torch.nn.parallel.DistributedDataParallel(field)
        train(shared, cloud, normals, args.steps, args.batch, quiet=rank > 0)
        dist.destroy_process_group()
    else:
        train(field, cloud, normals, args.steps, args.batch, quiet=False)
    if rank > 0:
        return

    draw(field, args.resolution, device).save(args.output, format="PNG")
    print(f"wrote {args.output}")
    with torch.no_grad():
        if args.mesh:
            where, errors = "on the mesh", field.sdf(cloud)
        else:
            unseen = near_plate(500_000, 0.05 * SIZE, device)
            where = "on unseen points near the surface"
            errors = field.sdf(unseen)[:, 0] - plate(unseen)
    print(f"mean distance error {where}: {errors.abs().mean() / SIZE:.3%} of the shape's size")


if __name__ == "__main__":
    main()
