"""Trains a NeRF, prints its PSNR on test views, and writes a checkpoint and a picture of them."""

import argparse
import math
import time
import zlib
from pathlib import Path

import msgpack
import nerf_views
import torch
from PIL import Image
from torch import Tensor
from tqdm import trange

import tinyenc
import tinyenc.torch as tcnn
import tinyenc.torch.rays as rays

SAMPLES_AT_ONCE = {"cpu": 2**19, "cuda": 2**23}


class Nerf(torch.nn.Module):
    """A field in the unit cube. The grid's finest box is `box_scale` times smaller than that."""

    def __init__(self, density, colour, box_scale: int, resolution: int, steps_across: int) -> None:
        super().__init__()
        self.density, self.colour, self.box_scale = density, colour, box_scale
        box = [0.5 - 0.5 / box_scale] * 3 + [0.5 + 0.5 / box_scale] * 3
        self.grid = rays.OccGridEstimator(box, resolution, round(math.log2(box_scale)) + 1)
        self.step_size = math.sqrt(3) / steps_across / box_scale
        self.steps = {"render_step_size": self.step_size, "cone_angle": (box_scale > 1) / 256}
        self.to(density.params.device)

    def sigma(self, features: Tensor) -> Tensor:
        return rays.truncated_exp(features[:, 0]) * self.box_scale

    def occupancy(self, points: Tensor) -> Tensor:
        return self.sigma(self.density(points)) * self.step_size

    def forward(self, origins: Tensor, directions: Tensor, background=None, **options):
        """The colour of each ray, and with a `capacity` in the options also which rays fitted."""

        def sigma_fn(*samples):
            points, _ = rays.sample_points(origins, directions, *samples)
            return self.sigma(self.density(points))

        def rgb_sigma_fn(*samples):
            points, headings = rays.sample_points(origins, directions, *samples)
            features = self.density(points).float()
            rgb = self.colour(torch.cat([features, (headings + 1) / 2], 1))
            return rgb.float().sigmoid(), self.sigma(features)

        options |= self.steps
        indices, starts, ends, *kept = self.grid.sampling(origins, directions, sigma_fn, **options)
        colours, *_ = rays.rendering(
            starts, ends, indices, len(origins), rgb_sigma_fn, render_bkgd=background
        )
        return colours, *kept


def create(config: dict, box_scale: int, device: torch.device, seed: int = 0) -> Nerf:
    def model(name: str, n_inputs: int, n_outputs: int, seed: int) -> tcnn.Module:
        parts = config[name]["encoding"], config[name]["network"]
        return tcnn.NetworkWithInputEncoding(n_inputs, n_outputs, *parts, seed, device=device)

    models = model("density", 3, 16, 2 * seed), model("colour", 16 + 3, 3, 2 * seed + 1)
    return Nerf(*models, box_scale, **config["sampling"])


def load(path: Path, device: torch.device) -> Nerf:
    """Reads a checkpoint of this program, or a snapshot of instant-ngp."""
    if path.suffix not in (".ingp", ".msgpack"):
        metadata = tinyenc.read_metadata(path)
        nerf = create(metadata["config"], metadata["box_scale"], device)
        tcnn.load_field(path, into=nerf)
        return nerf
    models = [tcnn.load(path, key=key, device=device) for key in ("density", "colour")]
    data = path.read_bytes()
    state = msgpack.unpackb(zlib.decompress(data, 47) if path.suffix == ".ingp" else data)
    nerf = Nerf(*models, state["snapshot"]["nerf"]["aabb_scale"], 128, 1024)
    # Its cells are in Morton order, which interleaves the seven bits of z, y and x.
    cells = torch.frombuffer(bytearray(state["snapshot"]["density_grid_binary"]), dtype=torch.half)
    spread = sum((torch.arange(128) >> bit & 1) << 3 * bit for bit in range(7))
    morton = spread[:, None, None] + 2 * spread[:, None] + 4 * spread
    nerf.grid.binaries.copy_(cells.view(-1, 128**3)[: nerf.grid.levels, morton] > 0.01)
    return nerf


