"""PyTorch's devices and streams, as the library names them."""

import os
from collections.abc import Callable
from typing import NamedTuple

import torch

from gg._errors import ArgumentError
from gg._library import Device, DeviceKind, api, check, device_target


class Place(NamedTuple):
    """Where a launch goes."""

    device: Device
    current_stream: Callable[[int], int]

    @staticmethod
    def of(device: torch.device) -> "Place":
        if device.type == "cpu":
            return Place(Device(DeviceKind.CPU, 0), lambda index: 0)
        if device.type == "cuda":  # PyTorch's ROCm build calls its devices that too.
            kind = DeviceKind.HIP if torch.version.hip else DeviceKind.CUDA
            index = torch.cuda.current_device() if device.index is None else device.index
            return Place(Device(kind, index), torch._C._cuda_getCurrentRawStream)
        raise ArgumentError(f"gg runs on cpu and cuda tensors, not on {device}")

    def target(self) -> tuple[str, bool]:
        """The target to compile for, and whether it is emulated."""
        emulated = os.environ.get("GG_EMULATE") if self.device.kind == DeviceKind.CPU else None
        return (emulated, True) if emulated else (device_target(self.device), False)


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Wait for a GPU, by default the current one, and raise a pending `gg.OffsetsError`."""
    on_cpu = isinstance(device, torch.device | str) and torch.device(device).type == "cpu"
    # Until PyTorch has started CUDA, no tensor can have been on a GPU.
    if not on_cpu and torch.cuda.is_initialized():
        torch.cuda.synchronize(device)
    check(api.ggTakeFault())
