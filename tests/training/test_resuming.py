import msgpack
import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
import vectors
from checkpoint.files import description_of
from tinyenc.checkpoint import _container
from tinyenc.checkpoint._tensor import Tensor
from training.common import (
    ADAM,
    GRID,
    NOVOGRAD,
    SGD,
    STACKS,
    batch,
    composite,
    config_with,
    wrapped,
)
from vectors import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:.*(parameters over|legacy_indexing)")


def trained(config, n_steps=5, **options):
    trainer = tinyenc.Trainer(2, 3, config, **options)
    for step in range(n_steps):
        trainer.step(*batch(step))
    return trainer


@pytest.mark.parametrize("name", STACKS)
def test_a_resumed_run_has_the_bits_of_one_that_never_stopped(name, device, tmp_path):
    options = {"device": device, "deterministic": True}
    trainer = trained(config_with(STACKS[name]), **options)
    trainer.step(batch(0)[0], batch(0)[1] * np.inf)
    trainer.save(tmp_path / "middle")
    resumed = tinyenc.Trainer.load(tmp_path / "middle", **options)
    for step in range(5, 12):
        assert resumed.step(*batch(step)) == trainer.step(*batch(step))
    trainer.save(tmp_path / "straight")
    resumed.save(tmp_path / "resumed")
    assert (tmp_path / "straight").read_bytes() == (tmp_path / "resumed").read_bytes()
    assert (resumed.n_steps, resumed.n_skipped_steps) == (12, 1)


def test_every_loader_opens_a_trainers_file(tmp_path, device):
    trainer, path, x = trained(config_with(STACKS["usual"])), tmp_path / "run", batch(9)[0]
    trainer.update_hyperparams({"optimizer": {"decay": 0.5}})
    trainer.save(path, metadata={"scene": "fox"})
    model, params = tinyenc.load_model(path)
    assert model == trainer.model and np.array_equal(params, trainer.inference_params)
    assert np.array_equal(tinyenc.load(path)[1], params[512:])
    assert tinyenc.read_metadata(path) == {"scene": "fox"}
    assert np.array_equal(
        tcnn.load(path, device="cpu")(torch.tensor(x)).detach(), trainer.predict(x)
    )
    in_pytorch = tcnn.Trainer.load(path, device=device)
    assert np.array_equal(in_pytorch.params.cpu(), trainer.params)
    assert in_pytorch.hyperparams() == trainer.hyperparams()
    with pytest.raises(tinyenc.CheckpointError, match="optimizer: the config differs"):
        tinyenc.Trainer.load(path, config=config_with(STACKS["usual"]))


def test_a_model_alone_starts_a_fresh_optimizer(tmp_path):
    trainer = trained(config_with())
    tinyenc.save(tmp_path / "model", trainer.model, trainer.params)
    with pytest.warns(tinyenc.ConfigWarning, match="starts with a fresh one"):
        loaded = tinyenc.Trainer.load(tmp_path / "model", config={"loss": {}, "optimizer": SGD})
    assert np.array_equal(loaded.params, trainer.params) and loaded.n_steps == 0
    tinyenc.save(tmp_path / "table", trainer.model.encoding, trainer.params[512:])
    with pytest.raises(tinyenc.CheckpointError, match="only an encoding"):
        tinyenc.Trainer.load(tmp_path / "table")


def test_damaged_state_is_refused(tmp_path):
    trained(config_with()).save(path := tmp_path / "run")
    description = description_of(path)
    data = bytearray(path.read_bytes())
    data[-5] ^= 1
    path.write_bytes(data)
    for load in tinyenc.Trainer.load, tinyenc.load_model:
        with pytest.raises(tinyenc.CheckpointError, match="damaged"):
            load(path)

    del description["crc32"], description["format_version"]
    size = description["training"]["arrays"]["optimizer.first_moments"]
    description["training"]["arrays"] = {}
    _container.write(path, description, {"params": Tensor.of("", np.zeros(size, np.float32))})
    with pytest.raises(tinyenc.CheckpointError, match=r"of optimizer\.first_moments, got none"):
        tinyenc.Trainer.load(path)


@pytest.mark.parametrize("name", vectors.names("trainers"))
def test_resuming_from_tiny_cuda_nn(name, device):
    meta, data = vectors.load(name, "trainers")
    trainer = tinyenc.Trainer.load(vectors.DATA / f"trainers/{name}.msgpack", device=device, **meta)
    np.testing.assert_allclose(trainer.predict(data["x"]), data["y"], rtol=0, atol=5e-3)
    assert trainer.n_steps == 200
    dims = meta["n_input_dims"], meta["n_output_dims"]
    losses = [float(trainer.step(*batch(step, *dims))) for step in range(200, 210)]
    np.testing.assert_allclose(losses, data["resumed_losses"], rtol=0.01)


