"""The ragged products, beside JAX's own."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

import gg
import gg.jax
from arrays import assert_close, host_mesh, ints, normal, with_gradients

SIZES = np.array([7, 0, 20], np.int32)
F32 = jnp.float32


def operands(dtype=jnp.bfloat16):
    return ints(0, 30, 24, dtype=dtype), ints(1, 3, 24, 13, dtype=dtype)


def on_both(function, tolerance=0.0):
    assert_close(function(gg.jax.ragged_dot), function(lax.ragged_dot), tolerance)


@pytest.mark.parametrize(
    ("dtype", "wanted"),
    [("bfloat16", None), ("float16", F32), ("float32", None), ("float8_e5m2", F32)],
)
def test_values_and_gradients(dtype, wanted):
    def results(dot):
        return with_gradients(lambda x, w: dot(x, w, SIZES, None, wanted), *operands(dtype))

    on_both(results)


def test_spare_rows_may_hold_anything():
    x, w = operands()
    got = with_gradients(lambda x, w: gg.jax.ragged_dot(x, w, SIZES), x.at[27:].set(jnp.nan), w)
    assert_close(got, with_gradients(lambda x, w: lax.ragged_dot(x, w, SIZES), x, w))


@pytest.mark.parametrize(("precision", "tolerance"), [(None, 2**-14), ("highest", 2**-21)])
def test_an_f32_beside_bf16_is_not_rounded_to_it(precision, tolerance):
    x, w = normal(0, 30, 24), operands()[1]
    want = lax.ragged_dot(x, w.astype(F32), SIZES, "highest")
    assert_close(gg.jax.ragged_dot(x, w, SIZES, precision), want, tolerance)
    got = gg.jax.ragged_dot(jnp.ones_like(x), w.at[0, 0, 0].set(jnp.inf), SIZES, precision)
    assert got[0, 0] == jnp.inf


def test_an_algorithm_rounds_the_operands():
    x, w = normal(0, 30, 24), normal(1, 3, 24, 13)
    want = lax.ragged_dot(*(a.astype("bfloat16").astype(F32) for a in (x, w)), SIZES, "highest")
    with jax.default_matmul_precision("BF16_BF16_F32"):
        assert_close(gg.jax.ragged_dot(x, w, SIZES), want, 1e-6)


def plainly(spelled, ragged, lhs, rhs, sizes, leading):
    """An einsum, in which a mask tells each index of the ragged dimension its group `g`."""
    (left, right), result = spelled.split("->")[0].split(","), spelled.split("->")[1]
    ends, at = jnp.cumsum(sizes, -1)[..., None], jnp.arange(lhs.shape[left.index(ragged)])
    mask = (at < ends) & (at >= ends - sizes[..., None])
    if ragged == "b":
        return jnp.einsum(spelled, lhs, rhs, precision="highest")
    spelled = f"{left},{right},{leading}g{ragged}->{result}"
    return jnp.einsum(spelled, lhs, rhs, mask.astype(F32), precision="highest")


@pytest.mark.parametrize(
    ("spelled", "ragged", "leading"),
    [
        ("km,gnk->mn", "m", ""),
        ("xmyk,kgn->xmyn", "m", ""),
        ("xbmk,gbkn->bxmn", "m", "bx"),
        ("mk,kn->gmn", "k", ""),
        ("bxkym,ynkbx->gbmn", "k", "bx"),
        ("mbk,bnk->bmn", "b", ""),
    ],
)
def test_any_dimension_numbers(spelled, ragged, leading):
    extent = {"b": 2, "x": 2, "y": 2, "g": 3, "m": 9, "k": 8, "n": 5}
    (left, right), result = spelled.split("->")[0].split(","), spelled.split("->")[1]
    shared = [[c for c in left if c in right and (c in result) == kept] for kept in (False, True)]
    dims = [[[side.index(c) for c in letters] for side in (left, right)] for letters in shared]
    groups = [right.index("g")] if "g" in right else []
    numbers = lax.RaggedDotDimensionNumbers(dims, [left.index(ragged)], groups)
    shape = [extent[c] for c in leading + "g"]
    sizes = np.random.default_rng(0).integers(0, extent[ragged] // 3 + 1, shape)
    pair = [ints(len(side), *(extent[c] for c in side), dtype=F32) for side in (left, right)]
    got = with_gradients(lambda a, b: gg.jax.ragged_dot_general(a, b, sizes, numbers), *pair)
    want = with_gradients(lambda a, b: plainly(spelled, ragged, a, b, sizes, leading), *pair)
    assert_close(got, want)


def test_second_and_forward_derivatives():
    x, w = operands(F32)

    def results(dot):
        dense = functools.partial(plainly, "mk,gkn->mn", "m", sizes=SIZES, leading="")
        f = (lambda x, w: dot(x, w, SIZES)) if dot is gg.jax.ragged_dot else dense
        first = jax.grad(lambda x, w: (f(x, w) ** 2).sum(), (0, 1))
        second = jax.grad(lambda x, w: sum((g**2).sum() for g in first(x, w)), (0, 1))
        return jax.jit(lambda: (second(x, w), jax.jvp(first, (x, w), (x, w))))()

    on_both(results, 1e-6)


def test_vmap_scan_and_remat():
    x, w = ints(0, 30, 2, 24, dtype=F32), ints(1, 2, 3, 24, 24, dtype=F32)
    sizes = np.stack([SIZES, SIZES[::-1]])

    def layers(dot, x, w, sizes):
        return lax.scan(jax.checkpoint(lambda h, w: (dot(h, w, sizes), None)), x, w)[0]

    mapped = jax.vmap(functools.partial(layers, gg.jax.ragged_dot), (1, None, 0))

    def looped(x, w):
        return jnp.stack([layers(lax.ragged_dot, x[:, i], w, sizes[i]) for i in range(2)])

    assert_close(
        with_gradients(lambda x, w: mapped(x, w, sizes), x, w), with_gradients(looped, x, w)
    )


def test_shard_map_sums_the_gradient_of_shared_weights():
    with jax.default_device(jax.devices("cpu")[0]):
        x, w = ints(0, 60, 24), operands()[1]
        sharded = jax.shard_map(
            lambda x, w: gg.jax.ragged_dot(x, w, SIZES),
            mesh=host_mesh(),
            in_specs=(P("d"), P()),
            out_specs=P("d"),
        )

        def halves(x, w):
            return jnp.concatenate([lax.ragged_dot(half, w, SIZES) for half in jnp.split(x, 2)])

        assert_close(with_gradients(sharded, x, w), with_gradients(halves, x, w))


def test_explicit_axes():
    x, w = (np.asarray(one) for one in operands())
    want = with_gradients(lambda x, w: lax.ragged_dot(x, w, SIZES), x, w)[0]
    with jax.set_mesh(host_mesh(jax.sharding.AxisType.Explicit)):
        got = gg.jax.ragged_dot(jax.device_put(x, P("d")), w, SIZES, out_sharding=P("d"))
        assert got.sharding.spec[0] == "d"
    assert_close(got, want)


def test_an_exported_program_takes_any_number_of_rows():
    x, w = operands()
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, 24"), x.dtype)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("gg_call")]
    export = jax.export.export(
        jax.jit(gg.jax.ragged_dot), platforms=("cpu", "cuda", "rocm"), disabled_checks=allowed
    )
    assert_close(export(rows, w, SIZES).call(x, w, SIZES), lax.ragged_dot(x, w, SIZES))


def test_many_groups():
    x, w, sizes = ints(0, 900, 8), ints(1, 1025, 8, 8), np.arange(1025) % 2
    assert_close(gg.jax.ragged_dot(x, w, sizes), lax.ragged_dot(x, w, sizes))


@pytest.mark.parametrize("shape", [(0, 24, 13, 3), (30, 0, 13, 3), (30, 24, 0, 3), (30, 24, 13, 0)])
def test_empty_dimensions(shape):
    m, k, n, g = shape
    x, w, sizes = ints(0, m, k), ints(1, g, k, n), np.minimum(SIZES, m)[:g]
    got = with_gradients(lambda x, w: gg.jax.ragged_dot(x, w, sizes), x, w)
    assert_close(got, [np.zeros(one, x.dtype) for one in ((m, n), x.shape, w.shape)])


@pytest.mark.parametrize(
    "sizes", [np.int32([7, 4, 20]), np.int8([7, -1, 20]), np.uint32([7, 2**32 - 1, 20])], ids=str
)
def test_bad_sizes_are_reported_once(sizes):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"group [12]"):
        assert np.isnan(np.float32(gg.jax.ragged_dot(*operands(), sizes))).all()
        gg.jax.synchronize()
    on_both(lambda dot: dot(*operands(), SIZES))
    gg.jax.synchronize()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"precision": "TF32_TF32_F32"}, gg.ArgumentError, "precision must be"),
        ({"preferred_element_type": jnp.complex64}, gg.ArgumentError, "preferred_element_type"),
        ({"group_offset": np.zeros(1, int)}, NotImplementedError, "group_offset"),
        ({"lhs": np.ones((30, 24), np.int32)}, gg.ArgumentError, "lhs must be floating"),
        ({"group_sizes": SIZES[:2]}, TypeError, "group dimension size to be 2"),
    ],
)
def test_refusals_name_their_cause(options, error, message):
    lhs, rhs = operands()
    with pytest.raises(error, match=message):
        gg.jax.ragged_dot(**{"lhs": lhs, "rhs": rhs, "group_sizes": SIZES, **options})


def test_it_imports_no_torch():
    code = "import sys, gg.jax; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
