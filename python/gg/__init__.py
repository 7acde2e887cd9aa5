"""gg compiles grouped matrix multiplications. `gg.torch` and `gg.jax` call them."""

import importlib
from types import ModuleType

from gg._errors import ArgumentError, CompileError, Error, OffsetsError
from gg._kernel import CacheInfo, Kernel, cache_info, compile
from gg._library import VERSION as __version__
from gg._multiprocessors import (
    get_multiprocessor_limit,
    multiprocessor_limit,
    set_multiprocessor_limit,
)

__all__ = [
    "ArgumentError",
    "CacheInfo",
    "CompileError",
    "Error",
    "Kernel",
    "OffsetsError",
    "__version__",
    "cache_info",
    "compile",
    "get_multiprocessor_limit",
    "multiprocessor_limit",
    "set_multiprocessor_limit",
]


def __getattr__(name: str) -> ModuleType:
    # These import a framework, which takes seconds and which the compiler does not need.
    if name in ("torch", "compat", "transformers", "jax"):
        return importlib.import_module(f"gg.{name}")
    raise AttributeError(f"module 'gg' has no attribute {name!r}")
