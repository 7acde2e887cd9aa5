"""The tensors behind `gg.torch.quantize`."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gg._errors import ArgumentError, OffsetsError
from gg.torch._checks import FLOAT_TYPES, INDEX_TYPES, MAX_EXTENT, require_type
from gg.torch._formats import E4M3, E8M0, PUBLIC_FORMATS, Format, check_name
from gg.torch._layout import VECTOR_BYTES, packed
from gg.torch._memory import with_memory
from gg.torch._operand import Buffer
from gg.torch._row_call import Function, Result, reading, run, writing

# What nvfp4 can hold before its global scale: the largest e2m1 times the largest e4m3.
NVFP4_RANGE = 6.0 * 448.0
# A warp takes each part of an amax. So many fill a GPU, and a smaller part is not worth a launch.
MOST_PARTS, SMALLEST_PART = 1 << 12, 1 << 13


def quantize_tensors(
    x: Tensor,
    format: str,
    swizzled: bool = False,
    fnuz: bool = False,
    offs: Tensor | None = None,
    counts: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The data, the scale and the global scale of a real tensor `[..., rows, K]`."""
    check_name(format)
    check_rank(x.shape)
    leading, factor, within = x.shape[:-2], None, offs
    if offs is not None or counts is not None:
        check_rows(x, offs, counts)
    if counts is not None:
        within = counts if counts.dim() == 1 else with_memory("counts", counts).flatten()
    if x.dim() > 3:
        x = with_memory("x", x).detach().flatten(0, -3)
    if format == "nvfp4":
        check_arguments(x, format, swizzled, fnuz)
        factor = _global_scale(x, within, leading)
    data, scale = run(_quantize, (x, factor, within), format, bool(swizzled), bool(fnuz), leading)
    return data, scale, factor