def test_the_files_rates_replace_the_configs_and_its_optimizer_must_match():
    meta, _ = vectors.load("grid-ema", "trainers")
    path, rule = (
        vectors.DATA / "trainers/grid-ema.msgpack",
        meta["config"]["optimizer"]["nested"]["nested"],
    )
    rule["learning_rate"] = 5
    found = tinyenc.Trainer.load(path, **meta).hyperparams()["optimizer"]["nested"]["nested"]
    assert found["learning_rate"] == pytest.approx(0.001089)
    with pytest.raises(tinyenc.CheckpointError, match="pass n_output_dims="):
        tinyenc.Trainer.load(path, config=meta["config"], n_input_dims=3)
    meta["config"]["optimizer"] = ADAM
    with pytest.raises(tinyenc.CheckpointError, match="base_learning_rate of Adam's state"):
        tinyenc.Trainer.load(path, **meta)


def write_foreign(path, params, state, **document):
    trainer = {"n_params": len(params), "params_type": "float", "params_binary": params.tobytes()}
    trainer["optimizer"] = state
    if document:
        trainer = document | {"snapshot": trainer | {"mode": "image"}}
    path.write_bytes(msgpack.packb(trainer))


def adam_state(first_moments, second_moments, n_steps):
    return {
        "current_step": n_steps,
        "base_learning_rate": 0.01,
        "first_moments_binary": first_moments.tobytes(),
        "second_moments_binary": second_moments.tobytes(),
    }


def test_the_state_of_the_rarer_optimizers(tmp_path):
    """The file is written here from a run of ours, in the layout that tiny-cuda-nn uses."""
    n_table = tinyenc.create(2, GRID).n_params
    batched = wrapped("Batched", wrapped("Lookahead", SGD, n_steps=2), batch_size_multiplier=2)
    optimizer = composite((512, NOVOGRAD), (n_table, wrapped("Average", batched, n_samples=8)))
    trainer = trained(config := config_with(optimizer))

    def array(entry, name):
        return trainer._read(f"optimizer.nested[{entry}].{name}")

    novograd = {"current_step": 5, "base_learning_rate": 0.02} | {
        f"{name}_binary": array(0, name).tobytes()
        for name in ("first_moments", "per_layer_second_moments")
    }
    lookahead = {
        "weights_lookahead_binary": array(1, "nested.nested.weights_lookahead").tobytes(),
        "nested": {"current_step": 2, "learning_rate": 0.05},
    }
    mean = array(1, "nested.summed_gradients") / 2
    average = {
        "weights_samples_binary": array(1, "weights_samples").tobytes(),
        "nested": {
            "current_step": 5,
            "averaged_gradients_binary": mean.tobytes(),
            "nested": lookahead,
        },
    }
    write_foreign(tmp_path / "run", trainer.params, {"nested": [novograd, average]})
    resumed = tinyenc.Trainer.load(tmp_path / "run", config=config, n_input_dims=2, n_output_dims=3)
    for step in range(5, 10):
        assert resumed.step(*batch(step)) == trainer.step(*batch(step))
    assert_close(resumed.inference_params, trainer.inference_params, 1e-6)


def test_old_padding_moves_the_state_with_the_parameters(tmp_path):
    """Padded to 8, the matrices are 16 x 8 and 8 x 16."""
    values = np.arange(1, 257 + tinyenc.create(2, GRID).n_params, dtype=np.float32)
    write_foreign(tmp_path / "old", values, adam_state(2 * values, 3 * values, 7))
    config = config_with() | {"padding": 8}
    trainer = tinyenc.Trainer.load(tmp_path / "old", config=config, n_input_dims=2, n_output_dims=3)
    assert np.count_nonzero(trainer.params) == len(values) == trainer.model.n_params - 256
    assert np.array_equal(trainer._read("optimizer.second_moments"), 3 * trainer.params)


def test_a_snapshot_of_instant_ngp_brings_its_own_config(tmp_path):
    config = config_with(loss="MAPE", encoding=GRID | {"per_level_scale": 2.0})
    params = trained(config).params
    write_foreign(tmp_path / "snapshot", params, adam_state(params, params**2, 7), **config)
    trainer = tinyenc.Trainer.load(tmp_path / "snapshot")
    assert trainer.n_steps == 7 and trainer.hyperparams()["loss"] == {"otype": "Mape"}
    assert np.array_equal(trainer._read("optimizer.first_moments"), params)
