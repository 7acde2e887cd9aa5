"""Launching a kernel that `gg.compile` made."""

import math
from collections.abc import Sequence
from ctypes import byref, c_void_p
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import Kernel
from gg._library import MAX_RANK, api, check
from gg._operations import Buffer, Operation
from gg.torch._checks import TYPES, refuse_freed, require_dense
from gg.torch._device import current_stream, device_of
from gg.torch._separate import address_table, addresses_of, stack_of

# As plans spell each GgType. Checkpoints store the last two as plain bytes.
_NAMES = [
    "-",
    "bf16",
    "f16",
    "f32",
    "i32",
    "i64",
    "i8",
    "f8E4M3FN",
    "f8E4M3FNUZ",
    "f8E8M0FNU",
    "f4E2M1FN",
]


def launch(kernel: Kernel, *tensors: Tensor | Sequence[Tensor]) -> None:
    """Queue a compiled function on the current stream of the tensors' device.

    `tensors` are the function's arguments in order, then its results, but for those that are
    written in place onto an argument. They must have the layouts that the IR states: nothing is
    converted, and autograd records nothing. FP4 is given as bytes that hold two elements each, and
    a `separate` tensor as a list of its matrices.
    """
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"kernel must be what gg.compile returns, not {type(kernel).__name__}")
    buffers = kernel._buffers
    if len(tensors) != len(buffers):
        names = ", ".join(buffer["name"] for buffer in buffers)
        raise ArgumentError(
            f"the kernel takes {len(buffers)} tensors ({names}), not {len(tensors)}"
        )
    given = [_check(tensor, buffer) for tensor, buffer in zip(tensors, buffers, strict=True)]
    first, held, described = given[0], list(given), (Buffer * len(given))()
    for index, (tensor, buffer) in enumerate(zip(given, buffers, strict=True)):
        if tensor.device != first.device:
            raise ArgumentError(f"{buffer['name']} is on {tensor.device}, not on {first.device}")
        if buffer.get("separate"):
            held[index] = _table_of(tensors[index], buffer)
        described[index] = _describe(tensor, buffer)

    device, handle = device_of(first.device), c_void_p()
    check(api.ggPlanKernel(kernel._handle, described, len(given), device, byref(handle)))
    operation = Operation(handle)
    workspace = first.new_empty(operation.workspace_bytes, dtype=torch.uint8)
    stream = current_stream(device)(device.index)
    operation.queue([tensor.data_ptr() for tensor in held], workspace.data_ptr(), stream)
    for source, buffer in zip(tensors, buffers, strict=True):
        if "write" in buffer.get("access", ""):
            torch.autograd.graph.increment_version(source)


def _check(given: Any, buffer: dict[str, Any]) -> Tensor:
    name, separate = buffer["name"], buffer.get("separate")
    if separate and not (isinstance(given, Sequence) and {*map(torch.is_tensor, given)} == {True}):
        raise ArgumentError(f"{name} must be a list with a tensor for each group")
    if not separate and not isinstance(given, Tensor):
        raise ArgumentError(f"{name} must be a tensor, not {type(given).__name__}")
    tensor: Tensor = stack_of(given) if separate else given
    for part in given if separate else [given]:
        require_dense(name, part)
        if refuse_freed(name, part).is_neg():
            raise ArgumentError(f"{name} is negated lazily; pass its resolve_neg()")
    if tensor.dim() > MAX_RANK:
        raise ArgumentError(f"{name} has {tensor.dim()} dimensions; the limit is {MAX_RANK}")
    names = [_NAMES[TYPES.get(tensor.dtype, 0)]]
    if tensor.dtype in (torch.uint8, torch.int8):
        names = ["i8", *_NAMES[-2:] * (tensor.dtype == torch.uint8)]
    if name != "unused" and buffer["type"] not in names:
        raise ArgumentError(f"{name} must be {buffer['type']}, not {tensor.dtype}")
    return tensor


def _table_of(matrices: Any, buffer: dict[str, Any]) -> Tensor:
    name, alignment, addresses = buffer["name"], buffer["alignment"], addresses_of(matrices)
    if len({matrix.stride() for matrix in matrices}) > 1 or math.gcd(*addresses) % alignment:
        raise ArgumentError(
            f"the tensors of {name} must have the same strides, and be aligned to {alignment} bytes"
        )
    return address_table(addresses, matrices[0].device)


def _describe(tensor: Tensor, buffer: dict[str, Any]) -> Buffer:
    described = Buffer(None, tensor.dim(), tuple(tensor.shape), tensor.stride())
    for dim in range(tensor.dim() if buffer.get("type") == "f4E2M1FN" else 0):
        (described.sizes if dim == buffer["contiguous_dim"] else described.strides)[dim] *= 2
    return described
