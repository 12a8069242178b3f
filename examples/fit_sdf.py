"""Fits a signed distance field to a point cloud with normals, and draws its surface.

    python examples/fit_sdf.py                  # a plate with a hole, whose true distance is known
    python examples/fit_sdf.py scan.ply --output scan.png
    torchrun --nproc-per-node 2 examples/fit_sdf.py

The field is a small network over a permutohedral lattice. A soft level of detail fades the fine
levels in as training goes on, and an eikonal loss keeps the gradient at unit length.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import trange

import tinyenc.torch as tcnn

SIZE = 1.0  # Shapes are centred on the origin, with this as their longest side.
BOUND = 0.65  # The field is fitted in the cube from -BOUND to BOUND.
UNIT = 0.1 * SIZE  # The distance that an output of 1 stands for.
N_ANYWHERE = 1024  # Points a step that are spread over that cube.

LATTICE = {
    "otype": "MultiLevelEncodingLoD",
    "lod_type": "Soft",
    "base": {
        "otype": "Permuto",
        "n_levels": 12,
        "log2_hashmap_size": 16,
        "base_scale": 6,
        "per_level_scale": 1.4,
    },
}
ENCODING = {
    "otype": "Composite",
    "nested": [
        {**LATTICE, "dims_to_encode_begin": 0, "n_dims_to_encode": 4},
        {"otype": "Identity", "dims_to_encode_begin": 0, "n_dims_to_encode": 3},
    ],
}
NETWORK = {"otype": "MLP", "activation": "Softplus", "n_neurons": 64, "n_hidden_layers": 1}


class DistanceField(torch.nn.Module):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.network = tcnn.NetworkWithInputEncoding(
            4, 1, ENCODING, NETWORK, dtype=torch.float32, device=device
        )

    def forward(self, points: Tensor, detail: float = 1.0) -> tuple[Tensor, Tensor]:
        """The distance and its gradient, both of which can be trained on."""
        inputs = torch.nn.functional.pad(points, (0, 1), value=detail)
        value, gradient = self.network.value_and_gradient(inputs)
        return UNIT * value[..., 0], UNIT * gradient[..., :3]

    def distance(self, points: Tensor) -> Tensor:
        return UNIT * self.network(torch.nn.functional.pad(points, (0, 1), value=1.0))[..., 0]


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


def read_cloud(path: Path, device: torch.device) -> tuple[Tensor, Tensor]:
    """Points, centred and scaled to SIZE, and their unit normals."""
    if path.suffix.lower() == ".ply":
        from trimesh.exchange.ply import load_ply

        with path.open("rb") as file:
            ply = load_ply(file, skip_materials=True)
        if "vertex_normals" not in ply:
            raise ValueError("expected vertices with the normals nx, ny and nz, got none")
        table = np.hstack([ply["vertices"], ply["vertex_normals"]])
    elif path.suffix.lower() == ".npy":
        table = np.load(path)
    else:
        lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
        table = np.loadtxt(lines, ndmin=2)
    if table.ndim != 2 or table.shape[1] != 6 or not len(table):
        raise ValueError(f"expected rows of x, y, z, nx, ny, nz, got the shape {list(table.shape)}")
    # Surveyed coordinates are large, so they stay float64 until they are centred.
    points, normals = torch.from_numpy(table.astype(np.float64)).split(3, dim=1)
    low, high = points.aminmax(dim=0)
    points = (points - (low + high) / 2) * (SIZE / (high - low).max())
    if not (points.isfinite().all() and normals.isfinite().all() and normals.any()):
        raise ValueError("expected finite numbers, two different points and normals that are not 0")
    return points.float().to(device), normalize(normals, dim=1).float().to(device)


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
        detail = min(1.0, 0.2 + 1.2 * step / steps)
        chosen = torch.randint(len(cloud), (batch,), device=cloud.device)
        surface = cloud[chosen]
        near = surface + 0.03 * SIZE * torch.randn_like(surface)
        anywhere = uniform(N_ANYWHERE, cloud.device)
        points = torch.cat([surface, near, anywhere])

        distance, gradient = model(points, detail)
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
        distance = field.distance(points[rays] + depth[rays, None] * forward)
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
    parser.add_argument(
        "cloud",
        nargs="?",
        type=Path,
        help="a PLY file with normals, or rows of x, y, z, nx, ny, nz as text or .npy",
    )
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
        cloud, normals = read_cloud(args.cloud, device) if args.cloud else sample_plate(device)
    except (OSError, ValueError) as error:
        sys.exit(f"{args.cloud}: {error}")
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
        if args.cloud:
            where, errors = "of the cloud's points", field.distance(cloud)
        else:
            unseen = near_plate(500_000, 0.05 * SIZE, device)
            where = "on unseen points near the surface"
            errors = field.distance(unseen) - plate(unseen)
    print(f"mean distance error {where}: {errors.abs().mean() / SIZE:.3%} of the shape's size")


if __name__ == "__main__":
    main()
