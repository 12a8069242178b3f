"""Fits a photograph with a hash grid and a small network, on a GPU if there is one."""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageOps
from tqdm import trange

import tinyenc
import tinyenc.torch as tcnn

BATCH_SIZE = 2**15
LEARNING_RATE = 2e-2


def read_image(path: Path | None) -> torch.Tensor:
    """The photograph as a viewer shows it, upright and on white: [height, width, 3] bytes."""
    if path is None:
        return torch.tensor(skimage.data.astronaut())
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these greys, not scale them.
        white = 1 if image.mode == "F" else 65535
        image = Image.fromarray(to_bytes(torch.tensor(np.float32(image) / white)).numpy())
    paper = Image.new("RGBA", image.size, "white")
    return torch.tensor(np.array(Image.alpha_composite(paper, image.convert("RGBA")))[..., :3])


def to_bytes(colours: torch.Tensor) -> torch.Tensor:
    return (255 * colours.clamp(0, 1)).round().byte()


def pixel_centres(index: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
    height, width, _ = image.shape
    return torch.stack([(index % width + 0.5) / width, (index // width + 0.5) / height], -1)


def build_model(path: Path) -> tcnn.NetworkWithInputEncoding:
    encoding, network = (tinyenc.read_config(path, key) for key in ("encoding", "network"))
    # `strict` refuses a misspelt key, which would otherwise train with the default.
    return tcnn.NetworkWithInputEncoding(2, 3, encoding, network, dtype=torch.float32, strict=True)


def train(model: torch.nn.Module, image: torch.Tensor, n_steps: int) -> None:
    colours = image.flatten(0, 1)
    optimizer = torch.optim.Adam(
        model.parameters(), LEARNING_RATE, betas=(0.9, 0.99), eps=1e-15, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    for step in (progress := trange(n_steps, desc=f"Training on {image.device}")):
        index = torch.randint(len(colours), [BATCH_SIZE], device=image.device)
        loss = (model(pixel_centres(index, image)) - colours[index] / 255).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 10 == 0:  # Reading the loss makes a GPU wait.
            progress.set_postfix(loss=f"{loss.item():.2e}", refresh=False)


@torch.no_grad()
def render(model: torch.nn.Module, image: torch.Tensor) -> torch.Tensor:
    pixels = torch.arange(image[..., 0].numel(), device=image.device)
    colours = [to_bytes(model(pixel_centres(index, image))) for index in pixels.split(BATCH_SIZE)]
    return torch.cat(colours).view_as(image)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's astronaut")
    config = Path(__file__).with_suffix(".json")
    parser.add_argument("--config", type=Path, default=config, help="an encoding and a network")
    parser.add_argument("--steps", type=int, default=400, help="default: %(default)s")
    parser.add_argument("--out", type=Path, default=Path("out"), help="default: %(default)s")
    args = parser.parse_args(argv)
    picture, checkpoint = args.out / "fit.png", args.out / "fit.safetensors"
    if args.steps < 1:
        parser.error(f"--steps: expected 1 or more, got {args.steps}")

    try:
        model = build_model(args.config)
        image = read_image(args.image).to(model.params.device)
        if args.image and picture.exists() and picture.samefile(args.image):
            parser.error(f"the result would overwrite {args.image}; choose another --out")
        args.out.mkdir(parents=True, exist_ok=True)
    except (OSError, tinyenc.ConfigError, Image.DecompressionBombError) as error:
        parser.exit(1, f"error: {error}\n")

    torch.manual_seed(0)
    train(model, image, args.steps)
    model.save(checkpoint)
    fit = render(tcnn.load(checkpoint), image)

    Image.fromarray(torch.cat([image, fit], 1).cpu().numpy()).save(picture)
    psnr = -10 * ((fit / 255 - image / 255).square().mean()).log10()
    print(f"Saved {checkpoint}, and the original beside its fit as {picture}. PSNR:")
    print(f"{psnr.item():.1f} dB")


if __name__ == "__main__":
    main()
