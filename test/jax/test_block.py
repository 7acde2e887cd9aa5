"""`moe` and `experts`, beside a gather and einsums."""

import functools
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

import gg
import gg.jax
from arrays import assert_close, host_mesh, normal, with_gradients

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
IDS = np.random.default_rng(0).integers(-1, 4, (10, 2)).astype(np.int32)
einsum = functools.partial(jnp.einsum, precision="highest")


def swiglu(h):
    gate, up = jnp.split(h, 2, -1)
    return jax.nn.silu(gate) * up


def plain(x, ids, weights, w_up, w_down, bias_up=None, bias_down=None, activation=swiglu):
    h = einsum("...h,...jhi->...ji", x, w_up[ids]) + (0 if bias_up is None else bias_up[ids])
    y = einsum("...ji,...jih->...jh", activation(h), w_down[ids])
    y += 0 if bias_down is None else bias_down[ids]
    return einsum("...jh,...j->...h", y, jnp.where(ids < 0, 0, weights))


def arguments(hidden=16, inner=9):
    shapes = (10, hidden), (10, 2), (4, hidden, 2 * inner), (4, inner, hidden)
    return [normal(seed, *shape) for seed, shape in enumerate(shapes)]


def routed(block, **options):
    return lambda x, *rest: block(x, IDS, *rest, **options)


@functools.cache
def expected():
    return with_gradients(routed(plain), *arguments())


def test_values_and_gradients():
    assert_close(with_gradients(routed(gg.jax.moe), *arguments()), expected(), 1e-5)


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="only a GPU has command buffers")
def test_a_command_buffer_follows_its_inputs():
    def step(block, ids, *given):
        return jax.grad(lambda *a: block(a[0], ids, *a[1:]).sum(), (0, 1, 2, 3))(*given)

    options = {"xla_gpu_graph_min_graph_size": 1}
    own = jax.jit(functools.partial(step, gg.jax.moe), compiler_options=options)
    want = jax.jit(functools.partial(step, plain))
    for turn in range(4):
        given = np.roll(IDS, turn), *(one * (turn + 1) for one in arguments())
        assert_close(own(*given), want(*given), 1e-5)


def test_biases_adapters_and_a_separate_gate():
    shapes = (4, 18), (4, 16), (4, 16, 2), (4, 2, 18), (4, 9, 3), (4, 3, 16)
    given = *arguments(), *(normal(seed, *shape) for seed, shape in enumerate(shapes, 5))

    def own(x, weights, up, down, bias_up, bias_down, *lora):
        options = {"bias_up": bias_up, "bias_down": bias_down, "activation": "geglu"}
        options |= {"lora_up": lora[:2], "lora_down": lora[2:]}
        return gg.jax.moe(x, IDS, weights, jnp.split(up, 2, -1), down, **options)

    def merged(x, weights, up, down, bias_up, bias_down, a, b, c, d):
        def geglu(h):
            return jax.nn.gelu(h[..., :9], approximate=False) * h[..., 9:]

        up, down = up + einsum("gir,gro->gio", a, b), down + einsum("gir,gro->gio", c, d)
        return plain(x, IDS, weights, up, down, bias_up, bias_down, geglu)

    assert_close(with_gradients(own, *given), with_gradients(merged, *given), 1e-5)


def test_dispatched_rows():
    ids, sizes = np.int32([0, 0, 0, 2, 3, 3, 3, 3, -1, -1])[:, None], np.int32([3, 0, 1, 4])

    def own(x, weights, up, down):
        return gg.jax.experts(x, up, down, sizes, row_weights=weights[:, 0])

    want = with_gradients(lambda x, w, *rest: plain(x, ids, w[:, :1], *rest), *arguments())
    assert_close(with_gradients(own, *arguments()), want, 1e-5)


def test_a_mapped_batch_of_tokens_is_one_call():
    def mapped(x, weights, *matrices):
        return jax.vmap(lambda *token: gg.jax.moe(*token, *matrices))(x, IDS, weights)

    assert "scan" not in str(jax.make_jaxpr(mapped)(*arguments()))
    assert_close(with_gradients(mapped, *arguments()), expected(), 1e-5)


