"""PyTorch's devices and streams, as the library names them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._C import _get_deterministic_algorithms

from gg._errors import ArgumentError
from gg._library import Device, DeviceKind, api, check


def device_of(device: torch.device) -> Device:
    if device.type == "cpu":
        return Device(DeviceKind.CPU, 0)
    if device.type == "cuda":  # PyTorch's ROCm build calls its devices that too.
        index = torch.cuda.current_device() if device.index is None else device.index
        return Device(DeviceKind.HIP if torch.version.hip else DeviceKind.CUDA, index)
    raise ArgumentError(f"gg runs on cpu and cuda tensors, not on {device}")


def current_stream(device: Device) -> Callable[[int], int]:
    """It takes the device's index."""
    return (lambda _: 0) if device.kind == DeviceKind.CPU else torch._C._cuda_getCurrentRawStream


@functools.cache
def quick_allocator(kind: int, index: int) -> Callable[..., torch.Tensor]:
    """`Tensor.new_empty_strided` at a third of its cost, as Inductor's programs allocate.

    Theirs knows only the current device, and does not fill memory as deterministic mode does.
    """
    on_cpu = kind == DeviceKind.CPU
    empty = getattr(torch._C._dynamo.guards, "_empty_strided_" + ("cpu" if on_cpu else "cuda"))
    current = int if on_cpu else torch._C._cuda_getDevice

    def allocate(like: torch.Tensor, shape: Any, strides: Any, dtype: torch.dtype) -> Any:
        if current() != index or _get_deterministic_algorithms():
            return like.new_empty_strided(shape, strides, dtype=dtype)
        return empty(shape, strides, dtype)

    return allocate


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Wait for a GPU, by default the current one, and raise a pending `gg.OffsetsError`."""
    on_cpu = isinstance(device, torch.device | str) and torch.device(device).type == "cpu"
    # Until PyTorch has started CUDA, no tensor can have been on a GPU.
    if not on_cpu and torch.cuda.is_initialized():
        torch.cuda.synchronize(device)
    check(api.ggTakeFault())
