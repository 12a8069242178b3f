"""Training in several processes, which meet through a file and the loopback interface."""

import datetime

import numpy as np
import pytest
import torch
import torch.distributed as dist

import tinyenc.torch as tcnn
from training.common import ADAM, GRID, NETWORK, batch, config_with, wrapped
from vectors import assert_close

# With a tiny epsilon, Adam would turn the rounding of a sum near 0 into a whole step.
OPTIMIZER = wrapped("EMA", ADAM | {"epsilon": 1e-6})
# Where the first process's part of each batch ends. It has half, less, and none.
CUTS = [512, 512, 100, 0, 512]


def join(backend, rank, world_size, folder):
    store, timeout = (folder / "store").as_uri(), datetime.timedelta(seconds=120)
    dist.init_process_group(backend, store, timeout, world_size=world_size, rank=rank)


def leave():
    # Older releases of Gloo can hang if a group is destroyed while it still holds a tensor.
    dist.barrier()
    dist.destroy_process_group()


@pytest.fixture
def spawn(tmp_path, monkeypatch, request):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    monkeypatch.syspath_prepend(request.config.rootpath)  # The processes import this file.
    return lambda work, count, *args: torch.multiprocessing.spawn(work, (tmp_path, *args), count)


def train(device, part_of, seed=1337, group=None):
    config = config_with(OPTIMIZER)
    options = {"device": device, "dtype": torch.float32, "process_group": group}
    trainer = tcnn.Trainer(2, 3, config, seed=seed, **options)
    losses = []
    for step, cut in enumerate(CUTS):
        x, target = (torch.tensor(array, device=device) for array in batch(step))
        if step == 1:
            target[1000] = torch.nan
        losses.append(trainer.step(x[part_of(cut)], target[part_of(cut)]).item())
    return losses, trainer.inference_params.cpu(), trainer.n_skipped_steps


def train_on_parts(rank, folder, device, backend, world_size):
    join(backend, rank, world_size, folder)

    def part_of(cut):
        return slice(None) if world_size == 1 else slice(cut, None) if rank else slice(cut)

    # Every process starts from the parameters of the first.
    torch.save(train(device, part_of, 1337 + rank, dist.group.WORLD), folder / f"{rank}.pt")
    if world_size > 1:
        assert_differences_are_refused(rank, folder / f"{rank}.safetensors", device)
    leave()


def assert_differences_are_refused(rank, path, device):
    options = {"device": device, "process_group": dist.group.WORLD}
    x, target = (torch.tensor(array, device=device) for array in batch(0))
    with pytest.raises(ValueError, match="the same config in every process"):
        tcnn.Trainer(2, 3, config_with(ADAM | {"learning_rate": rank}), **options)

    alone = tcnn.Trainer(2, 3, config_with(), device=device)
    for _ in range(1 + rank):
        alone.step(x, target)
    alone.save(path)
    with pytest.raises(ValueError, match=r"the same file .* rank 1 differs"):
        tcnn.Trainer.load(path, **options)

    for change in [
        lambda trainer: trainer.update_hyperparams({"optimizer": {"learning_rate": 0.5}}),
        lambda trainer: setattr(trainer, "params", trainer.params / 2),
    ]:
        trainer = tcnn.Trainer.load(path.with_stem("0"), **options)
        if rank == 0:
            change(trainer)
        with pytest.raises(RuntimeError, match="trainers differ"):
            for _ in range(32):
                trainer.step(x, target).item()
            trainer.step(x, target)
        if rank == 1:
            change(trainer)
        assert trainer.step(x, target).isfinite() and trainer.n_steps == 2


@pytest.mark.parametrize(
    ("device", "backend", "world_size"),
    [
        ("cpu", "gloo", 2),
        pytest.param("cuda", "gloo", 2, marks=pytest.mark.cuda),
        pytest.param("cuda", "nccl", 1, marks=pytest.mark.cuda),
    ],
)
def test_processes_follow_one_that_has_the_whole_batch(
    device, backend, world_size, spawn, tmp_path
):
    spawn(train_on_parts, world_size, device, backend, world_size)
    losses, params, _ = train(device, lambda cut: slice(None))
    results = [torch.load(tmp_path / f"{rank}.pt") for rank in range(world_size)]
    for found_losses, found_params, n_skipped in results:
        np.testing.assert_allclose(found_losses, losses, rtol=1e-5)
        assert_close(found_params, params.numpy(), 1e-5)
        assert torch.equal(found_params, results[0][1]) and n_skipped == 1


