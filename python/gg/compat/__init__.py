"""Other libraries' interfaces, on gg."""

from gg.compat import grouped_gemm

__all__ = ["grouped_gemm"]
