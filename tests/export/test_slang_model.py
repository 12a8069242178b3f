"""The whole model's Slang module on Vulkan, against the library."""

import numpy as np
import pytest
import torch

from export.shader import Shader
from export.whole_models import case_of, chosen
from models.model_cases import ModelCase, mlp
from reference.network import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("ignore::tinyenc.ConfigWarning")


def compare(case, shader, is_frozen=False):
    inputs = case.inputs(torch.float32, n_points=45, moves_params=True)
    x, params, dy, v, w = (inputs[key].numpy() for key in ("x", "params", "dy", "v", "w"))
    model, found = case.model, vars(shader(x, dy, v, w))
    expected = {
        "y": model.forward(x, params),
        "tangent": model.jvp(x, params, dx=v, dparams=None if is_frozen else w),
        **model.backward(x, params, dy)._asdict(),
    }
    if is_frozen:
        assert not found.pop("dparams").any()
    tensors = ({key: torch.tensor(each[key]) for key in found} for each in (found, expected))
    case.assert_close(*tensors, torch.float32)


@pytest.fixture
def export(vulkan, tmp_path):
    def export(name, **options):
        case = case_of(name)
        return case, Shader(vulkan, tmp_path, case.model, np.float32(case.parameters(1)), **options)

    return export


@pytest.mark.parametrize(
    "name", chosen("lod-hard", "lod-soft", "identity", "one-blob", "skips-in-units")
)
def test_the_value_and_every_derivative_agree_with_the_library(export, name):
    compare(*export(name))


@pytest.mark.parametrize("first", range(0, len(ACTIVATIONS), 2))
def test_every_activation(vulkan, tmp_path, first):
    """Two share a shader, which is slow to compile."""
    case = ModelCase(2, 3, {"otype": "Identity"}, mlp([4], *list(ACTIVATIONS)[first : first + 2]))
    compare(case, Shader(vulkan, tmp_path, case.model, np.float32(case.parameters(1))))


def test_frozen_parameters_need_no_gradient_buffer(export):
    compare(*export("triangle-wave", entry_point="frozen"), is_frozen=True)


def test_sums_over_a_wave_lose_no_gradient(vulkan, slangpy, export):
    if not vulkan.has_feature(slangpy.Feature.wave_ops):
        pytest.skip("this device has no wave operations")
    compare(*export("frequency", defines={"TINYENC_WAVE_SUMS": "1"}))
