"""From a call's tensors, plain or `Quantized`, to a kernel's buffers and their IR."""

from collections.abc import Callable, Container
from typing import NamedTuple

import torch
from torch import Tensor

from gg._kernel import View
from gg.torch._formats import E8M0, as_bytes
from gg.torch._layout import (
    Layout,
    Matrices,
    in_elements,
    operand_layout,
    scale_layout,
    vector_layout,
)
from gg.torch._memory import span
from gg.torch._quantized import Quantized, block_of, format_of, scale_array

ELEMENT_TYPES = {
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e4m3fnuz: "f8E4M3FNUZ",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    torch.float4_e2m1fn_x2: "f4E2M1FN",
}


class Buffer(NamedTuple):
    """How a kernel takes a tensor. It holds none, so it serves each one of the same layout."""

    name: str
    dtype: torch.dtype
    dims: str
    """For each dimension, the letter of the size that it follows, or "_"."""
    layout: Layout
    """Of the arranged tensor, so in bytes for FP4."""
    arrange: Callable[[Tensor], Tensor] = Tensor.detach
    """From the caller's tensor to a view of it with the buffer's dimensions."""

    @property
    def view(self) -> View:
        """What the launch is given."""
        packed = self.dtype == torch.float4_e2m1fn_x2
        return in_elements(self.layout) if packed else self.layout.view

    @property
    def span_bytes(self) -> int:
        return span(self.layout.view) * self.dtype.itemsize

    def type(self, dynamic: str, element: torch.dtype | None = None) -> str:
        """With `?` for the letters in `dynamic`. Of another `element`, it is not in memory."""
        sizes = zip(self.dims, self.view.shape, strict=True)
        shape = "".join("?x" if dim in dynamic else f"{size}x" for dim, size in sizes)
        encoding = f", {self.layout.attribute}" if self.layout.align and not element else ""
        return f"tensor<{shape}{ELEMENT_TYPES[element or self.dtype]}{encoding}>"

    def empty(self, like: Tensor) -> Tensor:
        return like.new_empty_strided(*self.layout.view)

    def copy(self, tensor: Tensor) -> Tensor:
        """What to pass in place of `tensor`, where `layout.copied` says so."""
        source = self.arrange(tensor)
        return self.empty(source).copy_(source)


class Operand(NamedTuple):
    """An operand of a matmul."""

    buffers: list[Buffer]
    """One for each of its tensors: the data, then any scale, then any global scale."""
    value: str
    """What the matmul takes, such as `%w`."""
    type: str
    definition: str = ""
    """The line that defines `value` from the buffers, unless it is one of them."""


def operand(
    name: str,
    source: Tensor | Quantized,
    dims: str,
    *,
    dynamic: str,
    ragged: str,
    element: torch.dtype,
    copied: Container[str] = (),
) -> Operand:
    """`dims` has a letter for each dimension. A `Quantized` is taken as `element`.

    The buffers whose names are in `copied` go through a copy whatever their layout.
    """
    if not isinstance(source, Quantized):
        matrices = Matrices.of(source, dims, ragged)
        layout = matrices.copy() if name in copied else operand_layout(matrices)
        buffer = Buffer(name, source.dtype, dims, layout)
        return Operand([buffer], f"%{name}", buffer.type(dynamic))

    data = _data_buffer(name, source, dims, ragged, name in copied)
    scale = _scale_buffer(f"{name}_scale", source, dims, dynamic, f"{name}_scale" in copied)
    buffers = [data, scale]
    clauses = f"block {list(block_of(source))}" + (" swizzled" if source.swizzled else "")
    if source.global_scale is not None:
        factor = vector_buffer(f"{name}_factor", source.global_scale.flatten(), "_")
        buffers.append(factor._replace(arrange=lambda tensor: tensor.detach().flatten()))
        clauses += f" factor %{factor.name} : {factor.type(dynamic)}"
    value, type = f"%{name}_values", data.type(dynamic, element)
    definition = (
        f"  {value} = grouped_mm.dequantize %{name}, %{scale.name} {clauses}\n"
        f"      : {data.type(dynamic)}, {scale.type(dynamic)} -> {type}\n"
    )
    return Operand(buffers, value, type, definition)


def vector_buffer(name: str, tensor: Tensor, dims: str) -> Buffer:
    """For offsets, counts, alpha and bias."""
    aligned = tensor.data_ptr() % tensor.itemsize == 0
    return Buffer(name, tensor.dtype, dims, vector_layout(tensor.shape, tensor.stride(), aligned))


def _data_buffer(name: str, q: Quantized, dims: str, ragged: str, copied: bool) -> Buffer:
    transposed, packed = q.transposed, format_of(q).per_byte == 2

    def arrange(data: Tensor) -> Tensor:
        return as_bytes(data.detach()).mT if transposed else as_bytes(data.detach())

    matrices = Matrices.of(arrange(q.data), dims, ragged)
    if packed:
        matrices = matrices._replace(paired=-2 if transposed else -1)
    layout = matrices.copy() if copied else operand_layout(matrices)
    return Buffer(name, torch.float4_e2m1fn_x2 if packed else q.data.dtype, dims, layout, arrange)


def _scale_buffer(name: str, q: Quantized, dims: str, dynamic: str, copied: bool) -> Buffer:
    format, shape = format_of(q), scale_array(q, q.scale).shape
    swapped = q.transposed and not q.swizzled

    def arrange(scale: Tensor) -> Tensor:
        array = as_bytes(scale.detach())
        array = array if array.shape == shape else array.view(shape)  # It would reset strides.
        return array.mT if swapped else array

    matrix = "".join(dim if side else "_" for dim, side in zip(dims[-2:], block_of(q), strict=True))
    if q.swizzled:
        matrix = (matrix[::-1] if q.transposed else matrix) + "_"
    dims = ("G" if format.per_group else dims[:-2]) + matrix
    changing = [dim in dynamic for dim in dims[-2:]]
    copied = copied or (q.swizzled and not q.scale.is_contiguous())
    layout = scale_layout(Matrices.of(arrange(q.scale), dims, ""), changing, swapped, copied)
    dtype = torch.float8_e8m0fnu if format.scale_types == E8M0 else q.scale.dtype
    return Buffer(name, dtype, dims, layout, arrange)
