"""Grouped matrix multiplication for PyTorch."""

from gg.torch._device import synchronize
from gg.torch._install import install, uninstall
from gg.torch._launch import launch
from gg.torch._moe import experts, moe
from gg.torch._moe._warm_up import warm_up
from gg.torch._products import grouped_mm, masked_grouped_mm
from gg.torch._quantize import quantize
from gg.torch._quantized import Quantized
from gg.torch._scaled import scaled_grouped_mm

__all__ = [
    "Quantized",
    "experts",
    "grouped_mm",
    "install",
    "launch",
    "masked_grouped_mm",
    "moe",
    "quantize",
    "scaled_grouped_mm",
    "synchronize",
    "uninstall",
    "warm_up",
]
