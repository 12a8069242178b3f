"""Draws the speed-ups of whole models on a GPU: `chart.py MODELS.json STEPS.json OUT.png`.

The two files come from `models.py --json` and `step.py --json`.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {"infer": "inference", "train": "forward and backward", "step": "a step of the trainer"}


def draw(rows: list[dict], path: str) -> None:
    names = list(dict.fromkeys(row["workload"] for row in rows if row["step"] in TITLES))
    figure, panels = plt.subplots(
        1, len(TITLES), sharey=True, figsize=(10, 1.2 + 0.27 * len(names)), layout="constrained"
    )
    for panel, (step, title) in zip(panels, TITLES.items(), strict=True):
        own = [row for row in rows if row["step"] == step]
        places = [names.index(row["workload"]) for row in own]
        bars = panel.barh(places, [row["recorded_us"] / row["us"] for row in own], color="#0072b2")
        panel.bar_label(bars, fmt="%.1f", padding=3)
        panel.margins(x=0.1)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=title, xlabel="tiny-cuda-nn's time over tinyenc's")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    draw(
        [row for file in sys.argv[1:3] for row in json.loads(Path(file).read_bytes())], sys.argv[3]
    )
