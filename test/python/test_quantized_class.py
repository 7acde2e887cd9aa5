"""`Quantized` on its own: what it accepts, and what it stands for."""

import io

import pytest
import torch
from torch.utils import _pytree as pytree

import gg
from gg.torch import Quantized, grouped_mm
from stored import E2M1, E4M3, E8M0, FNUZ, STORAGES, stored
from support import BF16, DEVICE, F32, assert_exact, integers, kernel_requests, offsets

U8 = torch.uint8


def zeros(*shape, dtype=U8):
    return torch.zeros(shape, device=DEVICE).to(dtype)


@pytest.mark.parametrize("format, swizzled", STORAGES)
def test_dequantize_and_transpose(format, swizzled):
    for e4m3, shape in ((E4M3, (3, 130, 168)), (FNUZ, (5, 40)), (E4M3, (2, 0, 64))):
        q, values = stored(format, *shape, swizzled=swizzled, e4m3=e4m3, global_scale=True)
        assert (q.shape, q.format, q.swizzled) == (shape, format, swizzled)
        assert_exact(q.dequantize(), values, F32)
        assert_exact(q.mT.dequantize(), values.mT, F32)
        assert q.mT.shape == values.mT.shape and q.mT.mT.shape == shape and q.mT.data is q.data


def test_dequantize_knows_every_byte_in_either_type():
    data = torch.arange(256, dtype=U8, device=DEVICE).view(16, 16)
    scale = torch.full((16, 1), 128, dtype=U8, device=DEVICE)
    want = 2 * torch.stack((E2M1.repeat(16), E2M1.repeat_interleave(16)), -1).view(16, 32)
    for parts in ((data, scale), (data.view(torch.float4_e2m1fn_x2), scale.view(E8M0))):
        got = Quantized(*parts, "mxfp4").dequantize()
        assert_exact(got, want, F32)
        assert torch.equal(got.signbit().cpu(), want.signbit())


@pytest.mark.parametrize("format, swizzled", STORAGES)
def test_indexing(format, swizzled):
    q, values = stored(format, 4, 260, 72, swizzled=swizzled, global_scale=True)
    for index in (2, -1, slice(1, 3), slice(None, None, 2), [3, 0, 0], torch.tensor([1, 2])):
        assert_exact(q[index].dequantize(), values[index], F32)
        assert_exact(q.mT[index].dequantize(), values.mT[index], F32)
    assert q[1:].data.data_ptr() == q.data[1].data_ptr() and len(list(q)) == len(q) == 4
    for rows in (slice(7), slice(128, 258), slice(256, None)):
        assert_exact(q[1][rows].dequantize(), values[1][rows], F32)
    if swizzled or format == "fp8_128x128":
        with pytest.raises(gg.ArgumentError, match="start at a multiple of 128"):
            q[1][5:]
    else:
        assert_exact(q[1][[9, 2]].dequantize(), values[1][[9, 2]], F32)
    for refused in (lambda: q[:, 1], lambda: q[0][0], lambda: q[0].mT[:16]):
        with pytest.raises(gg.ArgumentError, match="only"):
            refused()


REACHING = {
    "mask": torch.ones(3, 8, dtype=torch.bool),
    "lists": [[0, 1], [1, 2]],
    "slice": [0, slice(2)],
    "tensors": list(torch.tensor([2, 0])),
}


@pytest.mark.parametrize("index", REACHING.values(), ids=REACHING)
def test_an_index_may_not_reach_the_second_dimension(index):
    with pytest.raises(gg.ArgumentError, match="only the first dimension"):
        stored("mxfp8", 3, 8, 32)[0].mT[index]


def test_indexing_keeps_a_scale_in_its_graph():
    q = stored("fp8_row", 3, 8, 32)[0]
    q.scale.requires_grad_()
    assert q[1:].scale.requires_grad and q[0][:2].scale.requires_grad


