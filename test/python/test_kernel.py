"""`gg.compile` and `gg.torch.launch`: kernels from IR that the user writes."""

import copy
import pickle

import pytest
import torch

import gg
from gg.torch import launch
from gg.torch._device import target_of
from support import DEVICE, assert_exact, integers, lazily_negated, reference

IR = """
func.func @masked(%x: tensor<3x?x16xbf16>, %w: tensor<3x16x8xbf16>, %n: tensor<3xi32>)
    -> tensor<3x?x8xbf16> {
  %y = grouped_mm.matmul %x, %w counts %n : tensor<3xi32>
      : tensor<3x?x16xbf16>, tensor<3x16x8xbf16> -> tensor<3x?x8xbf16>
  return %y : tensor<3x?x8xbf16>
}
"""


@pytest.fixture
def call():
    x, w = integers(3, 20, 16), integers(3, 16, 8)
    target, emulate = target_of(x.device)
    counts = torch.tensor([20, 0, 7], dtype=torch.int32, device=DEVICE)
    return gg.compile(IR, target=target, emulate=emulate), x, w, counts, x.new_empty(3, 20, 8)


@pytest.mark.emulated
def test_counts_mask_each_groups_rows(call):
    _, x, w, _, y = call
    want = reference(x, w)
    want[1] = want[2, 7:] = 0
    x[1] = x[2, 7:] = torch.nan
    launch(*call)
    assert_exact(y, want)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda k: pickle.loads(pickle.dumps(k))])
def test_a_kernel_can_be_copied(call, duplicate):
    kernel, x, w, counts, y = call
    launch(duplicate(kernel), x, w, counts.fill_(20), y)
    assert_exact(y, reference(x, w))


def test_tensors_that_do_not_fit_are_refused(call):
    kernel, x, w, counts, y = call
    for tensors, message in [
        ((x, w, counts), "takes 4 tensors"),
        ((x, w, [20, 0, 7], y), "must be a tensor, not list"),
        ((x.half(), w, counts, y), "must be bf16, not f16"),
        ((x.to_sparse(), w, counts, y), "lhs must be a dense tensor"),
        ((lazily_negated(x), w, counts, y), "lhs is negated lazily"),
        ((x, w[:, :8], counts, y), "compiled for 16"),
        ((x, w.mT.contiguous().mT, counts, y), "stride"),
    ]:
        with pytest.raises(gg.ArgumentError, match=message):
            launch(kernel, *tensors)
    with pytest.raises(gg.ArgumentError, match=r"what gg\.compile returns, not Tensor"):
        launch(x, w, counts, y)


PACKED = "tensor<2x64x8xf4E2M1FN, #grouped_mm.layout<column_major>>"
APART = "tensor<2x4x8xf32, #grouped_mm.separate<<row_major>>>"
SCALED_IR = f"""
func.func @scaled(%x: tensor<2x4x64xbf16>, %codes: {PACKED}, %scales: tensor<2x2x8xf8E8M0FNU>)
    -> {APART} {{
  %w = grouped_mm.dequantize %codes, %scales block [32, 1]
      : {PACKED}, tensor<2x2x8xf8E8M0FNU> -> tensor<2x64x8xbf16>
  %y = grouped_mm.matmul %x, %w : tensor<2x4x64xbf16>, tensor<2x64x8xbf16> -> {APART}
  return %y : {APART}
}}
"""


@pytest.mark.emulated
def test_fp4_is_given_as_bytes_and_a_separate_result_as_a_list():
    x = integers(2, 4, 64)
    target, emulate = target_of(x.device)
    kernel = gg.compile(SCALED_IR, target=target, emulate=emulate)
    # Codes 2 and 13 are 1 and -3, and the scale 128 is 2.
    codes = torch.full((2, 8, 32), 13 << 4 | 2, dtype=torch.uint8, device=DEVICE).mT
    scales = torch.full((2, 2, 8), 128, dtype=torch.uint8, device=DEVICE)
    y = [torch.empty(4, 8, device=DEVICE) for _ in range(2)]
    launch(kernel, x, codes, scales, y)
    w = torch.tensor([2, -6]).repeat(32)[:, None].expand(2, 64, 8)
    assert_exact(torch.stack(y), reference(x, w), torch.float32)

    for tensors, message in [
        ((codes.repeat(1, 2, 1), scales, y), r"is 128.*expected shape is \[2, 64, 8\]"),
        ((codes, scales[:, :1], y), r"rhs_scale.*expected shape is \[2, 2, 8\]"),
        ((codes, scales, torch.stack(y)), "must be a list"),
        ((codes, scales, [y[0], y[0]]), "memory"),
        ((codes, scales, [y[0], y[1].mT.contiguous().mT]), "the same strides"),
    ]:
        with pytest.raises(gg.ArgumentError, match=message):
            launch(kernel, x, *tensors)


def test_the_same_request_gives_the_same_kernel():
    kernel = gg.compile(IR, target="cpu")
    before = gg.cache_info()
    assert gg.compile(IR.encode(), target="cpu").plan == kernel.plan
    assert gg.cache_info() == before._replace(memory_hits=before.memory_hits + 1)
    assert repr(kernel) == "<gg.Kernel gg_masked for cpu>" and len(kernel.plan["buffers"]) == 4


@pytest.mark.parametrize(
    "ir, options, message",
    [
        (IR.replace("3x16x8", "3x17x8"), {}, "K is 16 in lhs but 17 in rhs"),
        (IR[:150], {}, "error"),
        (IR, {"entry": "other"}, "other"),
        (IR, {"entry": "masked\0"}, "NUL"),
        (IR, {"target": 90}, "target must be text"),
        ([IR], {}, "must be text"),
    ],
    ids=["shapes", "cut short", "entry", "NUL", "target", "list"],
)
def test_what_cannot_be_compiled(ir, options, message):
    with pytest.raises(gg.Error, match=message):
        gg.compile(ir, **{"target": "cpu"} | options)
