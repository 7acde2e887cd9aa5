"""Launching a kernel that `gg.compile` made."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import Kernel, Launch, View
from gg._library import MAX_RANK
from gg.torch._checks import require_dense
from gg.torch._device import Place
from gg.torch._layout import Layout, in_elements
from gg.torch._memory import with_memory
from gg.torch._operand import ELEMENT_TYPES
from gg.torch._overlap import refuse_shared_memory
from gg.torch._separate import Separate, address_table

# What checkpoints store as plain bytes.
BYTE_TYPES = ("f8E8M0FNU", "f4E2M1FN")


def launch(kernel: Kernel, *tensors: Tensor | Sequence[Tensor]) -> None:
    """Queue a kernel on the current stream of the tensors' device.

    `tensors` are the function's arguments in order, then its results, but for those that are
    written in place onto an argument. They must have the layouts that the IR states: nothing is
    copied, and autograd records nothing. FP4 is given as bytes that hold two elements each, and a
    `separate` tensor as a list of its matrices.
    """
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"kernel must be what gg.compile returns, not {type(kernel).__name__}")
    buffers = kernel._plan["buffers"]
    if len(tensors) != len(buffers):
        names = ", ".join(buffer["name"] for buffer in buffers)
        raise ArgumentError(
            f"the kernel takes {len(buffers)} tensors ({names}), not {len(tensors)}"
        )
    given = [_check(tensor, buffer) for tensor, buffer in zip(tensors, buffers, strict=True)]
    device, views = given[0].device, []
    for tensor, buffer in zip(given, buffers, strict=True):
        if tensor.device != device:
            raise ArgumentError(f"{buffer['name']} is on {tensor.device}, not on {device}")
        views.append(_view(tensor, buffer).pack())

    place = Place.of(device)
    held = [address_table(t.addresses, device) if isinstance(t, Separate) else t for t in given]
    bound = Launch(kernel, views, place.device)
    bound.queue([t.data_ptr() for t in held], place.current_stream(place.device.index))
    for source, buffer in zip(tensors, buffers, strict=True):
        if "write" in buffer.get("access", ""):
            torch.autograd.graph.increment_version(source)


def _check(given: Tensor | Sequence[Tensor], buffer: dict[str, Any]) -> Tensor | Separate:
    name, tensor = buffer["name"], _check_list(given, buffer) if buffer.get("separate") else given
    if not isinstance(tensor, Tensor | Separate):
        raise ArgumentError(f"{name} must be a tensor, not {type(tensor).__name__}")
    for part in tensor.matrices if isinstance(tensor, Separate) else [tensor]:
        require_dense(name, part)
        if with_memory(name, part).is_neg():
            raise ArgumentError(f"{name} is negated lazily; pass its resolve_neg()")
    if tensor.dim() > MAX_RANK:
        raise ArgumentError(f"{name} has {tensor.dim()} dimensions; the limit is {MAX_RANK}")
    as_bytes = tensor.dtype == torch.uint8 and buffer.get("type") in BYTE_TYPES
    if name != "unused" and not as_bytes and ELEMENT_TYPES.get(tensor.dtype) != buffer["type"]:
        raise ArgumentError(f"{name} must be {buffer['type']}, not {tensor.dtype}")
    return tensor


def _check_list(given: object, buffer: dict[str, Any]) -> Separate:
    """The library cannot check a table that lies on a GPU."""
    name, alignment = buffer["name"], buffer["alignment"]
    if not (isinstance(given, Sequence) and given and all(isinstance(t, Tensor) for t in given)):
        raise ArgumentError(f"{name} must be a list with a tensor for each group")
    matrices = Separate(given)
    if len({matrix.stride() for matrix in given}) > 1 or matrices.data_ptr() % alignment:
        raise ArgumentError(
            f"the tensors of {name} must have the same strides, and be aligned to {alignment} bytes"
        )
    refuse_shared_memory(given)
    return matrices


def _view(tensor: Tensor | Separate, buffer: dict[str, Any]) -> View:
    view = View(tensor.shape, tensor.stride())
    if buffer.get("type") != "f4E2M1FN":
        return view
    column_major = buffer["contiguous_dim"] < len(buffer["shape"]) - 1
    return in_elements(Layout(view, column_major=column_major))
