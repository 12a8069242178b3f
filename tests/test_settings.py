"""A setting that makes no sense is refused when it is made, and not at the next call or save."""

import copy
import math
import pickle
import warnings

import numpy as np
import pytest
import torch

import tinyenc
import tinyenc.torch as tcnn
from pytorch.common import model, points
from training.common import ADAM, GRID, config_with

NONSENSE = {
    "seed": [-1, 2**64, 1.5, "7", None],
    "dtype": ["float16", np.float32, torch.int32, []],
    "loss_scale": [0, -1, math.inf, math.nan, 1e39, 1e-46, "128", None, True, torch.ones(2)],
    "max_level": [math.nan, math.inf, 10**400, "0.5", True, [0.5], torch.ones(2), 1j],
    "n_input_dims": [4, None],
    "n_output_dims": [16, "2"],
    "jit_fusion": ["off", None],
    "params": [None, torch.nn.Parameter(torch.ones(3)), np.ones(3)],
}


@pytest.mark.parametrize("name", NONSENSE)
def test_a_module_refuses_nonsense_and_stays_as_it_was(name, tmp_path):
    module, x = model("cpu"), points(5, 3)
    expected = module(x)
    module.save(tmp_path / "before")
    for value in NONSENSE[name]:
        with pytest.raises((TypeError, ValueError, AttributeError), match=f"^{name}: "):
            setattr(module, name, value)
    module.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
    assert torch.equal(module(x), expected)


def test_numbers_of_other_libraries_are_saved_as_plain_ones(tmp_path):
    module = tcnn.Encoding(2, GRID, np.int64(3), device="cpu")
    module.save(tmp_path / "a")
    assert tcnn.load(tmp_path / "a", device="cpu").seed == 3
    module.seed, module.n_input_dims = np.uint64(2**64 - 1), np.int32(2)
    module.loss_scale, module.max_level = torch.tensor([64.0]), np.float16(0.5)
    module.save(tmp_path / "a")
    loaded = tcnn.load(tmp_path / "a", device="cpu")
    assert (loaded.seed, loaded.loss_scale, loaded.max_level) == (2**64 - 1, 64, 0.5)


@pytest.mark.parametrize("level", [4, np.int64(4), torch.tensor(4)])
def test_an_integer_max_level_warns_once_that_it_is_a_ratio(level, tmp_path):
    module, x = model("cpu"), points(5, 3)
    expected, encoding = module(x), tinyenc.create(3, GRID)
    with pytest.warns(UserWarning, match="max_level: this is a ratio, so 4 turns all") as caught:
        module.max_level = level
        encoding.forward(x.numpy(), encoding.init_params(), max_level=level)
    assert [warning.filename for warning in caught] == [__file__] * 2
    module.save(tmp_path / "a")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for other in (tcnn.load(tmp_path / "a", device="cpu"), copy.deepcopy(module)):
            assert torch.equal(other(x), expected)
        for module.max_level in (0, 1, 1.5, 2.0, None):
            pass


@pytest.mark.parametrize("level", [math.nan, "0.5", [0.5, 1]])
def test_a_call_refuses_a_max_level_that_is_no_ratio(level):
    encoding = tinyenc.create(2, GRID)
    with pytest.raises((TypeError, ValueError), match="max_level: expected a number"):
        encoding.forward(np.ones((1, 2)), encoding.init_params(), max_level=level)


def test_a_pickle_from_before_these_checks_opens():
    module = model("cpu")
    vars(module).update(_max_level=math.inf, seed=-1)
    assert torch.equal(pickle.loads(pickle.dumps(module))(points(5, 3)), model("cpu")(points(5, 3)))


def test_a_part_of_the_config_cannot_be_set():
    convolution = tcnn.ContinuousConv(2, 3, device="cpu")
    targets = [(model("cpu"), name) for name in ("encoding_config", "network_config")]
    for module, name in [*targets, (convolution, "normalize"), (convolution, "extent")]:
        with pytest.raises(AttributeError, match=f"{name}: a module reads its config when it is"):
            setattr(module, name, {})


def test_no_edit_makes_a_modules_config_differ_from_the_module():
    config = {"otype": "Composite", "nested": [dict(GRID)]}
    module = tcnn.Encoding(2, config, device="cpu")
    config["nested"][0]["n_levels"] = module.encoding_config["nested"][0]["n_levels"] = 7
    assert module.encoding_config == {"otype": "Composite", "nested": [GRID]}
    assert copy.deepcopy(module).encoding_config == module.encoding_config


def test_a_subclass_may_store_the_config_as_tiny_cuda_nn_does():
    class Grid(tcnn.Encoding):
        def __init__(self, config):
            self.encoding_config = dict(config)
            self.encoding_config["n_levels"] = 3
            super().__init__(2, self.encoding_config, device="cpu")
            self.encoding_config = config | {"n_levels": 3}

    assert len(Grid(GRID).levels) == 3
    assert Grid(GRID).encoding_config == GRID | {"n_levels": 3}


@pytest.mark.filterwarnings("error")
def test_a_subclass_may_have_attributes_of_its_own():
    class Layer(tcnn.ContinuousConv):
        pass

    class Run(tinyenc.Trainer):
        pass

    layer, run = Layer(2, 3, device="cpu"), Run(2, 3, config_with())
    layer.activation = run.activation = torch.relu
    assert layer.activation is run.activation


@pytest.mark.parametrize("kind", [tinyenc.Trainer, tcnn.Trainer])
def test_a_trainer_refuses_what_it_would_not_use(kind, device):
    trainer = kind(2, 3, config_with(), device=device)
    before = trainer.params
    for name in ("learning_rate", "max_level"):
        with pytest.raises(AttributeError, match=f"{name}: Trainer has no such setting"):
            setattr(trainer, name, 0.1)
    with pytest.raises(ValueError, match="params: expected finite values"):
        trainer.params = before + math.inf
    assert (trainer.params == before).all()


def test_an_optimizer_refuses_a_setting_that_it_would_not_use():
    optimizer = tinyenc.create_optimizer(ADAM, np.ones(3, np.float32))
    with pytest.raises(AttributeError, match=r"lr: .* update_hyperparams\(\) changes"):
        optimizer.lr = 0.1


@pytest.mark.cuda
def test_a_convolution_with_every_part_can_be_replicated():
    config = {"extent": 1, "use_dense_layer_for_center": True}
    module = tcnn.ContinuousConv(3, 2, config, device="cuda")
    (replica,), x = torch.nn.parallel.replicate(module, [0]), points(9, 3, device="cuda")
    torch.testing.assert_close(replica(x, x), module(x, x))
