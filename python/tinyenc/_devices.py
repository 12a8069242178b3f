from typing import Any

from tinyenc import _core


def devices() -> dict[str, dict[str, Any]]:
    """What this machine can compute on.

    "cpu" has the instruction set in use (`path`), all that could be (`paths`), and `n_threads`.
    "cuda" has `driver_version`, `nvrtc_version`, `cache_directory`, `gpus`, and as `problem` why
    CUDA cannot be used, which is empty if it can. A GPU has `name`, `compute_capability` (90 for
    sm_90), and `free_memory`, `total_memory` and `shared_memory` in bytes.
    """
    return {"cpu": _core.cpu_info(), "cuda": _core.cuda_info()}
