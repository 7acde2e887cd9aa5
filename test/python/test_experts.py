"""Adapters, a gate of its own, `out`, and rows that have been dispatched."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import gg
from gg.torch import experts, moe, quantize
from moe_support import EXPERTS, HIDDEN, INNER, TOLERANCES, assert_near, block, loop, swiglu
from support import BF16, DEVICE, F16, F32, HOST_SEES_OFFSETS, assert_same_bits, offsets

COUNTS, CAPACITY = [20, 0, 1, 9, 24, 3], 24
MATRICES = "w_up", "w_down", "bias_up", "bias_down"


def centred(gate, up):
    return gate * (up - up.mean(-1, keepdim=True))


def adapters(rank, dtype, hidden=HIDDEN, inner=INNER):
    def pair(k, n):
        shapes = (EXPERTS, k, rank), (EXPERTS, rank, n)
        return tuple((torch.randn(shape) / shape[1] ** 0.5).to(DEVICE, dtype) for shape in shapes)

    return {"lora_up": pair(hidden, 2 * inner), "lora_down": pair(inner, hidden)}


def arguments_of(
    form, dtype=BF16, bias=False, rank=0, pair=False, format=None, weighted=True, **sizes
):
    """Those of `moe` or `experts`. Spare and masked rows hold NaN."""
    rows = sizes.pop("tokens", 37) if form == "routed" else EXPERTS * CAPACITY
    given = block(rows, dtype=dtype, bias=bias, **sizes)
    if form != "routed":
        counts = torch.tensor(COUNTS)
        own = torch.arange(rows) // CAPACITY
        ids = own.where(torch.arange(rows) % CAPACITY < counts[own], EXPERTS)
        ids = (ids.sort().values if form == "offs" else ids).to(DEVICE)
        given["expert_ids"], leading = ids[:, None], (-1,) if form == "offs" else (EXPERTS, -1)
        given["rows"] = (
            given.pop("x").where(ids[:, None] < EXPERTS, torch.nan).unflatten(0, leading)
        )
        given[form] = offsets(COUNTS) if form == "offs" else counts.to(DEVICE)
        del given["expert_weights"]
        if weighted:
            weights = torch.randn(rows, device=DEVICE).where(ids < EXPERTS, torch.nan)
            given["row_weights"] = weights.view(leading)
    parts = [half.clone() for half in given["w_up"].chunk(2, 2)] if pair else [given["w_up"]]
    *parts, given["w_down"] = (
        quantize(w.mT, format).mT if format else w for w in (*parts, given["w_down"])
    )
    given["w_up"] = tuple(parts) if pair else parts[0]
    return given | (adapters(rank, dtype, **sizes) if rank else {})


def call(given, **options):
    if "x" in given:
        return moe(**given, **options)
    return experts(**{k: v for k, v in given.items() if k != "expert_ids"}, **options)


def reference(given, function):
    rows = given.get("x", given.get("rows"))
    x = rows.flatten(0, -2).nan_to_num()
    weights = given.get("expert_weights", given.get("row_weights", x.new_ones(len(x))))
    plain = {name: given[name] for name in MATRICES if name in given}
    if isinstance(plain["w_up"], tuple):
        plain["w_up"] = torch.cat(plain["w_up"], 2)
    for side in ("up", "down"):
        if pair := given.get(f"lora_{side}"):
            plain[f"w_{side}"] = plain[f"w_{side}"] + pair[0] @ pair[1]
    ids = given["expert_ids"]
    return loop(function, x, ids, weights.view(ids.shape), **plain).view(rows.shape)


def check(given, function=swiglu, run=call, tolerance=None, **options):
    """The result, and the gradient of every float tensor."""
    ours, theirs = [], []

    def twins(value):
        if isinstance(value, tuple):
            return tuple(zip(*map(twins, value), strict=True))
        if isinstance(value, gg.torch.Quantized):
            return value, value.dequantize().cpu().double()
        if not value.is_floating_point():
            return value, value.cpu()
        ours.append(value.detach().requires_grad_())
        theirs.append(value.detach().cpu().double().requires_grad_())
        return ours[-1], theirs[-1]

    both = {name: twins(value) for name, value in given.items()}
    got = run({name: pair[0] for name, pair in both.items()}, **options)
    want = reference({name: pair[1] for name, pair in both.items()}, function)
    dout = torch.randn_like(got).where(want.to(DEVICE) != 0, 0 if "x" in given else torch.nan)
    found = got, *torch.autograd.grad(got, ours, dout)
    wanted = want, *torch.autograd.grad(want, theirs, dout.nan_to_num().cpu().double())
    for index, (one, other) in enumerate(zip(found, wanted, strict=True)):
        assert_near(one, other, tolerance or 1.5 * TOLERANCES[got.dtype], f"tensor {index}")
    assert not got[want.to(DEVICE) == 0].any()


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    "form, options",
    [
        ("routed", {"rank": 16}),
        ("routed", {"rank": 1, "pair": True, "bias": True}),
        ("routed", {"rank": 8, "format": "mxfp4", "inner": 64}),
        ("routed", {"pair": True, "format": "int4", "inner": 64}),
        pytest.param("offs", {"pair": True}, marks=pytest.mark.emulated),
        ("offs", {"weighted": False, "dtype": F32}),
        ("offs", {"rank": 5, "bias": True, "dtype": F16, "hidden": 35, "inner": 21}),
        ("counts", {}),
        ("counts", {"rank": 8, "pair": True, "bias": True}),
    ],
    ids=str,
)
def test_result_and_gradients(form, options):
    check(arguments_of(form, **options))


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    "form, tokens, turned, options",
    [
        pytest.param("routed", 700, True, {"rank": 16}, marks=pytest.mark.emulated),
        ("routed", 3, False, {"rank": 72, "bias": True}),
        ("routed", 1500, False, {"pair": True, "bias": True}),
        ("offs", 0, True, {"pair": True, "rank": 4}),
        ("counts", 0, True, {"rank": 8, "bias": True}),
        ("counts", 0, False, {"pair": True}),
    ],
    ids=str,
)
def test_weights_that_one_kernel_can_read_together(form, tokens, turned, options):
    sizes = {"hidden": 128, "inner": 192} | ({"tokens": tokens} if tokens else {})
    given = arguments_of(form, **options, **sizes)

    def laid_out(w):
        if isinstance(w, tuple):
            return tuple(map(laid_out, w))
        return w.mT.contiguous().mT if turned else w.contiguous()

    check(given | {k: laid_out(v) for k, v in given.items() if k.startswith(("w_", "lora_"))})


@pytest.mark.emulated
@pytest.mark.sanitizer
def test_many_dispatched_rows():
    counts = [700, 0, 130, 1, 257, 200]
    given = block(sum(counts), hidden=320, inner=136)
    ids = torch.arange(EXPERTS).repeat_interleave(torch.tensor(counts)).to(DEVICE)
    rest = {"rows": given["x"], "expert_ids": ids[:, None], "offs": offsets(counts)}
    check(rest | {"w_up": given["w_up"].chunk(2, 2), "w_down": given["w_down"]})


@pytest.mark.parametrize("form", ["routed", "offs", "counts"])
def test_an_activation_that_is_not_fused(form, unwarned):
    with pytest.warns(match="unfused"):
        check(arguments_of(form, F32, True, 4, True), centred, activation=centred)


@pytest.mark.parametrize("form", ["routed", "offs", "counts"])
def test_compiled_with_a_traced_activation(form, fresh_dynamo):
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    check(arguments_of(form, F32, rank=4, pair=True), run=compiled, activation=swiglu)


@pytest.mark.parametrize("form", ["routed", "offs", "counts"])
def test_fp8_tokens(form):
    given = arguments_of(form, rank=8, format="mxfp4", hidden=128, inner=64)
    check(given, tolerance=0.07, token_format="fp8_1x128")


def test_an_adapter_of_zeros_changes_no_bit():
    given = arguments_of("routed", rank=16)
    zeros = {
        name: (given[name][0].float(), 0 * given.pop(name)[1]) for name in ("lora_up", "lora_down")
    }
    assert_same_bits(moe(**given, **zeros), moe(**given))


def test_masked_rows_have_the_bits_of_sorted_ones():
    given = arguments_of("counts")
    real = given["expert_ids"].view(EXPERTS, -1) < EXPERTS
    rows, weights = given["rows"][real], given["row_weights"][real]
    sorted = experts(
        rows, given["w_up"], given["w_down"], offs=offsets(COUNTS), row_weights=weights
    )
    assert_same_bits(call(given)[real], sorted)


@pytest.mark.parametrize("form", ["routed", "offs", "counts"])
def test_out(form):
    given = arguments_of(form)
    want, x = call(given), given.get("x", given.get("rows"))
    guarded = torch.full((*x.shape[:-1], HIDDEN + 16), 7.0, dtype=BF16, device=DEVICE)
    for out in (guarded[..., 8:-8], torch.empty_like(x).mT.contiguous().mT, x):
        version = out._version
        assert call(given, out=out) is out
        assert_same_bits(out, want)
        assert out._version > version
    assert (guarded[..., :8] == 7).all() and (guarded[..., -8:] == 7).all()
    with pytest.raises(gg.ArgumentError, match="out must be"):
        call(given, out=x.float())
    with pytest.raises(gg.ArgumentError, match="not differentiable"):
        call(given | {"w_up": given["w_up"].requires_grad_()}, out=want)


@pytest.mark.parametrize("form", ["offs", "counts"])
def test_bad_offsets(form):
    given = arguments_of(form)
    given[form][2] = 1000
    with pytest.raises(gg.OffsetsError):
        result = call(given)
        assert not HOST_SEES_OFFSETS and result.isnan().all()
        gg.torch.synchronize()


@pytest.mark.parametrize(
    "form, name, change, message",
    [
        ("routed", "lora_up", lambda pair: pair[:1], "lora_up must be a pair"),
        ("routed", "lora_up", lambda pair: pair[::-1], r"lora_up's a must be \[6, 64, rank\]"),
        ("routed", "lora_down", lambda pair: (pair[0], 3), "lora_down's b must be a tensor"),
        ("routed", "w_up", lambda pair: (pair[0], pair[1][..., 1:]), "must have one shape"),
        ("routed", "w_up", lambda pair: (quantize(pair[0].mT, "int4").mT, pair[1]), "stored alike"),
        ("offs", "offs", lambda offs: None, "experts takes rows"),
        ("offs", "offs", lambda offs: offs[1:], r"offs must have shape \[6\]"),
        ("offs", "row_weights", lambda weights: weights[1:], "row_weights must have shape"),
        ("counts", "rows", lambda rows: rows[1:], r"rows must be \[6, capacity, hidden\]"),
    ],
)
def test_refusals(form, name, change, message):
    given = arguments_of(form, rank=2, pair=True)
    with pytest.raises(gg.Error, match=message):
        call(given | {name: change(given[name])})


def test_a_default_device_changes_nothing_and_stays(monkeypatch):
    given = arguments_of("offs", rank=2)
    product = given["rows"].nan_to_num(), given["w_up"].requires_grad_()

    def run():
        results = call(given), gg.torch.grouped_mm(*product, offs=given["offs"])
        return *results, *torch.autograd.grad(results[0].sum(), product[1])

    want = run()
    monkeypatch.delattr("gg.torch._moe._operator._in_schema")
    with torch.device("meta"):
        got = run()
        with pytest.raises(gg.OffsetsError):
            call(given | {"offs": given["offs"][1:]})
        assert torch.empty(1).is_meta
    for pair in zip(got, want, strict=True):
        assert_same_bits(*pair)


def test_flops_count_the_adapters():
    given = arguments_of("offs", F32, rank=4, pair=True)
    with FlopCounterMode(display=False) as counter:
        call(given)
    weights = 3 * HIDDEN * INNER + 4 * (2 * HIDDEN + 3 * INNER)
    assert counter.get_total_flops() == 2 * EXPERTS * CAPACITY * weights