def test_moving_mapping_and_saving():
    q, values = stored("nvfp4", 2, 8, 32, swizzled=True, global_scale=True)
    moved = q.mT.to("meta")
    assert moved.shape == (2, 32, 8) and all(part.is_meta for part in pytree.tree_leaves(moved))
    with pytest.raises(gg.ArgumentError, match="takes a device"):
        q.to(BF16)
    torch.save(pytree.tree_map(torch.clone, q.mT), file := io.BytesIO())
    assert_exact(torch.load(io.BytesIO(file.getvalue())).dequantize(), values.mT, F32)
    doubled = Quantized(q.data, q.scale.view(2, -1), "nvfp4", True, global_scale=2.0)
    assert_exact(doubled.dequantize(), 2 * values / q.global_scale.cpu()[:, None, None], F32)


REFUSALS = [
    ((zeros(3, 8, 64), zeros(3, 8, 2), "mxfp4"), r"\[3, 8, 4\].*must have shape \[3, 8, 32\]"),
    ((zeros(3, 8, 16), zeros(3, 8, 4, dtype=E4M3), "nvfp4"), r"scale of shape \[3, 8, 2\]"),
    ((zeros(8, 32), zeros(8, 4), "nvfp4"), r"shape \[8, 4\] and type float8_e4m3fn"),
    ((zeros(8, 32), zeros(8, 2, dtype=F32), "mxfp4"), r"shape \[8, 2\] and type uint8"),
    ((zeros(2, 8, 32), zeros(2, 8, 2), "mxfp4", True), r"swizzled scale of shape \[1024\]"),
    ((zeros(8, 32, dtype=E4M3), zeros(8, 1), "mxfp4"), r"of shape \[..., rows, K / 2\]"),
    ((zeros(32, dtype=E4M3), zeros(1), "mxfp8"), r"of shape \[..., rows, K\]"),
    ((zeros(8, 32, dtype=E4M3), zeros(8, 1, dtype=F32), "fp8_row"), r"scale of shape \[8\]"),
    ((zeros(130, 8, dtype=E4M3), zeros(1, 2, dtype=F32), "fp8_128x128"), r"of shape \[2, 1\]"),
    ((zeros(8, 32, dtype=E4M3), zeros(8, dtype=F32), "fp8_row", True), "cannot be swizzled"),
    ((zeros(3, 8, 16), zeros(3, 8, 1), "mxfp4", False, zeros(8, dtype=F32)), r"\[\] or \[3\]"),
    ((zeros(8, 16), zeros(8, 1), "mxfp4", False, zeros(dtype=BF16)), "must be float32"),
    ((zeros(8, 16), zeros(8, 1).to("meta"), "mxfp4"), "scale is on meta"),
    ((zeros(8, 16), None, "mxfp4"), "scale must be a tensor, not NoneType"),
    ((zeros(8, 16), zeros(4, 128).to_sparse(), "mxfp4", True), "dense tensor, not torch.sparse"),
    ((zeros(128, 64), zeros(128, 4), "mxfp4", 0.5), "swizzled must be True or False, not a float"),
    ((zeros(8, 16), zeros(8, 1), "int3"), "format must be fp8_row or"),
]


@pytest.mark.parametrize("arguments, message", REFUSALS, ids=[text for _, text in REFUSALS])
def test_refusals(arguments, message):
    with pytest.raises(gg.ArgumentError, match=message):
        Quantized(*arguments)


def test_refusals_in_a_product():
    x, (w, _), offs = integers(10, 64), stored("mxfp4", 2, 24, 64), offsets([4, 6])
    before = kernel_requests()
    with pytest.raises(
        gg.ArgumentError, match=r"K is both 32 and 64.*data has shape \[2, 24, 32\]"
    ):
        grouped_mm(x[:, :32], w.mT, offs=offs)
    with pytest.raises(gg.ArgumentError, match="scales, as in a Quantized"):
        grouped_mm(x, zeros(2, 64, 8, dtype=E4M3), offs=offs)
    w.scale = w.scale[:, :20]
    with pytest.raises(gg.ArgumentError, match=r"mat_b: .* scale of shape \[2, 24, 2\]"):
        grouped_mm(x, w.mT, offs=offs)
    assert kernel_requests() == before
