"""Times `tinyenc validate`, start-up included: python benchmarks/validate.py"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

N_RUNS = 5
HUGE = {"otype": "Permuto", "n_levels": 30, "log2_hashmap_size": 26, "per_level_scale": 1.2}
USUAL = {
    "encoding": {"otype": "HashGrid", "n_levels": 16, "per_level_scale": 1.447},
    "network": {"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2},
    "optimizer": {"otype": "Adam", "learning_rate": 0.01},
}


def measure(files: list[Path]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the peak memory in MB."""
    command = [sys.executable, "-m", "tinyenc", "validate", *files]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    process = os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet)
    _, status, usage = os.wait4(process, 0)
    if status != 0:
        sys.exit("tinyenc validate failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e6


def main() -> None:
    cases = {
        "4.03 billion parameters": (HUGE, "json", 1),
        "1,000 JSON files": (USUAL, "json", 1000),
        "1,000 YAML files": (USUAL, "yaml", 1000),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (config, suffix, count) in cases.items():
            files = [Path(folder, f"{i}.{suffix}") for i in range(count)]
            for file in files:
                file.write_text(json.dumps(config, indent=2))
            wall, cpu, peak = min(measure(files) for _ in range(N_RUNS))
            print(f"{name}: {wall:.2f} s ({cpu:.2f} s of CPU), {peak:.0f} MB")


if __name__ == "__main__":
    main()
