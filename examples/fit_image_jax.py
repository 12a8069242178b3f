"""Fits a photograph with Flax and Optax, and writes a checkpoint that any front end loads."""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
import skimage.data
from flax import nnx

import tinyenc
from tinyenc.jax.flax import Module

BATCH_SIZE = 2**14


def squared_error(field: Module, pixels: jax.Array, colours: jax.Array) -> jax.Array:
    return jnp.square(field(pixels) - colours).mean()


@nnx.jit
def step(
    field: Module, optimizer: nnx.Optimizer, key: jax.Array, pixels: jax.Array, colours: jax.Array
) -> None:
    chosen = jax.random.randint(key, [BATCH_SIZE], 0, len(pixels))
    optimizer.update(field, nnx.grad(squared_error)(field, pixels[chosen], colours[chosen]))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400, help="default: %(default)s")
    parser.add_argument("--output", type=Path, help="the checkpoint to write")
    args = parser.parse_args(argv)
    if args.steps < 1:
        parser.error(f"--steps: expected an integer above 0, got {args.steps}")
    if args.output and (not args.output.parent.is_dir() or args.output.is_dir()):
        parser.error(f"--output: expected a file in a folder that exists, got {args.output}")

    config = tinyenc.read_config(Path(__file__).with_name("fit_image.json"))
    # Float16 lets a GPU use its tensor cores. The parameters stay float32.
    field = Module(tinyenc.create_model(2, 3, config), dtype=jnp.float16)
    adam = optax.adam(optax.cosine_decay_schedule(2e-2, args.steps), b2=0.99, eps=1e-15)
    optimizer = nnx.Optimizer(field, adam, wrt=nnx.Param)

    image = jnp.asarray(skimage.data.astronaut() / 255)
    sides = jnp.array(image.shape[:2])
    pixels = (jnp.indices(image.shape[:2]).reshape(2, -1).T + 0.5) / sides
    colours = image.reshape(-1, 3)

    for key in jax.random.split(jax.random.key(0), args.steps):
        step(field, optimizer, key, pixels, colours)

    print(f"PSNR: {-10 * jnp.log10(squared_error(field, pixels, colours)):.1f} dB")
    if args.output:
        tinyenc.save(args.output, field.model, field.params[...])


if __name__ == "__main__":
    main()
