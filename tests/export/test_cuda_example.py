"""examples/cuda."""

import runpy
import shutil
from types import SimpleNamespace

import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
from export.header import nvcc, run
from export.pages import ROOT
from samples import grid

SOURCE = ROOT / "examples/cuda/sphere_trace.cu"


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(str(SOURCE.with_suffix(".py"))))


def test_the_kernel_compiles(tmp_path):
    network = {"n_neurons": 16, "n_hidden_layers": 1}
    model = tinyenc.create_model(3, 1, {"encoding": grid(n_levels=1), "network": network})
    tinyenc.export.cuda(tmp_path, model, model.init_params(), name="sdf")
    assert nvcc(SOURCE, tmp_path, 80).startswith(b"\x7fELF")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_header_compiles_for_the_host_too(tmp_path):
    model = tinyenc.create_model(3, 1, {"encoding": grid(n_levels=1), "network": {"n_neurons": 16}})
    tinyenc.export.cuda(tmp_path, model, model.init_params())
    (source := tmp_path / "user.cu").write_text('#include "model.cuh"\n')
    run("nvcc", "--Werror=all-warnings", "-c", source, "-o", tmp_path / "user.o")


class ExactRings:
    def __init__(self, example):
        self.distance = example.rings

    def __call__(self, x):
        return self.distance(x)

    @torch.enable_grad()
    def value_and_gradient(self, x):
        value = self(x.requires_grad_())
        return value, *torch.autograd.grad(value.sum(), x)


def test_the_march_in_pytorch_does_not_depend_on_when_rays_are_dropped(example):
    rays = example.camera_rays(33, 21, "cpu")
    first, second = (example.trace_with_module(ExactRings(example), rays, n) for n in (1, 8))
    assert torch.allclose(first, second, atol=1e-4)
    assert 0.1 < (first < 1).any(2).float().mean() < 0.5


@pytest.mark.cuda
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_both_kernels_draw_the_picture_of_the_module_and_of_the_true_shape(example, tmp_path):
    example.train(checkpoint := tmp_path / "rings.safetensors", example.TRAINING_STEPS)
    tracer = example.Tracer(checkpoint, tmp_path)
    rays = example.camera_rays(509, 381)  # Some warps reach past the edges.
    module = tcnn.load(checkpoint)
    module.load_state_dict({"params": tracer.params})
    is_covered = (example.trace_with_module(ExactRings(example), rays) < 1).any(2)
    for is_warp_wide in (True, False):
        module.dtype = torch.float16 if is_warp_wide else torch.float32
        picture, expected = tracer(rays, is_warp_wide), example.trace_with_module(module, rays)
        mean, share = example.differences(picture, expected)
        assert mean < 0.5 and share < 0.01, (is_warp_wide, mean, share)
        assert ((picture < 1).any(2) != is_covered).float().mean() < 0.01
