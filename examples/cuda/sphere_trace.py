"""Trains a distance field, exports it as a CUDA header, and sphere-traces it inside one kernel.

    python examples/cuda/sphere_trace.py                    # three rings around a ball
    python examples/cuda/sphere_trace.py sdf.safetensors    # a field of your own, in the unit cube

It needs an NVIDIA GPU and nvcc.
"""

import argparse
import ctypes
import subprocess
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import trange

import tinyenc
import tinyenc.torch as tcnn

TRAINING_STEPS = 2000
MAX_STEPS = 128
HIT_DISTANCE = 5e-4

CONFIG = {
    "encoding": {"otype": "HashGrid", "base_resolution": 8, "per_level_scale": 1.2},
    "network": {"n_neurons": 64, "n_hidden_layers": 2},
    "loss": {"otype": "L2"},
    "optimizer": {
        "otype": "Ema",
        "decay": 0.98,
        "nested": {"otype": "Adam", "learning_rate": 2e-3, "epsilon": 1e-15},
    },
}


def rings(points: Tensor) -> Tensor:
    """The exact distance from three rings around a ball."""
    centred = points - 0.5
    from_centre = centred.norm(dim=-1, keepdim=True)
    from_axes = (from_centre**2 - centred**2).clamp(min=0).sqrt()
    from_rings = torch.hypot(from_axes - points.new_tensor([0.42, 0.33, 0.24]), centred) - 0.04
    return torch.cat([from_rings, from_centre - 0.14], -1).amin(-1, keepdim=True)


def train(checkpoint: Path, n_steps: int, device: str = "cuda", batch: int = 2**18) -> None:
    torch.manual_seed(0)
    trainer = tcnn.Trainer(3, 1, CONFIG, device=device)
    for _ in trange(n_steps, desc="Training", disable=None):
        points = torch.rand(batch, 3, device=device)
        trainer.step(points, rings(points))
    tinyenc.save(checkpoint, trainer.model, trainer.inference_params)


def camera_rays(width: int, height: int, device: str = "cuda") -> Tensor:
    """[height, width, 7]: where a ray enters the unit cube, its direction, and its length."""
    forward = normalize(torch.tensor([-0.62, 0.55, -0.45]), dim=0)
    right = normalize(torch.linalg.cross(forward, torch.tensor([0.0, 0, 1])), dim=0)
    down = torch.linalg.cross(forward, right)
    rows, columns = ((torch.arange(n) - (n - 1) / 2) / min(width, height) for n in (height, width))
    directions = normalize(
        2 * forward + rows[:, None, None] * down + columns[:, None] * right, dim=2
    )
    eye = 0.5 - 2 * forward
    planes = torch.stack([-eye / directions, (1 - eye) / directions])
    near, far = planes.amin(0).amax(2, keepdim=True), planes.amax(0).amin(2, keepdim=True)
    return torch.cat([eye + near * directions, directions, far - near], 2).to(device)


class Frame(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("params", "rays", "colours")),
        *((name, ctypes.c_int) for name in ("width", "height", "max_steps")),
        ("hit_distance", ctypes.c_float),
    )


class Tracer:
    """sphere_trace.cu, built in `folder` for the model of a checkpoint."""

    def __init__(self, checkpoint: Path, folder: Path) -> None:
        model, params = tinyenc.load_model(checkpoint)
        if (model.n_input_dims, model.n_output_dims) != (3, 1):
            raise ValueError(f"{checkpoint}: expected a model from 3 inputs to 1 distance")
        tinyenc.export.cuda(folder, model, params, name="sdf")
        source, library = Path(__file__).with_suffix(".cu"), folder.resolve() / "sphere_trace.so"
        flags = "-arch=native", "-shared", "-Xcompiler=-fPIC", f"-I{folder}"
        subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
        self.render = ctypes.CDLL(str(library)).render
        self.render.argtypes = ctypes.POINTER(Frame), ctypes.c_bool, ctypes.c_void_p
        self.render.restype = ctypes.c_char_p
        self.params = torch.tensor(params, dtype=torch.float16, device="cuda")

    def __call__(self, rays: Tensor, is_warp_wide: bool = True) -> Tensor:
        height, width, _ = rays.shape
        colours = rays.new_empty(height, width, 3)
        addresses = (each.data_ptr() for each in (self.params, rays, colours))
        frame = Frame(*addresses, width, height, MAX_STEPS, HIT_DISTANCE)
        if error := self.render(frame, is_warp_wide, torch.cuda.current_stream().cuda_stream):
            raise RuntimeError(error.decode())
        return colours


