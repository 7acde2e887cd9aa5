"""The target of a device, and waiting for it."""

import functools
import os

import torch

from gg._library import Device, DeviceKind, api, check, device_target


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Wait for a GPU, by default the current one, and raise a pending `gg.OffsetsError`."""
    on_cpu = isinstance(device, torch.device | str) and torch.device(device).type == "cpu"
    # Until PyTorch has started CUDA, no tensor can have been on a GPU.
    if not on_cpu and torch.cuda.is_initialized():
        torch.cuda.synchronize(device)
    check(api.ggTakeFault())


def device_of(device: torch.device) -> Device:
    if device.type != "cuda":  # PyTorch's ROCm build calls its devices that too.
        return Device(DeviceKind.CPU, 0)
    index = torch.cuda.current_device() if device.index is None else device.index
    return Device(DeviceKind.HIP if torch.version.hip else DeviceKind.CUDA, index)


def target_of(device: torch.device | str) -> tuple[str, bool]:
    """The target that calls on a device are compiled for, and whether it is emulated."""
    own = device_of(torch.device(device))
    emulated = os.environ.get("GG_EMULATE") if own.kind == DeviceKind.CPU else None
    return (emulated, True) if emulated else (device_target(own), False)


@functools.cache
def has_fp8_units(device: torch.device) -> bool:
    return device.type != "meta" and bool(api.ggPythonMultipliesFp8(target_of(device)[0].encode()))
