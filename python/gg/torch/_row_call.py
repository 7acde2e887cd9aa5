"""A call of one op on rows: planned once for its tensors' sizes and strides, then looked up."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import Launch, View
from gg._memory_cache import cache, compile
from gg.torch._device import Place
from gg.torch._layout import VECTOR_BYTES, Layout, packed
from gg.torch._memory import with_memory
from gg.torch._operand import Buffer
from gg.torch._plans import Key, Plans, environment
from gg.torch._syntax import function_text


class Result(NamedTuple):
    """A buffer that the kernel writes, and the new tensor that the caller gets for it."""

    buffer: Buffer
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: torch.dtype


class Function(NamedTuple):
    op: str
    """From its name to its last type. `{x}` stands for the type of the buffer `x`."""
    inputs: list[Buffer]
    results: list[Result]
    dynamic: str
    """The letters of the sizes that the kernel is not compiled for."""

    def write(self) -> str:
        inputs = {buffer.name: buffer.type(self.dynamic) for buffer in self.inputs}
        results = {buffer.name: buffer.type(self.dynamic) for buffer, *_ in self.results}
        values, types = ", ".join(f"%{name}" for name in results), ", ".join(results.values())
        body = f"  {values} = grouped_mm.{self.op.format_map(inputs)} -> {types}\n"
        return function_text(self.op.split()[0], inputs, body, results)


class _Call:
    def __init__(self, function: Function, device: torch.device) -> None:
        place = Place.of(device)
        target, emulate = place.target()
        kernel = compile(function.write(), target=target, emulate=emulate)
        buffers = function.inputs + [result.buffer for result in function.results]
        self.launch = Launch(kernel, [buffer.view.pack() for buffer in buffers], place.device)
        self.current_stream, self.device_index = place.current_stream, place.device.index
        self.results = [result[1:] for result in function.results]
        self.copied = [(i, buffer) for i, buffer in enumerate(buffers) if buffer.layout.copied]


_calls: Plans[_Call] = Plans(1 << 13)


def run(
    plan: Callable[..., Function], tensors: Sequence[Tensor | None], *options: Hashable
) -> list[Tensor]:
    """Launch `plan(*tensors, *options)`, whose inputs are the tensors that are not None."""
    key: Key = (plan, options, environment.get(b"GG_TARGET"), environment.get(b"GG_EMULATE"))
    given, addresses = [], []
    for t in tensors:
        if t is None:
            key += (None,)
            continue
        given.append(t)
        addresses.append(address := with_memory("an argument", t).data_ptr())
        key += (t.shape, t.stride(), t.dtype, t.device, address % VECTOR_BYTES)
    call = _calls.get(key)
    if call is None:
        call = _calls.keep(key, _plan(plan(*tensors, *options), given))
    else:
        cache.hits += 1

    for index, buffer in call.copied:
        given[index] = buffer.copy(given[index])
        addresses[index] = given[index].data_ptr()
    new = given[0].new_empty_strided
    results = [new(shape, strides, dtype=dtype) for shape, strides, dtype in call.results]
    addresses += [result.data_ptr() for result in results]
    call.launch.queue(addresses, call.current_stream(call.device_index))
    return results


def _plan(function: Function, tensors: list[Tensor]) -> _Call:
    first, device = function.inputs[0].name, tensors[0].device
    for buffer, tensor in zip(function.inputs, tensors, strict=True):
        if tensor.device != device:
            raise ArgumentError(f"{buffer.name} is on {tensor.device}, but {first} is on {device}")
    return _Call(function, device)


def reading(
    name: str,
    tensor: Tensor,
    dims: str,
    *,
    matrix: bool = False,
    arrange: Callable[[Tensor], Tensor] = Tensor.detach,
) -> Buffer:
    """An input, or a copy if its rows are not contiguous. A `matrix` states its alignment."""
    source = arrange(tensor)
    shape, address, itemsize = tuple(source.shape), source.data_ptr(), source.itemsize
    # PyTorch leaves any number in the stride of a dimension of one.
    sizes = zip(shape, source.stride(), packed(shape), strict=True)
    strides = tuple(own if size > 1 and 0 not in shape else usual for size, own, usual in sizes)
    copied = strides[-1] != 1 or address % itemsize != 0
    if copied:
        strides, address = packed(shape, VECTOR_BYTES // itemsize), 0
    align = _align(address, strides, itemsize) if matrix else 0
    return Buffer(
        name, tensor.dtype, dims, Layout(View(shape, strides), False, align, copied), arrange
    )


def writing(
    name: str,
    shape: Sequence[int],
    dtype: torch.dtype,
    dims: str,
    *,
    matrix: bool = False,
    pad: int = 1,
    column_major: bool = False,
) -> Result:
    """A new tensor, whose rows are padded to a multiple of `pad` elements."""
    strides = packed(shape, pad, column_major)
    # The number of rows is a stride of columns, and must not choose the kernel.
    align = dtype.itemsize if column_major else _align(0, strides, dtype.itemsize) if matrix else 0
    buffer = Buffer(name, dtype, dims, Layout(View(shape, strides), column_major, align))
    return Result(buffer, shape, strides, dtype)


def _align(address: int, strides: Sequence[int], itemsize: int) -> int:
    steps = [address, *(stride * itemsize for stride in strides[:-1])]
    return itemsize if any(step % VECTOR_BYTES for step in steps) else VECTOR_BYTES
