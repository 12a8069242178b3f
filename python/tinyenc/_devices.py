from typing import Any

from tinyenc import _core


def devices() -> dict[str, dict[str, Any]]:
    """Describes what this machine can compute on, as `tinyenc info` does.

    It leaves no context on any GPU, and reports a problem where a call would raise one.

    Returns:
        A dict with the keys "cpu" and "cuda".

        "cpu" has the instruction set in use (`path`), all that could be used (`paths`), and
        `n_threads`.

        "cuda" has `driver_version`, `cache_directory`, the list `gpus`, and the `nvrtc_version`
        and `nvrtc_path` of the first usable GPU. Its `problem` says why no GPU can be used, and is
        empty if one can.

        A GPU has a `name`, a `compute_capability` (90 for sm_90), and its `free_memory`,
        `total_memory` and `shared_memory` in bytes. It also has its own `problem`, `nvrtc_version`
        and `nvrtc_path`, and the `target` that its kernels are compiled for, such as "sm_90".

    Examples:
        >>> gpus = tinyenc.devices()["cuda"]["gpus"]
        >>> usable = [gpu["name"] for gpu in gpus if not gpu["problem"]]
    """
    return {"cpu": _core.cpu_info(), "cuda": _core.cuda_info()}
