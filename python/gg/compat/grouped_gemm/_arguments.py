"""From `grouped_gemm`'s arguments to `grouped_mm`'s."""

import torch
from torch import Tensor

from gg._errors import ArgumentError, OffsetsError
from gg.torch import Quantized
from gg.torch._checks import INDEX_TYPES, require_dense


def translate(
    a: Tensor, b: Tensor, batch_sizes: Tensor, trans_a: bool, trans_b: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """`mat_a`, `mat_b` and `offs`."""
    if trans_a and trans_b:
        raise ArgumentError("trans_a and trans_b cannot both be set")
    for name, operand in (("a", a), ("b", b)):
        if not isinstance(operand, Quantized):
            require_dense(name, operand)
    rank = 2 if trans_a else 3
    if a.dim() != 2 or b.dim() != rank:
        raise ArgumentError(f"a must be 2-D and b {rank}-D, not {a.dim()}-D and {b.dim()}-D")
    return a.mT if trans_a else a, b.mT if trans_b else b, _offsets(batch_sizes, a)


def _offsets(counts: Tensor, a: Tensor) -> Tensor:
    if not isinstance(counts, Tensor) or counts.dim() != 1 or counts.dtype not in INDEX_TYPES:
        raise ArgumentError("batch_sizes must be a 1-D tensor of int32 or int64")
    offs, on_gpu = counts.cumsum(0), a.device.type == "cuda"
    if counts.is_cpu and not torch.compiler.is_compiling():
        _check(counts.tolist(), a.shape[0])
        if on_gpu:  # A copy from pageable memory may wait for the stream.
            offs = offs.pin_memory()
    return offs.to(a.device, non_blocking=on_gpu)


def _check(counts: list[int], rows: int) -> None:
    end = 0
    for group, count in enumerate(counts):
        end += count
        if count < 0 or end > rows:
            fault = "is negative" if count < 0 else f"ends at row {end}"
            raise OffsetsError(f"batch size {count} of group {group} {fault}; a has {rows} rows")