def train(nerf: Nerf, views: nerf_views.Views, config: dict) -> None:
    sizes = config["training"]
    n_steps = sizes["steps"]
    optimizer = tcnn.Optimizer(nerf, config["optimizer"])
    room = {"capacity": sizes["samples"], "candidate_capacity": sizes["candidates"]}

    def step() -> tuple[Tensor, Tensor]:
        # More rays are drawn than fit, so that every step fills its capacity.
        origins, directions, rgba = views.draw(sizes["rays"])
        # In front of a random colour, empty space cannot pass for black fog.
        background = views.backdrop if views.is_opaque else torch.rand_like(origins)
        colours, kept = nerf(origins, directions, background, stratified=True, **room)
        errors = (colours - background.lerp(rgba[:, :3], rgba[:, 3:])) * kept[:, None]
        optimizer.zero_grad()
        # A mean would make gradients too small for float16, and Adam does not mind their scale.
        (loss := errors.square().sum()).backward()
        optimizer.step()
        return loss.detach(), kept

    graph = torch.cuda.CUDAGraph() if views.pictures.is_cuda else None
    start = time.perf_counter()
    for i in (progress := trange(n_steps, unit="step")):
        if i % 16 == 0:
            # At the full rate, the first steps could drive all density to 0 for good.
            share = min((i + 16) / 256, 1, (1 - i / n_steps) / 0.6)
            optimizer.param_groups[0]["lr"] = share * config["optimizer"]["learning_rate"]
        nerf.grid.update_every_n_steps(i, nerf.occupancy)
        if graph and i == 1:
            with torch.cuda.graph(graph):
                loss, kept = step()
        if graph and i >= 1:
            graph.replay()
        else:
            loss, kept = step()
        if i % 256 == 0 or i == n_steps - 1:  # Only this waits for the GPU.
            progress.set_postfix_str(f"{psnr(loss / (3 * kept.sum())):.1f} dB", refresh=False)
        if i == 0:
            compiled = time.perf_counter()
    print(f"first step, which compiles any kernels: {compiled - start:.2f} s")
    print(f"all other steps: {time.perf_counter() - compiled:.2f} s")


@torch.no_grad()
def render(nerf: Nerf, views: nerf_views.Views, view: int) -> Tensor:
    """One view as [height, width, 3], on black unless the pictures have another backdrop."""
    origins, directions = views.rays(view)
    # A few of the rays tell how many parts keep the memory in bounds.
    n_samples = 61 * len(nerf.grid.sampling(origins[::61], directions[::61], **nerf.steps)[0])
    n_parts = 1 + n_samples // SAMPLES_AT_ONCE[origins.device.type]
    parts = zip(origins.chunk(n_parts), directions.chunk(n_parts), strict=True)
    colours = torch.cat([nerf(*part, views.backdrop)[0] for part in parts])
    return colours.view(*views.pictures.shape[1:3], 3)


def psnr(squared_errors: Tensor) -> float:
    return -10 * squared_errors.mean().log10().item()


def score(pictures: Tensor, views: nerf_views.Views) -> float:
    on_black = views.pictures[..., :3] / 255 * (views.pictures[..., 3:] / 255)
    return sum(map(psnr, (pictures - on_black).square())) / len(pictures)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="has transforms_train.json; default: a small scene")
    add("--config", type=Path, help="default: nerf.json, or nerf_small.json for the small scene")
    add("--steps", type=int, help="default: the config's")
    add("--seed", type=int, default=0)
    add("--load", type=Path, help="only renders this checkpoint, or this snapshot of instant-ngp")
    add("--output", help="writes OUTPUT.safetensors and OUTPUT.png; default: the folder's name")
    args = parser.parse_args(argv)
    output = args.output or (args.folder.resolve().name if args.folder else "nerf")

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(args.seed)
    views, tests = nerf_views.read(args.folder, device) if args.folder else nerf_views.make(device)
    if args.load:
        nerf = load(args.load, device)
        if not args.folder:
            tests = nerf_views.orbit(4, 200, device, nerf.box_scale)
        if tests.box_scale != nerf.box_scale:
            parser.error(f"{args.load} has the aabb_scale {nerf.box_scale}, unlike the folder")
    else:
        default = Path(__file__).with_name("nerf.json" if args.folder else "nerf_small.json")
        config = tinyenc.read_config(args.config or default)
        config["training"]["steps"] = args.steps or config["training"]["steps"]
        nerf = create(config, views.box_scale, device, args.seed)
        train(nerf, views, config)
        metadata = {"config": config, "box_scale": nerf.box_scale}
        tcnn.save(f"{output}.safetensors", nerf, metadata)

    render(nerf, tests, 0).cpu()  # This leaves compiling out of the time.
    start = time.perf_counter()
    pictures = torch.stack([render(nerf, tests, view) for view in range(len(tests.pictures))])
    if pictures.is_cuda:
        torch.cuda.synchronize()
    print(f"one view: {1000 * (time.perf_counter() - start) / len(pictures):.1f} ms")
    if args.folder or not args.load:
        print(f"test PSNR: {score(pictures, tests):.2f} dB")
    strip = (255 * torch.cat([*pictures[:4]], 1).clamp(0, 1)).round().byte()
    Image.fromarray(strip.cpu().numpy()).save(f"{output}.png")


if __name__ == "__main__":
    main()
