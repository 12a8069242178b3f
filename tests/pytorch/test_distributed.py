import datetime

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import tinyenc.torch as tcnn
from pytorch import common
from pytorch.common import assert_close, points


def modules(device):
    """With parameters, with a part that has none, and with none at all."""
    waves = {"otype": "Frequency", "n_frequencies": 1}
    options = {"dtype": torch.float32, "device": device}
    return [
        common.model(device),
        torch.nn.Sequential(tcnn.Encoding(3, waves, **options), tcnn.Network(6, 1, {}, **options)),
        tcnn.Encoding(3, waves, **options),
    ]


def gradients(module, x):
    for _ in range(3):  # DDP reports a parameter with no gradient only on the step after.
        module.zero_grad()
        y = module(x.requires_grad_())
        (normals,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        (y.square().mean() + normals.square().mean()).backward()
    return [params.grad for params in module.parameters()]


def work(rank, folder, device):
    store, timeout = (folder / "store").as_uri(), datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", store, timeout, world_size=2, rank=rank)
    x = points(2, 32, 3, device=device)[rank]
    found = [gradients(DistributedDataParallel(module), x) for module in modules(device)]
    torch.save(found, folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_processes_give_the_gradient_of_the_joined_batch(
    device, tmp_path, monkeypatch, request
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.syspath_prepend(request.config.rootpath)  # The processes import this file.
    torch.multiprocessing.spawn(work, (tmp_path, device), nprocs=2)
    expected = [gradients(module, points(64, 3, device=device)) for module in modules(device)]
    for rank in range(2):
        assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, 1e-4)
