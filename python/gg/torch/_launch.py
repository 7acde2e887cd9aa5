"""Launching a kernel that `gg.compile` made."""

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import Kernel, Launch, View
from gg._library import MAX_RANK
from gg.torch._device import Place
from gg.torch._operand import ELEMENT_TYPES


def launch(kernel: Kernel, *tensors: Tensor) -> None:
    """Queue a kernel on the current stream of the tensors' device.

    `tensors` are the function's arguments in order, then its result unless that accumulates onto
    an argument. They must have the layouts that the IR states: nothing is copied, and autograd
    records nothing.
    """
    buffers = kernel._plan["buffers"]
    if len(tensors) != len(buffers):
        names = ", ".join(buffer["name"] for buffer in buffers)
        raise ArgumentError(
            f"the kernel takes {len(buffers)} tensors ({names}), not {len(tensors)}"
        )
    for tensor, buffer in zip(tensors, buffers, strict=True):
        name = buffer["name"]
        if not isinstance(tensor, Tensor):
            raise ArgumentError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.device != tensors[0].device:
            raise ArgumentError(f"{name} is on {tensor.device}, not on {tensors[0].device}")
        if tensor.dim() > MAX_RANK:
            raise ArgumentError(f"{name} has {tensor.dim()} dimensions; the limit is {MAX_RANK}")
        if name != "unused" and ELEMENT_TYPES.get(tensor.dtype) != buffer["type"]:
            raise ArgumentError(f"{name} must be {buffer['type']}, not {tensor.dtype}")

    place = Place.of(tensors[0].device)
    bound = Launch(kernel, [View(t.shape, t.stride()).pack() for t in tensors], place.device)
    bound.queue([t.data_ptr() for t in tensors], place.current_stream(place.device.index))
    for tensor, buffer in zip(tensors, buffers, strict=True):
        if buffer["name"] == "result":
            torch.autograd.graph.increment_version(tensor)
