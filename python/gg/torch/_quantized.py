"""`Quantized`: an FP8, FP4 or INT4 tensor with its scales."""

import functools
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils import _pytree as pytree

from gg._errors import ArgumentError
from gg._operations import Call, Kind, QuantizeOptions, describe_call
from gg._operations import Format as Described
from gg.torch._checks import require_tensors
from gg.torch._formats import (
    E2M1_PAIRS,
    FORMATS,
    TILE_ROWS,
    Format,
    as_bytes,
    ceil_div,
    check_name,
    from_bytes,
    reshaped,
    unswizzle,
)
from gg.torch._native import check_parts


class Quantized:
    """A tensor `[..., rows, K]` that is stored in 8 or 4 bits, in blocks along K with a scale each.

        format       data                     scale
        fp8_row      e4m3 [..., rows, K]      f32 [..., rows]
        fp8_1x128    e4m3                     f32 [..., rows, ceil(K / 128)]
        fp8_128x128  e4m3                     f32 [..., ceil(rows / 128), ceil(K / 128)]
        mxfp8        e4m3                     uint8 or e8m0 [..., rows, ceil(K / 32)]
        mxfp4        uint8 [..., rows, K / 2] the same
        nvfp4        the same                 e4m3 [..., rows, ceil(K / 16)]
        int4         the same                 bf16, f16 or f32 [..., rows, ceil(K / g)]

    An element is `data * scale * global_scale`, and one of int4 `(data - zero_point) * scale`. Its
    g is 32, 64, 128 or K. The fp8 formats also take scales of bf16, f16 or e8m0. In a byte, the low
    nibble is the even k. The tensors are kept, not copied.

    Args:
        data: The elements. e4m3 is OCP or FNUZ; `float4_e2m1fn_x2` may stand for uint8.
        scale: With any strides.
        format: One of the names above.
        swizzled: `scale` is a flat buffer of tiles of 128 rows by 4 blocks (mx formats and nvfp4).
        global_scale: f32: one value, one for each leading index, or for a stack `[..., parts]`
            with one for each of so many equal parts of the rows.
        zero_point: For int4 without a `global_scale`: uint8 of `scale`'s shape. By default 8.
    """

    __module__ = "gg.torch"
    zero_point: Tensor | None = None  # One that was saved may lack it.

    def __init__(
        self,
        data: Tensor,
        scale: Tensor,
        format: str,
        swizzled: bool = False,
        global_scale: Tensor | float | None = None,
        *,
        zero_point: Tensor | None = None,
    ) -> None:
        self._kind = kind_of(format, swizzled)
        if isinstance(global_scale, (int, float)) and isinstance(data, Tensor):
            global_scale = torch.full((), global_scale, dtype=torch.float32, device=data.device)
        parts = data, scale, global_scale, zero_point
        require_tensors(("data", "scale", "global_scale", "zero_point"), parts)
        if zero_point is not None and (global_scale is not None or zero_point.dtype != torch.uint8):
            raise ArgumentError("zero_point must be uint8, and takes the place of a global_scale")
        if global_scale is not None and global_scale.dtype == torch.uint8:
            raise ArgumentError("global_scale must be float32, not uint8")
        if swizzled and scale.dim() != 1:
            scale = reshaped(scale, [-1])
        self.data, self.scale = data, scale
        self.global_scale: Tensor | None = global_scale
        self.zero_point = zero_point
        if not is_dynamo_compiling():  # There a product's check must do.
            check_parts(quantizing(self._kind), (data, scale, take_apart(self)[3]))

    @property
    def format(self) -> str:
        return self._kind.split(".")[0]

    @property
    def swizzled(self) -> bool:
        return ".swizzled" in self._kind

    @property
    def transposed(self) -> bool:
        """Whether this is the `.mT` of what `data` and `scale` store."""
        return self._kind.endswith(".mT")

    @property
    def mT(self) -> "Quantized":
        """The same storage, with the last two dimensions swapped."""
        kind = self._kind[:-3] if self._kind.endswith(".mT") else self._kind + ".mT"
        return assemble(kind, *take_apart(self)[1:])

    @property
    def shape(self) -> torch.Size:
        """In elements."""
        *leading, rows, k = stored_shape(self)
        return torch.Size((*leading, k, rows) if self.transposed else (*leading, rows, k))

    @property
    def device(self) -> torch.device:
        return self.data.device

    def dim(self) -> int:
        return self.data.dim()

    def dequantize(self) -> Tensor:
        """The values, as a new f32 tensor."""
        format = format_of(self)
        *leading, rows, k = stored_shape(self)
        scale = scale_array(self, self.scale)
        scale = (scale.view(torch.float8_e8m0fnu) if scale.dtype == torch.uint8 else scale).float()

        def spread(grid: Tensor) -> Tensor:
            for dim, size, side in zip((-2, -1), (rows, k), format.block, strict=True):
                if side > 1:
                    grid = grid.repeat_interleave(side, dim)
                if side:
                    grid = grid.narrow(dim, 0, size)
            return grid

        if self.format == "int4":
            zero = 8 if self.zero_point is None else spread(self.zero_point)
            values = _nibbles(self.data).float() - zero
        else:
            values = _unpack_e2m1(self.data) if format.per_byte == 2 else self.data.float()
        values = values * spread(unswizzle(scale) if self.swizzled else scale)
        if (factor := self.global_scale) is not None and factor.numel() == 1:
            values = values * factor.reshape(())
        elif factor is not None:
            parts = factor.shape[-1] if factor.dim() > len(leading) else 1
            values = values.unflatten(-2, (parts, rows // parts))
            values = (values * factor.reshape(*leading, parts, 1, 1)).flatten(-3, -2)
        return values.mT if self.transposed else values

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "Quantized":
        """The same on another device."""
        if not isinstance(device, (torch.device, str, int)):
            raise ArgumentError(
                f"Quantized.to takes a device, not {device!r}; dequantize() gives the values"
            )
        parts = [part.to(device=device, non_blocking=non_blocking) for part in parts_of(self)]
        return assemble(self._kind, *parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | slice | list[int] | Tensor) -> "Quantized":
        """Index the first dimension. Integers and slices give views."""
        _check_index(index)
        data, scale, factor = as_bytes(self.data)[index], as_bytes(self.scale), self.global_scale
        if self.dim() == 2:
            scale = _scales_of_rows(self, index, data)
        else:
            scale = scale_array(self, scale)[index].flatten() if self.swizzled else scale[index]
            if factor is not None and factor.numel() != 1:
                factor = factor[index]
        if self.zero_point is not None:
            factor = self.zero_point[index]
        elif factor is not None and data.dim() == 2 and factor.numel() != 1:
            raise ArgumentError(
                "only a stack has a global_scale with parts, so index it by a slice"
            )
        return assemble(
            self._kind,
            from_bytes(data, self.data.dtype),
            from_bytes(scale, self.scale.dtype),
            factor,
        )

    def __repr__(self) -> str:
        return f"<gg.torch.Quantized {self._kind} {list(self.shape)} on {self.device}>"


def kind_of(format: str, swizzled: bool) -> str:
    check_name(format)
    if isinstance(swizzled, (float, Tensor)):  # A global scale that was given one place too early.
        raise ArgumentError(f"swizzled must be True or False, not a {type(swizzled).__name__}")
    return format + ".swizzled" if swizzled else format


@functools.cache
def quantizing(kind: str, fnuz: bool = False) -> Call:
    return describe_call(Kind.QUANTIZE, QuantizeOptions(format=Described.of(kind), fnuz=fnuz))


def assemble(kind: str, data: Tensor, scale: Tensor, factor: Tensor | None = None) -> Quantized:
    """Without a check. `kind` is a format, then ".swizzled" and ".mT" where they apply.

    `factor` is the global scale, or the zero points.
    """
    made = object.__new__(Quantized)
    made._kind, made.data, made.scale = kind, data, scale
    zeros = factor is not None and getattr(factor, "dtype", None) == torch.uint8
    made.global_scale, made.zero_point = (None, factor) if zeros else (factor, None)
    return made


def take_apart(operand: Any) -> tuple[str, Any, Any, Any]:
    """The kind, which is empty for a plain tensor, and the three tensors of `assemble`."""
    if isinstance(operand, Quantized):
        factor = operand.global_scale if operand.zero_point is None else operand.zero_point
        return operand._kind, operand.data, operand.scale, factor
    return "", operand, None, None


def join(kind: str, data: Tensor, scale: Any, factor: Tensor | None) -> "Tensor | Quantized":
    return assemble(kind, data, scale, factor) if kind else data


def parts_of(q: Quantized) -> list[Tensor]:
    return [part for part in take_apart(q)[1:] if part is not None]


def format_of(q: Quantized) -> Format:
    format = FORMATS[q.format]
    if q.format != "int4":
        return format
    k = stored_shape(q)[-1]
    fitting = [side for side in (32, 64, 128) if ceil_div(k, side) == q.scale.shape[-1]]
    return format._replace(block=(1, fitting[0] if fitting else k))


def stored_shape(q: Quantized) -> tuple[int, ...]:
    """`[..., rows, K]`, in elements."""
    return *q.data.shape[:-1], q.data.shape[-1] * (2 if q.data.dtype in E2M1_PAIRS else 1)


def block_of(q: Quantized) -> tuple[int, int]:
    """What shares a scale, along the last two dimensions of `q.shape`."""
    rows, k = format_of(q).block
    return (k, rows) if q.transposed else (rows, k)


def scale_array(q: Quantized, scale: Tensor) -> Tensor:
    """A view of `q`'s scales that ends in a matrix's grid of scales, or in its swizzled tiles."""
    format = format_of(q)
    *leading, rows, k = stored_shape(q)
    if q.swizzled:
        return scale.view(*leading, *format.scale_tiles(rows, k))
    for side in format.block:
        scale = scale if side else scale.unsqueeze(-1)
    return scale


def _check_index(index: Any) -> None:
    """PyTorch lets a mask, or a list that holds more than integers, reach further dimensions."""
    if isinstance(index, Tensor):
        if index.dtype not in (torch.bool, torch.uint8) or index.dim() == 1:
            return
        found = f"a mask of shape {list(index.shape)}"
    elif isinstance(index, list):
        if all(isinstance(entry, Integral) for entry in index):
            return
        found = repr(index)
    elif isinstance(index, (Integral, slice)) and not isinstance(index, bool):
        return
    else:
        found = type(index).__name__
    raise ArgumentError(
        "only the first dimension of a Quantized can be indexed: by an integer, a slice, "
        f"a list of integers or a tensor, not by {found}"
    )


def _scales_of_rows(q: Quantized, index: Any, picked: Tensor) -> Tensor:
    """For a matrix, of whose data `index` has `picked` some rows."""
    if q.transposed or picked.dim() != 2:
        raise ArgumentError(
            f"only rows can be picked from {q!r}, before `.mT` and so that a matrix is left"
        )
    scale = as_bytes(q.scale)
    together = TILE_ROWS if q.swizzled else format_of(q).block[0]
    if together == 1:
        return scale[index]
    start, _, step = index.indices(len(q)) if isinstance(index, slice) else (0, 0, 0)
    if step != 1 or start % together:
        raise ArgumentError(
            f"the scales of {q!r} are stored for {together} rows at a time, "
            f"so it takes only slices that start at a multiple of {together}"
        )
    kept = scale_array(q, scale)[start // together : ceil_div(start + len(picked), together)]
    return kept.flatten() if q.swizzled else kept


def _nibbles(data: Tensor) -> Tensor:
    pairs = as_bytes(data)
    return torch.stack((pairs & 15, pairs >> 4), -1).flatten(-2)


def _unpack_e2m1(data: Tensor) -> Tensor:
    codes = _nibbles(data)
    # In f16's sign, two lowest exponent bits and first fraction bit, a code is its value / 2^14.
    bits = (codes >> 3).short() << 15 | (codes & 7).short() << 9
    return bits.view(torch.float16).float() * 2**14


def _flatten_with_keys(q: Quantized) -> tuple[list[tuple[Any, Any]], str]:
    last = "global_scale" if q.zero_point is None else "zero_point"
    keys = map(pytree.GetAttrKey, ("data", "scale", last))
    return list(zip(keys, parts_of(q), strict=False)), q._kind


def _unflatten(parts: Iterable[Any], kind: str) -> Quantized:
    return assemble(kind, *parts)


pytree.register_pytree_node(
    Quantized,
    lambda q: (parts_of(q), q._kind),
    _unflatten,
    serialized_type_name="gg.torch.Quantized",
    flatten_with_keys_fn=_flatten_with_keys,
)
torch.serialization.add_safe_globals([Quantized])
