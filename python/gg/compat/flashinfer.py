"""FlashInfer's masked, block-scaled product."""

import threading
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._multiprocessors import multiprocessor_limit
from gg.torch import Quantized, masked_grouped_mm
from gg.torch._checks import require_tensors
from gg.torch._formats import FORMATS

__all__ = ["grouped_gemm_nt_masked"]

# By ab_dtype, sf_dtype and sf_vec_size: the format, and the types that hold its data and scales.
_FORMATS = {
    ("float4_e2m1fn", "float8_e4m3fn", 16): ("nvfp4", torch.uint8, torch.float8_e4m3fn),
    ("float4_e2m1fn", "float8_e8m0fnu", 32): ("mxfp4", torch.uint8, torch.uint8),
    ("float8_e4m3fn", "float8_e8m0fnu", 32): ("mxfp8", torch.float8_e4m3fn, torch.uint8),
}
_FLOAT_TYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}

# These tune FlashInfer's kernel, or belong to a fusion that another argument has to switch on.
_IGNORED = {"mma_tiler_mn", "cluster_shape_mn", "swiglu_alpha", "swiglu_beta", "swiglu_limit"}
_FUSIONS = {
    *("topk_weights", "idx_src_info", "rank_src_info", "out_ptrs", "num_ranks", "dst_signals"),
    *("barrier_flag_local", "barrier_flag_multicast", "is_combine_fusion", "is_swap_ab"),
    *("activation_type", "alpha_up", "a_per_token_scale", "out_scale", "global_scale"),
    *("out_global_scale", "nvfp4_4over6"),
}
# The limit is the process's, so two threads could each restore the other's.
_limit_lock = threading.Lock()


def grouped_gemm_nt_masked(
    lhs: tuple[Tensor, Tensor],
    rhs: tuple[Tensor, Tensor],
    out: Tensor,
    masked_m: Tensor,
    *,
    ab_dtype: str,
    sf_dtype: str,
    c_dtype: str,
    sf_vec_size: int,
    sm_count: int | None = None,
    alpha: Tensor | None = None,
    alpha_dtype: str | None = None,
    **others: Any,
) -> None:
    """Write `alpha[l] * (A[:, :, l] @ B[:, :, l].T)` to `out`, and zeros in its masked rows.

    Args:
        lhs: A, `(m, k, l)` or `(m, k / 2, l)` for FP4, and its swizzled scales: a view
            `(32, 4, ceil(m / 128), 4, ceil(blocks / 4), l)`, or contiguous in any other shape.
        rhs: B and its scales, likewise with n for m.
        out: `(m, n, l)`, or contiguous `(l, m, n)`.
        masked_m: `(l,)`: how many rows of each batch are valid.
        ab_dtype: "float4_e2m1fn" or "float8_e4m3fn".
        sf_dtype: "float8_e8m0fnu", or "float8_e4m3fn" for FP4.
        c_dtype: The type of `out`: "bfloat16", "float16" or "float32".
        sf_vec_size: 32 for e8m0 scales, and 16 for e4m3.
        sm_count: The most multiprocessors to use.
        alpha: One value for each batch, in any shape.
        alpha_dtype: The type of `alpha`.
        others: Tile and cluster shapes are ignored. FlashInfer's fusions are refused.
    """
    _check_others(others)
    require_tensors(("out", "masked_m", "alpha"), (out, masked_m, alpha))
    if (ab_dtype, sf_dtype, sf_vec_size) not in _FORMATS:
        raise ArgumentError(
            f"(ab_dtype, sf_dtype, sf_vec_size) must be {' or '.join(map(str, _FORMATS))}, "
            f"not {(ab_dtype, sf_dtype, sf_vec_size)}"
        )
    format = _FORMATS[ab_dtype, sf_dtype, sf_vec_size]
    a, b = _operand("lhs", lhs, *format), _operand("rhs", rhs, *format)
    _check_type("out", out, "c_dtype", c_dtype)
    if alpha is not None:
        if alpha_dtype is not None:
            _check_type("alpha", alpha, "alpha_dtype", alpha_dtype)
        alpha = alpha.flatten().float()

    batches, m, n = *a.shape[:2], b.shape[1]
    if out.shape != (batches, m, n) or not out.is_contiguous():
        if out.shape != (m, n, batches):
            raise ArgumentError(
                f"out must have shape (m, n, l) = {[m, n, batches]}, or be contiguous with shape "
                f"(l, m, n); its shape is {list(out.shape)}"
            )
        out = out.permute(2, 0, 1)
    with torch.no_grad():
        if sm_count is None:
            masked_grouped_mm(a, b.mT, masked_m, alpha=alpha, out=out)
        else:
            with _limit_lock, multiprocessor_limit(sm_count):
                masked_grouped_mm(a, b.mT, masked_m, alpha=alpha, out=out)


def _check_others(others: dict[str, Any]) -> None:
    for name, value in others.items():
        if name not in _IGNORED and name not in _FUSIONS:
            raise ArgumentError(f"grouped_gemm_nt_masked has no argument {name}")
        if name in _FUSIONS and not (value is None or value is False or _is_no_ranks(name, value)):
            raise ArgumentError(
                f"{name} is not supported: gg computes the product alone, without FlashInfer's "
                "fused communication, activation or quantization"
            )


def _is_no_ranks(name: str, value: Any) -> bool:
    return name == "num_ranks" and value == 0


def _check_type(name: str, tensor: Tensor, argument: str, stated: str) -> None:
    if stated not in _FLOAT_TYPES:
        raise ArgumentError(f"{argument} must be {' or '.join(_FLOAT_TYPES)}, not {stated!r}")
    if tensor.dtype != _FLOAT_TYPES[stated]:
        raise ArgumentError(f"{name} is {tensor.dtype}, but {argument} is {stated!r}")


def _operand(
    name: str, pair: Any, format: str, data_type: torch.dtype, scale_type: torch.dtype
) -> Quantized:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise ArgumentError(f"{name} must be a pair of tensors: the data and its scales")
    require_tensors((f"{name}[0]", f"{name}[1]"), pair)
    # FlashInfer's callers keep these in integers, and name the real types beside them.
    data, scale = (
        tensor.view(dtype) if tensor.dtype in (torch.int8, torch.uint8) else tensor
        for tensor, dtype in zip(pair, (data_type, scale_type), strict=True)
    )
    if data.dim() != 3:
        raise ArgumentError(f"{name}[0] must have shape (rows, k, l), not {list(data.shape)}")
    given = list(scale.shape)
    is_tiles = len(given) == 6 and (*given[:2], given[3]) == (32, 4, 4)
    if not is_tiles and not scale.is_contiguous():
        raise ArgumentError(
            f"{name}[1] must have shape (32, 4, ceil(rows / 128), 4, ceil(blocks / 4), l) or be "
            f"contiguous; its shape is {given}"
        )
    scale = scale.permute(5, 2, 4, 0, 1, 3) if is_tiles else scale
    try:
        operand = Quantized(data.permute(2, 0, 1), scale, format, swizzled=True)
    except ArgumentError as error:
        raise ArgumentError(f"{name}, with l first: {error}") from None
    if is_tiles:
        batches, rows, k = operand.shape
        down, across, _ = FORMATS[format].scale_tiles(rows, k)
        if given != (wanted := [32, 4, down, 4, across, batches]):
            raise ArgumentError(f"{name}[1] must have shape {wanted}, not {given}")
    return operand