class Field(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        torch.manual_seed(0)
        options = {"device": device, "dtype": torch.float32}
        # The second process's shard starts inside the matrices.
        network = NETWORK | {"n_neurons": 64, "n_hidden_layers": 2}
        self.base = tcnn.NetworkWithInputEncoding(3, 16, GRID, network, **options)
        self.directions = tcnn.Encoding(3, {"otype": "SphericalHarmonics", "degree": 4}, **options)
        self.head = torch.nn.Linear(16, 1).to(device)

    def forward(self, x):
        return self.head(self.base(x) * self.directions(x))


def fit(field, optimizer, steps, part, device):
    for step in steps:
        x, target = (torch.tensor(array[part], device=device) for array in batch(step, 3, 1, 16))
        optimizer.zero_grad()
        tcnn.Loss({"otype": "L2"})(field(x), target).backward()
        optimizer.step()


@torch.no_grad()
def outputs_around_inference(field, optimizer, device):
    x = torch.tensor(batch(0, 3, 1, 16)[0], device=device)
    before = field(x)
    with optimizer.inference_params():
        inside = field(x)
    return torch.cat([before, inside, field(x)]).cpu()


def fit_sharded(rank, folder, device, backend, world_size):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    join(backend, rank, world_size, folder)
    mesh, part = init_device_mesh(device, (world_size,)), slice(rank, None, world_size)
    field = fully_shard(Field(device), mesh=mesh)
    optimizer = tcnn.Optimizer(field, OPTIMIZER)
    fit(field, optimizer, range(2), part, device)
    state = dict(zip(("model", "optimizer"), get_state_dict(field, optimizer), strict=True))
    dcp.save(state, checkpoint_id=folder / "sharded")

    field = fully_shard(Field("meta"), mesh=mesh).to_empty(device=device)
    field.base.reset_parameters()
    assert torch.equal(field.base.params.full_tensor(), Field(device).base.params)
    optimizer = tcnn.Optimizer(field, OPTIMIZER)
    state = dict(zip(("model", "optimizer"), get_state_dict(field, optimizer), strict=True))
    dcp.load(state, checkpoint_id=folder / "sharded")
    set_state_dict(
        field, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    fit(field, optimizer, range(2, 4), part, device)
    with optimizer.inference_params():
        field.base.save(folder / "base.safetensors")
    torch.save(outputs_around_inference(field, optimizer, device), folder / f"{rank}.pt")
    unsharded = Field(device)
    too_early = tcnn.Optimizer(unsharded, OPTIMIZER)
    with pytest.raises(RuntimeError, match="make the optimizer after sharding"):
        fit(fully_shard(unsharded, mesh=mesh), too_early, range(1), part, device)
    field.reshard()
    with pytest.raises(ValueError, match="Novograd cannot train sharded parameters"):
        tcnn.Optimizer(field, {"otype": "Novograd"})
    leave()


@pytest.mark.skipif(torch.__version__ < "2.6", reason="FSDP2 came with PyTorch 2.6")
@pytest.mark.parametrize(
    ("device", "backend", "world_size"),
    [("cpu", "gloo", 2), pytest.param("cuda", "nccl", 1, marks=pytest.mark.cuda)],
)
def test_a_sharded_module_trains_resumes_and_saves(device, backend, world_size, spawn, tmp_path):
    spawn(fit_sharded, world_size, device, backend, world_size)
    field = Field(device)
    optimizer = tcnn.Optimizer(field, OPTIMIZER)
    fit(field, optimizer, range(4), slice(None), device)
    expected = outputs_around_inference(field, optimizer, device)
    assert_close(torch.load(tmp_path / "0.pt"), expected.numpy(), 1e-4)
    found = tcnn.load(tmp_path / "base.safetensors", device="cpu").params.detach()
    with optimizer.inference_params():
        assert_close(found, field.base.params.numpy(force=True), 1e-4)
