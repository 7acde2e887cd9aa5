"""Waiting for a device."""

import torch

from gg._library import api, check


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Wait for a GPU, by default the current one, and raise a pending `gg.OffsetsError`."""
    on_cpu = isinstance(device, torch.device | str) and torch.device(device).type == "cpu"
    # Until PyTorch has started CUDA, no tensor can have been on a GPU.
    if not on_cpu and torch.cuda.is_initialized():
        torch.cuda.synchronize(device)
    check(api.ggTakeFault())
