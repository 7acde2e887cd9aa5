"""One of a block's matmul kernels: writing its IR, and launching it for any number of tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gg._kernel import Kernel, Launch, View
from gg._library import Device
from gg.torch._layout import VECTOR_BYTES, Layout
from gg.torch._moe._block import Weights
from gg.torch._operand import Buffer, Operand, operand, vector_buffer
from gg.torch._plans import Plans
from gg.torch._problem import row_major
from gg.torch._syntax import function_text

# The sizes that change from step to step: the tokens, and the sorted rows. Others are "_".
TOKENS, ROWS = "T", "R"
_DYNAMIC = TOKENS + ROWS


def padded_strides(shape: Sequence[int], dtype: torch.dtype) -> tuple[int, ...]:
    return row_major(shape, VECTOR_BYTES // dtype.itemsize)


def empty_rows(like: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return like.new_empty_strided(shape, padded_strides(shape, dtype), dtype=dtype)


def aligned_rows(matrix: Tensor) -> Tensor:
    """The matrix, or a copy of it, in the layout that `matrix_buffer` describes."""
    in_place = matrix.stride() == padded_strides(matrix.shape, matrix.dtype)
    # A gradient that autograd knows to be zero has no memory.
    if in_place and (address := matrix.data_ptr()) and address % VECTOR_BYTES == 0:
        return matrix
    return empty_rows(matrix, matrix.shape, matrix.dtype).copy_(matrix)


def matrix_buffer(name: str, dtype: torch.dtype, *sizes: int | str) -> Buffer:
    """Row-major, with each row starting on 16 bytes. The first size may be TOKENS or ROWS."""
    dims = "".join(size if isinstance(size, str) else "_" for size in sizes)
    shape = [size if isinstance(size, int) else 0 for size in sizes]
    view = View(shape, padded_strides(shape, dtype))
    return Buffer(name, dtype, dims, Layout(view, align=VECTOR_BYTES))


def _transposed(buffer: Buffer) -> Buffer:
    shape, strides = buffer.layout.view
    layout = Layout(View(shape[::-1], strides[::-1]), True, VECTOR_BYTES)
    return buffer._replace(dims=buffer.dims[::-1], layout=layout)


class Product:
    """The methods that take a buffer make it the function's next argument."""

    def __init__(self, name: str, groups: int, attributes: str) -> None:
        self.name, self._attributes = name, attributes
        self.arguments: list[Buffer] = []
        self.results: list[Buffer] = []
        self.ir = self._body = ""
        self._offsets = self._vector("offsets", torch.int32, "_", groups)
        self._sized: Plans[tuple[Launch, list[tuple[View, torch.dtype]]]] = Plans(1 << 10)

    def _argument(self, buffer: Buffer) -> Operand:
        self.arguments.append(buffer)
        return Operand([buffer], f"%{buffer.name}", buffer.type(_DYNAMIC))

    def _vector(self, name: str, dtype: torch.dtype, dim: str, size: int = 0) -> Operand:
        return self._argument(Buffer(name, dtype, dim, Layout(View((size,), (1,)))))

    def row_vector(self, name: str, dtype: torch.dtype) -> Operand:
        return self._vector(name, dtype, ROWS)

    def rows(
        self, name: str, dtype: torch.dtype, columns: int, transposed: bool = False
    ) -> Operand:
        buffer = matrix_buffer(name, dtype, ROWS, columns)
        return self._argument(_transposed(buffer) if transposed else buffer)

    def gathered(
        self, name: str, dtype: torch.dtype, columns: int, transposed: bool = False
    ) -> Operand:
        """Takes a matrix with a row for each token, and each sorted row's token."""
        buffer = matrix_buffer(name, dtype, TOKENS, columns)
        source = self._argument(_transposed(buffer) if transposed else buffer)
        tokens = self.row_vector("tokens", torch.int32)
        type = source.buffers[0].type(_DYNAMIC, dtype)
        self._body += (
            f"  %sorted = grouped_mm.gather {source.value}[{tokens.value}] dim {int(transposed)}\n"
            f"      : {source.type}, {tokens.type} -> {type}\n"
        )
        return Operand([], "%sorted", type)

    def weights(self, name: str, source: Weights, dtype: torch.dtype) -> Operand:
        taken = operand(name, source, "GKN", dynamic=_DYNAMIC, ragged="", element=dtype)
        self.arguments += taken.buffers
        self._body += taken.definition
        return taken

    def matmul(
        self, lhs: Operand, rhs: Operand, result: Buffer, bias: Tensor | None = None
    ) -> None:
        """Its result is returned, unless an epilogue follows."""
        clauses = f"offsets %offsets : {self._offsets.type} tail zero"
        if bias is not None:
            clauses += f" bias %bias : {self._argument(vector_buffer('bias', bias, 'GN')).type}"
        self._body += (
            f"  %{result.name} = grouped_mm.matmul {lhs.value}, {rhs.value} {clauses}\n"
            f"      {self._attributes}\n"
            f"      : {lhs.type}, {rhs.type} -> {result.type(_DYNAMIC)}\n"
        )
        self._return([result])

    def epilogue(
        self,
        part: str,
        inputs: Sequence[tuple[str, Operand]],
        results: Sequence[tuple[str, Buffer]],
        region: Sequence[str],
    ) -> None:
        """`part` is the product's. The other inputs and the results come with theirs."""
        (product,) = self.results
        inputs = [(part, Operand([], f"%{product.name}", product.type(_DYNAMIC))), *inputs]
        lines = "".join(f"  {line}\n" for line in region)
        self._body += (
            f"  {', '.join(f'%{result.name}' for _, result in results)} = "
            f"grouped_mm.epilogue ({', '.join(each.value for _, each in inputs)})\n"
            f"      as [{', '.join(part for part, _ in inputs)}]"
            f" to [{', '.join(part for part, _ in results)}]\n"
            f"      : ({', '.join(each.type for _, each in inputs)})\n"
            f"     -> ({', '.join(result.type(_DYNAMIC) for _, result in results)}) {{\n"
            f"{lines}  }}\n"
        )
        self._return([result for _, result in results])

    def _return(self, results: list[Buffer]) -> None:
        self.results = results
        arguments, returned = (
            {buffer.name: buffer.type(_DYNAMIC) for buffer in buffers}
            for buffers in (self.arguments, results)
        )
        self.ir = function_text(f"moe_{self.name}", arguments, self._body, returned)

    def bind(self, kernel: Kernel, device: Device, top: int) -> None:
        self._kernel, self._device, self._top = kernel, device, top
        self._copied = [(i, each) for i, each in enumerate(self.arguments) if each.layout.copied]

    def __call__(self, tokens: int, stream: int, *tensors: Tensor | None) -> list[Tensor]:
        """`tensors` are the function's arguments, and None for those that it does not have."""
        launch, layouts = self._sized.get(tokens) or self._size(tokens)
        given = [tensor for tensor in tensors if tensor is not None]
        for index, buffer in self._copied:
            given[index] = buffer.copy(given[index])
        results = [given[0].new_empty_strided(*view, dtype=dtype) for view, dtype in layouts]
        launch.queue([tensor.data_ptr() for tensor in given + results], stream)
        return results

    def _size(self, tokens: int) -> tuple[Launch, list[tuple[View, torch.dtype]]]:
        sizes = {TOKENS: tokens, ROWS: tokens * self._top}

        def view(buffer: Buffer) -> View:
            shape, strides = buffer.view
            return View([*map(sizes.get, buffer.dims, shape)], strides)

        views = [view(buffer).pack() for buffer in self.arguments + self.results]
        layouts = [(view(result), result.dtype) for result in self.results]
        return self._sized.keep(tokens, (Launch(self._kernel, views, self._device), layouts))
