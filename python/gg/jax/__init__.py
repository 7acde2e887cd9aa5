"""gg in JAX: ragged products and whole blocks of experts, through XLA's FFI."""

from gg.jax._moe import experts, moe
from gg.jax._native import synchronize
from gg.jax._quantized import Quantized, quantize
from gg.jax._ragged_dot import ragged_dot, ragged_dot_general

__all__ = [
    "Quantized",
    "experts",
    "moe",
    "quantize",
    "ragged_dot",
    "ragged_dot_general",
    "synchronize",
]
