"""Launching a kernel that `gg.compile` made."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg._kernel import Kernel
from gg.torch import _native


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
    _native.launch(kernel._handle.value, tuple(map(_resolved, tensors, buffers)))
    for tensor, buffer in zip(tensors, buffers, strict=True):
        if "write" in buffer.get("access", ""):
            torch.autograd.graph.increment_version(tensor)


def _resolved(given: Any, buffer: dict[str, Any], in_a_list: bool = False) -> Any:
    name = buffer["name"]
    if buffer.get("separate") and isinstance(given, Sequence) and not in_a_list:
        return tuple(_resolved(matrix, buffer, True) for matrix in given)
    if not isinstance(given, Tensor):
        raise ArgumentError(f"{name} must be a tensor, not {type(given).__name__}")
    if given.is_neg():
        raise ArgumentError(f"{name} is negated lazily; pass its resolve_neg()")
    if name == "unused":
        return None
    return given.view(torch.uint8) if given.dtype == torch.int8 else given
