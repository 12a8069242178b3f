"""The PSNR of a photograph after 300 steps of the `image` workload.

On scikit-image's astronaut, two runs of tiny-cuda-nn reached 36.9 and 37.1 dB.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import tinyenc
from tinyenc.fitting._reading import read_data

N_STEPS = 300
FIELD = json.loads(Path(__file__).with_name("fields.json").read_text())["image"]
ADAM = {"otype": "Adam", "learning_rate": 1e-2, "beta2": 0.99, "epsilon": 1e-15, "l2_reg": 1e-6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "image", help="a colour picture, or a .npy file of [height, width, 3] bytes"
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    is_array = arguments.image.endswith(".npy")
    pixels = np.load(arguments.image) if is_array else read_data(arguments.image).values
    height, width, _ = pixels.shape
    rows, columns = np.indices((height, width)).reshape(2, -1)
    x = np.stack([(columns + 0.5) / width, (rows + 0.5) / height], -1).astype(np.float32)
    colours = pixels.reshape(-1, 3).astype(np.float32) / 255
    config = {name: FIELD[name] for name in ("encoding", "network")}
    config |= {"loss": {"otype": "RelativeL2"}, "optimizer": ADAM}

    for run in range(arguments.runs):
        trainer = tinyenc.Trainer(2, 3, config, device=arguments.device)
        generator = np.random.default_rng(run)
        for _ in range(N_STEPS):
            chosen = generator.integers(len(x), size=FIELD["n_points"])
            trainer.step(x.take(chosen, 0), colours.take(chosen, 0))
        error = np.square(trainer.predict(x) - colours).mean()
        print(f"{-10 * np.log10(error):.2f} dB, with {trainer.n_skipped_steps} steps skipped")


if __name__ == "__main__":
    main()
