"""Points split between CPU devices, in each of JAX's ways."""

import functools
import re

import pytest

import samples
import tinyenc
from portable.in_jax import MODEL, PARAMS, assert_close, jax, jit, uniform
from tinyenc.jax import apply

P, AxisType = jax.sharding.PartitionSpec, jax.sharding.AxisType
X = uniform(6, 10, 3)


def loss(x, params, **options):
    """It takes the output, the gradient in x, and so every kind of native call."""
    y, pull_back = jax.vjp(lambda x: apply(MODEL, x, params, **options), x)
    return (y**2).sum() + (pull_back(y)[0] ** 2).sum()


step = jax.value_and_grad(loss, (0, 1))


@functools.cache
def expected():
    return jax.device_get(jit(step)(X, PARAMS))


def two_devices(kind):
    return jax.set_mesh(jax.make_mesh((2,), ("data",), (kind,), devices=jax.devices("cpu")[:2]))


def shapes_of_x(program):
    return set(re.findall(r'"tinyenc_cpu", operand_layout_constraints={f32\[([\d,]+)\]', program))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize(
    ("of_x", "of_params", "shard"),
    [(P("data"), P(), "3,10,3"), (P(None, "data"), P("data"), "6,5,3"), (P(), P(), "6,10,3")],
)
def test_each_device_takes_its_own_points(kind, of_x, of_params, shard):
    wanted = expected()
    with two_devices(kind):
        point = jax.device_put(X, of_x), jax.device_put(PARAMS, of_params)
        compiled = jit(step).lower(*point).compile()
        found = compiled(*point)
    assert_close(found, wanted)
    assert shapes_of_x(compiled.as_text()) == {shard}
    assert found[1][0].sharding.is_equivalent_to(point[0].sharding, 3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_the_portable_route_is_split_too(kind):
    def third_order(x, params, **options):
        return jax.grad(lambda x: (jax.grad(loss)(x, params, **options) ** 2).sum())(x)

    wanted = jax.device_get(jit(third_order)(X, PARAMS))
    with two_devices(kind):
        point = jax.device_put(X, P("data")), jax.device_put(PARAMS, P())
        assert_close(jit(third_order)(*point), wanted, 1e-4)
        found = jit(functools.partial(step, portable=True))(*point)
    assert_close(found, expected())


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_vmap_over_a_split_axis(kind):
    normals = jax.vmap(jax.jacfwd(functools.partial(apply, MODEL)), (0, None))
    wanted = jax.device_get(jit(normals)(X[0], PARAMS))
    with two_devices(kind):
        assert_close(jit(normals)(jax.device_put(X[0], P("data")), PARAMS), wanted)


@pytest.mark.parametrize("portable", [False, True])
def test_shard_map_sums_the_gradient_of_shared_parameters(portable):
    def total(x, params):
        return jax.lax.psum(loss(x, params, portable=portable), "data")

    wanted = expected()
    with two_devices(AxisType.Auto):
        mapped = jax.shard_map(total, in_specs=(P("data"), P()), out_specs=P())
        assert_close(jit(jax.value_and_grad(mapped, (0, 1)))(X, PARAMS), wanted)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_an_array_may_bring_its_own_mesh(kind):
    mesh = jax.make_mesh((2,), ("data",), (kind,), devices=jax.devices("cpu")[:2])
    x = jax.device_put(X, jax.NamedSharding(mesh, P("data")))
    for portable in False, True:
        y = jit(functools.partial(apply, MODEL, portable=portable))(x, PARAMS)
        assert y.sharding.is_equivalent_to(x.sharding, 3)
        assert_close(y, MODEL.forward(X, PARAMS))


def test_without_the_private_interface_every_device_takes_all_the_points(monkeypatch):
    wanted = expected()
    monkeypatch.setattr("tinyenc.jax._primitive._CAN_SPLIT", False)
    with two_devices(AxisType.Auto):
        assert_close(
            jit(jax.grad(loss, 1))(jax.device_put(X[::-1], P("data")), PARAMS), wanted[1][1]
        )


def test_pmap():
    found = jax.pmap(jax.grad(loss, 1), in_axes=(0, None), devices=jax.devices("cpu")[:2])
    assert_close(found(X.reshape(2, -1, 3), PARAMS).sum(0), expected()[1][1])


SMALL = tinyenc.create_model(
    2,
    2,
    {
        "encoding": samples.grid(interpolation="Smoothstep", n_levels=1),
        "network": {"n_hidden_layers": 0, "output_activation": "Tanh"},
    },
)
POINTS, ENSEMBLE = uniform(4, 4, 2), uniform(4, SMALL.n_params, seed=1) / 4


def check_on_four_devices(use, kind, of_x, params, of_params, portable=False):
    """`use(field)` gives on a mesh what the portable route gives on one device."""
    wanted = jax.device_get(
        jit(use(functools.partial(apply, SMALL, portable=True)))(POINTS, params)
    )
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), (kind, kind), devices=jax.devices("cpu"))):
        point = jax.device_put(POINTS, of_x), jax.device_put(params, of_params)
        compiled = (
            jit(use(functools.partial(apply, SMALL, portable=portable))).lower(*point).compile()
        )
        assert_close(jax.device_get(compiled(*point)), wanted, 1e-4)
    return shapes_of_x(compiled.as_text())


