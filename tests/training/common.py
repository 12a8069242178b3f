"""Configs and data that the tests of training share."""

import numpy as np

ADAM = {"otype": "Adam", "learning_rate": 0.01, "beta2": 0.99, "epsilon": 1e-15, "l2_reg": 1e-6}
GRID = {"otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 9, "base_resolution": 4}
NETWORK = {"otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1}
N_NETWORK_PARAMS = 512


def wrapped(otype, nested=ADAM, **keys):
    return {"otype": otype, "nested": nested, **keys}


def composite(*entries):
    nested = [entry | {"n_params_to_optimize": share} for share, entry in entries]
    return {"otype": "Composite", "nested": nested}


DECAY = wrapped("ExponentialDecay", decay_start=2, decay_interval=3, decay_base=0.5)
NOVOGRAD = {"otype": "Novograd", "learning_rate": 0.02, "beta2": 0.9, "relative_decay": 0.1}
SGD = {"otype": "SGD", "learning_rate": 0.05, "l2_reg": 0.01}
# Each has two matrices of 256 values in mind, and then at least 128 values of a table.
STACKS = {
    "adam": ADAM,
    "usual": wrapped("Ema", DECAY, decay=0.9),
    "novograd": NOVOGRAD,
    "average": wrapped("Average", n_samples=4),
    "two-decays": wrapped("ExponentialDecay", DECAY, decay_start=0, decay_interval=5),
    "every-wrapper": wrapped(
        "EMA",
        wrapped(
            "Batched",
            wrapped("Lookahead", wrapped("Average", NOVOGRAD, n_samples=2), n_steps=2, alpha=0.3),
            batch_size_multiplier=2,
        ),
        decay=0.8,
    ),
    "uneven-composite": wrapped(
        "ExponentialDecay",
        composite((256, wrapped("EMA", SGD)), (259, DECAY), (101, wrapped("Lookahead", n_steps=3))),
        decay_start=4,
        decay_base=0.7,
    ),
}


def config_with(optimizer=ADAM, loss="L2", **sections):
    model = {"encoding": GRID, "network": NETWORK}
    return {"loss": {"otype": loss}, "optimizer": optimizer, **model, **sections}


def batch(step, n_inputs=2, n_outputs=3, n_points=1024):
    """The data of the recorded training runs."""
    size = n_points * n_inputs
    h = (np.arange(step * size, (step + 1) * size, dtype=np.uint32) + 1) * np.uint32(2654435761)
    h = (h ^ (h >> 15)) * np.uint32(2246822519)
    x = ((h >> 8) / 2**24).reshape(n_points, n_inputs)
    k = np.arange(n_outputs)
    target = 0.5 + 0.4 * np.sin(
        7 * (k + 1) * x[:, k % n_inputs] + 11 * x[:, (k + 1) % n_inputs] ** 2
    )
    return x.astype(np.float32), target.astype(np.float32)
