"""`gg.compat.flashinfer`."""

import pytest
import torch

import gg
from gg.compat.flashinfer import grouped_gemm_nt_masked
from stored import counts_tensor, masked, powers_of_two, stored
from support import BF16, DEVICE, F16, assert_exact, kernel_requests, reference

L, M, N, K, COUNTS = 3, 20, 136, 192, [20, 0, 7]
TYPES = {
    "nvfp4": {"ab_dtype": "float4_e2m1fn", "sf_dtype": "float8_e4m3fn", "sf_vec_size": 16},
    "mxfp4": {"ab_dtype": "float4_e2m1fn", "sf_dtype": "float8_e8m0fnu", "sf_vec_size": 32},
    "mxfp8": {"ab_dtype": "float8_e4m3fn", "sf_dtype": "float8_e8m0fnu", "sf_vec_size": 32},
}


def operand(format, rows):
    q, values = stored(format, L, rows, K, swizzled=True)
    tiles = q.scale.view(L, -(-rows // 128), -1, 32, 4, 4)
    return (q.data.permute(1, 2, 0), tiles.permute(3, 4, 1, 5, 2, 0)), values


def example(format):
    (lhs, a), (rhs, b) = operand(format, M), operand(format, N)
    out = torch.full((L, M, N), torch.nan, dtype=BF16, device=DEVICE).permute(1, 2, 0)
    tensors = {"lhs": lhs, "rhs": rhs, "out": out, "masked_m": counts_tensor(COUNTS)}
    return tensors | TYPES[format] | {"c_dtype": "bfloat16"}, masked(reference(a, b.mT), COUNTS)


@pytest.mark.parametrize("format", TYPES)
def test_each_format_kept_in_integers(format):
    arguments, want = example(format)
    for name in ("lhs", "rhs"):
        arguments[name] = [tensor.view(torch.int8) for tensor in arguments[name]]
    unused = dict.fromkeys(("dst_signals", "out_global_scale", "nvfp4_4over6"))
    grouped_gemm_nt_masked(**arguments, mma_tiler_mn=(128, 128), num_ranks=0, **unused)
    assert_exact(arguments["out"].permute(2, 0, 1), want)


def test_alpha_and_tensors_given_in_the_order_of_memory():
    arguments, want = example("nvfp4")
    data, scale = arguments["rhs"]
    out, alpha = torch.empty(L, M, N, dtype=F16, device=DEVICE), powers_of_two(1, 1, L)
    arguments |= {"rhs": (data, scale.permute(5, 2, 4, 0, 1, 3).view(L, 256, -1)), "out": out}
    arguments |= {"c_dtype": "float16", "alpha": alpha.to(DEVICE, F16), "alpha_dtype": "float16"}
    grouped_gemm_nt_masked(**arguments, sm_count=2)
    assert_exact(out, want * alpha.view(L, 1, 1), F16)


def test_refusals():
    arguments, _ = example("nvfp4")
    data, scale = arguments["lhs"]
    before = kernel_requests()
    for change, message in (
        ({"ab_dtype": "float8_e5m2"}, r"not \('float8_e5m2', 'float8_e4m3fn', 16\)"),
        ({"c_dtype": "float8_e4m3fn"}, "c_dtype must be bfloat16 or"),
        ({"c_dtype": "float16"}, "out is torch.bfloat16, but c_dtype is 'float16'"),
        ({"out": arguments["out"][1:]}, r"\(m, n, l\) = \[20, 136, 3\]"),
        ({"lhs": data}, "lhs must be a pair"),
        ({"lhs": (data.repeat(1, 2, 1), scale)}, r"lhs.*data must have shape \[3, 20, 96\]"),
        ({"lhs": (data, scale[:16])}, r"lhs\[1\] must have shape \(32, 4,"),
        (
            {"lhs": (data, scale.transpose(2, 4))},
            r"\[32, 4, 1, 4, 3, 3\], not \[32, 4, 3, 4, 1, 3\]",
        ),
        ({"alpha": torch.ones(L, device=DEVICE), "alpha_dtype": "float16"}, "but alpha_dtype is"),
        ({"dst_signals": arguments["masked_m"]}, "dst_signals is not supported"),
        ({"activation_type": 0}, "activation_type is not supported"),
        ({"tile": 1}, "no argument tile"),
    ):
        with pytest.raises(gg.ArgumentError, match=message):
            grouped_gemm_nt_masked(**arguments | change)
    assert kernel_requests() == before
