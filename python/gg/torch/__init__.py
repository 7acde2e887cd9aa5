"""Grouped matrix multiplication for PyTorch."""

from gg.torch._device import synchronize
from gg.torch._install import install, uninstall
from gg.torch._launch import launch
from gg.torch._operator import grouped_mm

__all__ = ["grouped_mm", "install", "launch", "synchronize", "uninstall"]
