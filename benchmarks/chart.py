"""Draws the speed-ups that `speed.py --json` measured on a GPU: `chart.py RESULTS.json OUT.png`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

STEPS = ("infer", "train", "eikonal")
COLOURS = {"float16": "#0072b2", "float32": "#e69f00"}


def draw(rows: list[dict], path: str) -> None:
    names = list(dict.fromkeys(row["workload"] for row in rows))
    figure, panels = plt.subplots(
        1, len(STEPS), sharey=True, figsize=(10, 1 + 0.3 * len(names)), layout="constrained"
    )
    for panel, step in zip(panels, STEPS, strict=True):
        for shift, (dtype, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
            own = [row for row in rows if (row["step"], row["dtype"]) == (step, dtype)]
            places = np.array([names.index(row["workload"]) for row in own]) + shift
            eager, graph = ([r["baseline_us"] / r[k] for r in own] for k in ("us", "graph_us"))
            panel.barh(places, eager, 0.38, color=colour, label=f"{dtype} output")
            panel.plot(graph, places, "k|", markersize=7)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=step, xlabel="tiny-cuda-nn's time over tinyenc's")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].plot([], [], "k|", label="tinyenc as a CUDA graph")
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    rows = json.loads(Path(sys.argv[1]).read_bytes())
    # The host bounds a small batch, so its baseline from another machine says nothing.
    draw([r for r in rows if r["baseline"] != "none" and r["workload"] != "ngp-small"], sys.argv[2])
