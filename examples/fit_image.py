"""Fits a photograph in a PyTorch loop of one's own. `tinyenc fit` does the same with no PyTorch."""

import argparse
from pathlib import Path

import skimage.data
import torch

import tinyenc
import tinyenc.torch as tcnn

BATCH_SIZE = 2**14


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400, help="default: %(default)s")
    n_steps = parser.parse_args(argv).steps

    config = tinyenc.read_config(Path(__file__).with_suffix(".json"))
    model = tcnn.NetworkWithInputEncoding(2, 3, config["encoding"], config["network"])
    loss = tcnn.Loss(config["loss"])
    optimizer = tcnn.Optimizer(model, config["optimizer"])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)

    image = torch.tensor(skimage.data.astronaut(), device=model.params.device) / 255
    rows, columns = ((torch.arange(side).to(image) + 0.5) / side for side in image.shape[:2])
    pixels, colours = torch.cartesian_prod(rows, columns), image.flatten(0, 1)

    for _ in range(n_steps):
        chosen = torch.randint(len(pixels), [BATCH_SIZE], device=image.device)
        optimizer.zero_grad()
        loss(model(pixels[chosen]), colours[chosen]).backward()
        optimizer.step()
        schedule.step()

    with torch.no_grad():
        error = (model(pixels) - colours).square().mean()
    print(f"PSNR: {-10 * error.log10().item():.1f} dB")


if __name__ == "__main__":
    main()