@torch.no_grad()
def trace_with_module(
    module: torch.nn.Module, rays: Tensor, steps_between_checks: int = 1
) -> Tensor:
    """The same march as a loop of module calls. Each check drops the rays that have stopped."""
    flat = rays.flatten(0, 1)
    depths, hits = torch.zeros_like(flat[:, 6]), torch.zeros_like(flat[:, 6], dtype=torch.bool)
    (active,) = torch.where(flat[:, 6] > 0)
    for _ in range(MAX_STEPS // steps_between_checks):
        origin, direction, length = flat[active].split(3, dim=1)
        depth = depths[active, None]
        hit = stopped = torch.zeros_like(depth, dtype=torch.bool)
        for _ in range(steps_between_checks):
            distance = module(torch.addcmul(origin, depth, direction))
            depth = torch.where(stopped, depth, depth + distance)
            hit = torch.where(stopped, hit, distance < HIT_DISTANCE)
            stopped = hit | (depth >= length)
        depths[active], hits[active] = depth[:, 0], hit[:, 0]
        active = active[~stopped[:, 0]]
        if not len(active):
            break

    (found,) = torch.where(hits)
    origin, direction, _ = flat[found].split(3, dim=1)
    _, gradient = module.value_and_gradient(torch.addcmul(origin, depths[found, None], direction))
    normals = normalize(gradient.float(), dim=1)
    colours = flat.new_ones(len(flat), 3)
    colours[found] = (0.55 + 0.4 * normals) * (0.55 - 0.45 * (normals * direction).sum(1, True))
    return colours.view(*rays.shape[:2], 3)


def as_bytes(colours: Tensor) -> Tensor:
    return (255 * colours.clamp(0, 1)).round().byte().cpu()


def differences(first: Tensor, second: Tensor) -> tuple[float, float]:
    """The mean difference of two pictures, of 255, and the share of pixels off by over 8."""
    errors = (as_bytes(first).float() - as_bytes(second)).abs()
    return errors.mean().item(), (errors.amax(2) > 8).float().mean().item()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "checkpoint", nargs="?", type=Path, help="a model from 3 inputs to 1 output"
    )
    parser.add_argument("--out", type=Path, default=Path("out"), help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=TRAINING_STEPS, help="of training")
    args = parser.parse_args(argv)
    if not torch.cuda.is_available():
        parser.exit(1, "error: this example needs an NVIDIA GPU, and PyTorch finds none\n")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        checkpoint = args.checkpoint or args.out / "rings.safetensors"
        if not args.checkpoint:
            train(checkpoint, args.steps)
        tracer = Tracer(checkpoint, args.out)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        parser.exit(1, f"error: {error}\n")

    rays = camera_rays(1024, 1024)
    picture = tracer(rays)
    Image.fromarray(as_bytes(picture).numpy()).save(args.out / "sphere_trace.png")
    mean, share = differences(picture, trace_with_module(tcnn.load(checkpoint), rays))
    print(f"Saved the picture as {args.out / 'sphere_trace.png'}.")
    print(
        f"A loop of module calls differs by {mean:.3f} of 255, and {share:.3%} of pixels by over 8."
    )


if __name__ == "__main__":
    main()
