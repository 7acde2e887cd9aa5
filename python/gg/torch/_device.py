"""PyTorch's devices and streams, as the library names them."""

from collections.abc import Callable

import torch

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


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Wait for a GPU, by default the current one, and raise a pending `gg.OffsetsError`."""
    on_cpu = isinstance(device, torch.device | str) and torch.device(device).type == "cpu"
    # Until PyTorch has started CUDA, no tensor can have been on a GPU.
    if not on_cpu and torch.cuda.is_initialized():
        torch.cuda.synchronize(device)
    check(api.ggTakeFault())
