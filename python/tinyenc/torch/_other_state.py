"""The state that users add to one of our modules, for which its own file has no place."""

import re
from collections.abc import Collection

import torch

_PARAMETRIZATION = re.compile(r"\bparametrizations\.(\w+)\..*")


def refuse_other_state(
    module: torch.nn.Module, saved: Collection[str], *, values_suffice: bool = True
) -> None:
    """With `values_suffice`, what a parametrization computes stands for its own tensors."""
    others = [
        name
        for name in module.state_dict()
        if (_PARAMETRIZATION.sub(r"\1", name) if values_suffice else name) not in saved
    ]
    if others:
        raise ValueError(
            f"the file of one module has no place for this {type(module).__name__}'s "
            f"{', '.join(others[:8])}{', ...' * (len(others) > 8)}; save it as a field, with "
            'tinyenc.torch.save(path, {"model": module})'
        )
