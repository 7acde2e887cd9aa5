"""Other libraries' interfaces, on gg."""

from gg.compat import flashinfer, grouped_gemm

__all__ = ["flashinfer", "grouped_gemm"]
