"""Renders the demo's model in a shader, then trains it there to make the picture grey."""

import argparse
from pathlib import Path

import numpy as np
import slangpy
from PIL import Image
from tqdm import trange

import tinyenc

BATCH_SIZE = 2**12
NETWORK_RATE, GRID_RATE = 0.02, 200.0
LUMA = np.float32([0.299, 0.587, 0.114])
SPEED_UPS = {
    "TINYENC_FLOAT_ATOMICS": slangpy.Feature.atomic_float,
    "TINYENC_WAVE_SUMS": slangpy.Feature.wave_ops,
}


class Field:
    """A checkpoint of the demo, exported into `folder` and bound to the kernels of field.slang."""

    def __init__(self, device: slangpy.Device, checkpoint: Path, folder: Path) -> None:
        model, params = tinyenc.load_model(checkpoint)
        if (
            not isinstance(model, tinyenc.Model)
            or model.n_input_dims != 2
            or model.n_output_dims != 3
        ):
            raise ValueError(f"{checkpoint}: expected a network from 2 inputs to 3 colours")
        fit = tinyenc.read_metadata(checkpoint).get("tinyenc.fit", {})
        if not fit.get("in_data_units"):
            raise ValueError(
                f"{checkpoint}: expected a fit of this version; `make demo` writes one"
            )
        self.black, self.white = fit["black"], fit["white"]
        tinyenc.export.slang(folder, model, params, name="fit")

        defines = {name: "1" for name, feature in SPEED_UPS.items() if device.has_feature(feature)}
        options = {"include_paths": [folder, Path(__file__).parent], "defines": defines}
        session = device.create_slang_session(compiler_options=options)
        module = session.load_module("field")
        self.kernels = {
            entry.name: device.create_compute_kernel(session.link_program([module], [entry]))
            for entry in module.entry_points
        }
        self.device, self.n_params = device, model.n_params
        self.n_weights = model.n_params - model.encoding.n_params
        self.table = self.upload(np.fromfile(folder / "fit_model.bin", "<f4"))
        self.resources = {
            "table": {"buffer": self.table},
            "gradient": {"buffer": self.upload(np.zeros_like(params))},
        }

    def upload(self, values: np.ndarray) -> slangpy.Buffer:
        usage = slangpy.BufferUsage.shader_resource | slangpy.BufferUsage.unordered_access
        return self.device.create_buffer(data=np.ascontiguousarray(values, np.float32), usage=usage)

    def run(self, kernel: str, positions: np.ndarray, colours: slangpy.Buffer) -> None:
        batch = {"count": len(positions), "positions": self.upload(positions), "colours": colours}
        self.kernels[kernel].dispatch([len(positions), 1, 1], vars=self.resources | batch)

    def render(self, positions: np.ndarray) -> np.ndarray:
        parts = []
        for batch in np.array_split(positions, len(positions) // 2**20 + 1):
            colours = self.upload(np.zeros((len(batch), 3)))
            self.run("render", batch, colours)
            parts.append(colours.to_numpy().view(np.float32).reshape(-1, 3))
        return np.concatenate(parts)

    def step(self, positions: np.ndarray, targets: np.ndarray) -> None:
        self.run("differentiate", positions, self.upload(targets))
        peak = self.white - self.black  # The gradient grows with its square.
        self.kernels["descend"].dispatch(
            [self.n_params, 1, 1],
            vars=self.resources,
            values=self.table,
            n_weights=self.n_weights,
            rates=slangpy.float2(NETWORK_RATE / peak**2, GRID_RATE / peak**2),
        )


def columns_and_rows(height: int, width: int) -> np.ndarray:
    rows, columns = np.indices((height, width), np.float32).reshape(2, -1)
    return np.stack([columns, rows], -1)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="what the demo wrote")
    parser.add_argument("--steps", type=int, default=100, help="default: %(default)s")
    args = parser.parse_args(argv)
    try:
        _, fit = np.split(np.array(Image.open(args.out / "fit.png")), 2, axis=1)
        field = Field(slangpy.Device(), args.out / "fit.safetensors", args.out / "slang")
    except FileNotFoundError as error:
        parser.exit(1, f"error: {error.filename} is missing; `make demo` writes it\n")
    except (OSError, ValueError, RuntimeError) as error:
        parser.exit(1, f"error: {error}\n")

    positions = columns_and_rows(*fit.shape[:2])
    before = field.render(positions)
    grey = (before @ LUMA)[:, None].repeat(3, 1)
    random = np.random.default_rng(0)
    for _ in trange(args.steps, desc=f"Training on {field.device.info.adapter_name}"):
        batch = random.integers(len(positions), size=BATCH_SIZE)
        field.step(positions[batch], grey[batch])
    after = field.render(positions)

    shown = np.interp([before, after], [field.black, field.white], [0, 255])
    pictures = shown.round().reshape(2, *fit.shape)
    Image.fromarray(np.hstack(pictures).astype(np.uint8)).save(args.out / "slang.png")
    print(f"Saved the picture before and after training as {args.out / 'slang.png'}.")
    print(f"Largest difference from the demo's: {np.abs(pictures[0] - fit).max():.0f} of 255")
    print(f"Loss: {np.mean((before - grey) ** 2):.2e}, then {np.mean((after - grey) ** 2):.2e}")


if __name__ == "__main__":
    main()
