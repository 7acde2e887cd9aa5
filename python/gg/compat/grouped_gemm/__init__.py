"""The interface of the `grouped_gemm` package, which MegaBlocks imports.

To run MegaBlocks unchanged, put this before its import:

    sys.modules["grouped_gemm"] = gg.compat.grouped_gemm
"""

from gg.compat.grouped_gemm import backend, ops

__all__ = ["backend", "ops"]