def _global_scale(x: Tensor, within: Tensor | None, leading: torch.Size) -> Tensor:
    """It ignores NaN and infinity, so that those spoil only their own blocks."""
    parts = min(MOST_PARTS // max(leading.numel(), 1), x.shape[-2] * x.shape[-1] // SMALLEST_PART)
    if parts > 1:
        [x], within = run(_amax, (x, within), parts, 1.0, None), None
    return run(_amax, (x, within), 1, NVFP4_RANGE, leading)[0]


def _source(x: Tensor, within: Tensor | None, arrange: Callable[[Tensor], Tensor]) -> Buffer:
    """A stack, unless it has offsets."""
    if within is None:
        return reading("x", x, "BRH", matrix=True, arrange=arrange)
    return reading("x", x, "BRH"[-x.dim() :], matrix=True)


def _within(x: Tensor, within: Tensor | None) -> tuple[list[Buffer], str]:
    """The buffer and the clause of any offsets or counts."""
    if within is None:
        return [], ""
    name = "offs" if x.dim() == 2 else "counts"
    return [reading(name, within, "B")], f" within %{name} : {{{name}}}"


def _amax(
    x: Tensor, within: Tensor | None, parts: int, divisor: float, shape: torch.Size | None
) -> Function:
    """Without a `shape`, each matrix's parts are the one row of another matrix."""
    source, (bounds, clause) = _source(x, within, _fewest_rows), _within(x, within)
    stack, pad = source.view.shape[:-2], VECTOR_BYTES // torch.float32.itemsize
    dims = source.dims[:-2] + "P"
    result = writing("amax", (*stack, parts), torch.float32, dims, pad=pad if parts > 1 else 1)
    if shape is None:
        rows = math.prod(stack), 1, parts
        result = result._replace(shape=rows, strides=packed(rows, pad))
    else:
        result = result._replace(shape=shape, strides=packed(shape))
    return Function(f"amax %x over {divisor}{clause} : {{x}}", [source, *bounds], [result], "BRHP")


def _quantize(
    x: Tensor,
    factor: Tensor | None,
    within: Tensor | None,
    name: str,
    swizzled: bool,
    fnuz: bool,
    leading: torch.Size,
) -> Function:
    format = check_arguments(x, name, swizzled, fnuz)
    source, (bounds, clause) = _source(x, within, _stack), _within(x, within)
    inputs, (*stack, rows, k), outer = [source], source.view.shape, source.dims[:-2]
    clauses = f"block {list(format.block)}" + (" swizzled" if swizzled else "")
    if factor is not None:
        inputs.append(reading("factor", factor, outer or "_", arrange=Tensor.flatten))
        clauses += " factor %factor : {factor}"

    element = E4M3[fnuz] if format.per_byte == 1 else torch.float4_e2m1fn_x2
    shape = *stack, rows, k // format.per_byte
    data = writing("data", shape, element, source.dims, matrix=True, pad=VECTOR_BYTES)
    grid = format.scale_tiles(rows, k) if swizzled else format.scale_grid(rows, k)
    dims = outer + ("RH_" if swizzled else "RH" if format.block[1] else "R_")
    element = torch.float8_e8m0fnu if format.scale_types == E8M0 else format.scale_types[0]
    scale = writing("scale", (*stack, *grid), element, dims, column_major=format.column_major)
    parts = stored_parts(format, leading, rows, k, swizzled, fnuz)
    results = [Result(data.buffer, *parts[0]), Result(scale.buffer, *parts[1])]

    # A kernel for whole rows gains by knowing K, unless x is transposed: then K may count tokens.
    dynamic = "BR" if format.block[1] == 0 and not source.layout.copied else "BRH"
    return Function(f"quantize %x {clauses}{clause} : {{x}}", inputs + bounds, results, dynamic)


def stored_parts(
    format: Format, leading: Sequence[int], rows: int, k: int, swizzled: bool, fnuz: bool
) -> list[tuple[Sequence[int], Sequence[int], torch.dtype]]:
    """The shape, strides and type of the data and of the scale, as the caller gets them."""
    data = *leading, rows, k // format.per_byte
    scale = format.scale_shape(leading, rows, k, swizzled)
    return [
        (data, packed(data, VECTOR_BYTES), E4M3[fnuz] if format.per_byte == 1 else torch.uint8),
        (scale, packed(scale, column_major=format.column_major), format.scale_types[0]),
    ]


def check_rank(shape: Sequence[int]) -> None:
    if len(shape) < 2:
        raise ArgumentError(f"x must have shape [..., rows, K], not {list(shape)}")


def check_rows(x: Tensor, offs: Tensor | None, counts: Tensor | None) -> None:
    if offs is not None and (counts is not None or x.dim() != 2):
        raise ArgumentError("offs divide the rows of a 2-D x; a stack takes counts, and no x both")
    if counts is not None and x.dim() == 2:
        raise ArgumentError("counts are for a stack of matrices; a 2-D x takes offs")
    for name, given in (("offs", offs), ("counts", counts)):
        if given is not None:
            require_type(name, given.dtype, INDEX_TYPES)
            if given.device != x.device:
                raise ArgumentError(f"{name} is on {given.device}, but x is on {x.device}")
    if offs is not None and offs.dim() != 1:
        raise ArgumentError(f"offs must have shape [G], not {list(offs.shape)}")
    if counts is not None and counts.shape != x.shape[:-2]:
        raise OffsetsError(f"counts must have shape {list(x.shape[:-2])}, not {list(counts.shape)}")


def check_arguments(x: Tensor, name: str, swizzled: bool, fnuz: bool) -> Format:
    format = PUBLIC_FORMATS[name]
    require_type("x", x.dtype, FLOAT_TYPES)
    if swizzled and not format.can_swizzle:
        raise ArgumentError(f"the scales of {name} cannot be swizzled")
    if fnuz and format.per_byte == 2:
        raise ArgumentError(f"fnuz chooses a type of FP8, but {name} holds FP4")
    if x.shape[-1] % format.per_byte:
        raise ArgumentError(f"{name} packs two elements in a byte, so K cannot be {x.shape[-1]}")
    if any(isinstance(size, int) and size > MAX_EXTENT for size in x.shape):
        raise ArgumentError(f"x has a dimension of {max(x.shape)}; the limit is {MAX_EXTENT}")
    return format


def _stack(x: Tensor) -> Tensor:
    return x.detach() if x.dim() == 3 else x.detach()[None]


def _fewest_rows(x: Tensor) -> Tensor:
    """An amax takes the elements in any order, and long rows fastest."""
    x = _stack(x)
    x = x.mT if x.stride(-2) < x.stride(-1) else x
    _, rows, k = x.shape
    joined = x.stride()[1:] == (k, 1) and rows * k <= MAX_EXTENT
    return x.flatten(1)[:, None] if joined else x