def test_scan_remat_and_gradients_for_each_example():
    x, weights, up, down = arguments()

    def results(block):
        def loss(matrices, x):
            layer = jax.checkpoint(lambda h, own: (block(h, IDS, weights, *own), None))
            return (lax.scan(layer, x, matrices)[0] ** 2).sum()

        stacked = [jnp.stack([one, -one]) for one in (up, down)]
        return jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(stacked, jnp.stack([x, 2 * x]))

    assert_close(results(gg.jax.moe), results(plain), 1e-5)


@pytest.mark.parametrize("kind", ["experts", "explicit"])
def test_two_devices(kind):
    given, want = [np.asarray(one) for one in arguments()], expected()

    @functools.partial(jax.shard_map, in_specs=(P(), P(), P("d"), P("d")), out_specs=P())
    def parallel(x, *rest):
        return lax.psum(gg.jax.moe(x, IDS - 2 * lax.axis_index("d"), *rest), "d")

    if kind == "experts":
        with jax.set_mesh(host_mesh()):
            got = with_gradients(parallel, *given)
    else:
        with jax.set_mesh(host_mesh(jax.sharding.AxisType.Explicit)):
            given[0] = jax.device_put(given[0], P("d"))
            assert routed(gg.jax.moe)(*given).sharding.spec[0] == "d"
            got = with_gradients(lambda *a: jax.reshard(routed(gg.jax.moe)(*a), P()), *given)
    assert_close(got, want, 1e-5)


def values_of(q):
    codes, scale = np.asarray(q.data), np.asarray(q.scale)
    if codes.dtype == np.uint8:
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:-1], -1)
        codes = codes - 8.0 if q.format == "int4" else E2M1[codes]
    scale = 2.0 ** (scale - 127.0) if scale.dtype == np.uint8 else np.float32(scale)
    for dim in 1, 2:
        scale = scale.repeat(codes.shape[dim] // scale.shape[dim], dim)
    factor = 1 if q.global_scale is None else np.asarray(q.global_scale)[:, None, None]
    return jnp.asarray(np.float32(codes) * scale * factor)


@pytest.mark.parametrize("format", ["fp8_128x128", "mxfp4", "nvfp4", "int4"])
def test_quantized_weights(format):
    x, weights, *wide = arguments(64, 32)
    packed = [gg.jax.quantize(one.mT, format) for one in wide]
    values = [values_of(one).mT for one in packed]
    assert_close(values, wide, 0.2)
    x = x.astype(jnp.bfloat16)

    def own(x, weights):
        return gg.jax.moe(x, IDS, weights, *(one.mT for one in packed))

    want = with_gradients(lambda x, w: plain(x, IDS, w, *values).astype(x.dtype), x, weights)
    assert_close(with_gradients(own, x, weights), want, 0.02)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f, x, w, up, down: f(x, w, up.mT, down.mT), "pass their `.mT`"),
        (lambda f, x, w, up, down: f(x, w, up.astype("float16"), down), "w_up must be float32"),
        (lambda f, x, w, up, down: f(x[1:], w, up, down), r"x must be \[\.\.\., hidden\]"),
        (lambda f, x, w, up, down: f(x, w.astype("int8"), up, down), "not of int8"),
        (lambda f, x, w, up, down: f(x, w, gg.jax.Quantized(up, w, "fp5"), down), "fp5"),
        (lambda f, *a: gg.jax.moe(a[0], IDS, *a[1:], activation='s"wish'), "not 's\"wish'"),
        (lambda f, *a: gg.jax.moe(a[0], IDS, *a[1:], activation=swiglu), "a name or IR"),
        (lambda f, *a: jax.jvp(f, a, a), "no forward-mode"),
        (lambda f, x, *a: jax.hessian(lambda x: f(x, *a).sum())(x), "no second derivative"),
    ],
)
def test_refusals_name_their_cause(use, message):
    with pytest.raises(gg.Error, match=message):
        use(routed(gg.jax.moe), *arguments())


def test_the_flax_example_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_flax.py"))
    losses = example["train"](jax.devices("cpu"), 30)
    assert losses[-1] < losses[0] / 2
