"""Points split between two CPU devices, in each of JAX's ways."""

import functools
import re

import pytest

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