def squared(f):
    return lambda *point: (f(*point) ** 2).sum()


def gradients(f):
    return jax.grad(squared(f), (0, 1))


def per_model(f):
    return jax.vmap(f, (None, 0))


def per_sample(f):
    return jax.vmap(f, (0, None))


@pytest.mark.parametrize(
    ("points", "of_x", "shard"),
    [
        (lambda x: x[1:, 1:], P("b", "a"), "2,2,2"),
        # The last device gets nothing but padding.
        (lambda x: jax.numpy.concatenate([x, x[:1]]), P(("b", "a")), "2,4,2"),
    ],
)
def test_the_devices_need_not_divide_the_points(points, of_x, shard):
    def use(field):
        def weighted(x, params):  # XLA's padding makes this weight infinite.
            return field(x, params) / x[..., :1]

        def objective(x, params):
            x = points(x) + 0.5
            return squared(weighted)(x, params) + squared(jax.grad(squared(field)))(x, params)

        return jax.grad(objective, (0, 1))

    assert check_on_four_devices(use, AxisType.Auto, of_x, ENSEMBLE[0], P()) == {shard}


def test_the_devices_need_not_divide_an_ensemble():
    def use(field):
        return gradients(lambda x, params: jax.vmap(field)(x[1:, 1:], params[1:]))

    check_on_four_devices(use, AxisType.Auto, P("a", "b"), ENSEMBLE, P("a"))


def of_params(field):
    return jax.grad(squared(field), 1)


# Each has the sharding of x, that of an ensemble or None for one model, and the native calls' x.
MAPPINGS = {
    "ensemble": (lambda f: gradients(per_model(f)), P("b"), P("a"), "2,4,2"),
    "samples": (lambda f: gradients(per_sample(of_params(f))), P("a", "b"), None, "2,2,2 2,2"),
    "nested": (lambda f: per_model(per_sample(of_params(f))), P("b"), P("a"), "2,4,2 4,2"),
    "points outside": (lambda f: per_sample(per_model(f)), P("b"), P("a"), "2,4,2"),
}


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize("name", MAPPINGS)
def test_each_device_loops_over_its_share_of_a_vmap(name, kind):
    use, of_x, of_ensemble, shards = MAPPINGS[name]
    params = (ENSEMBLE[0], P()) if of_ensemble is None else (ENSEMBLE, of_ensemble)
    assert check_on_four_devices(use, kind, of_x, *params) == set(shards.split())


@pytest.mark.parametrize("portable", [False, True])
def test_shard_map_over_part_of_a_mesh(portable):
    def use(field):
        def mapped(x, params):
            if jax.sharding.get_abstract_mesh().empty:
                return field(x, params)
            specs = {"in_specs": (P("a"), P()), "out_specs": P("a")}
            return jax.shard_map(field, **specs, axis_names={"a"})(x, params)

        return gradients(mapped)

    check_on_four_devices(use, AxisType.Explicit, P("a", "b"), ENSEMBLE[0], P(), portable)


def test_an_ensemble_of_flax_modules():
    from flax import nnx

    from tinyenc.jax.flax import Module

    with two_devices(AxisType.Explicit):
        modules = nnx.vmap(lambda params: Module(SMALL, params))(
            jax.device_put(ENSEMBLE, P("data"))
        )
        found = nnx.jit(nnx.vmap(lambda module: module(POINTS)))(modules)
    assert_close(list(jax.device_get(found)), [SMALL.forward(POINTS, each) for each in ENSEMBLE])
