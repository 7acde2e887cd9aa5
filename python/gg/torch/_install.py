"""Making PyTorch's own grouped matmul run gg.

Two things are replaced. The kernels of `aten::_grouped_mm` serve every route to that operator:
C++, DTensor, a reference taken earlier. The function `torch._grouped_mm`, which
`torch.nn.functional.grouped_mm` looks up on each call, goes to gg's operator instead, because
aten's derivative refuses much of what gg accepts. Of the scaled operators, only the kernels are
replaced. Tracers put gg's operators in the place of all three: aten's shape functions refuse much
too, and Inductor would drop a bias.
"""

import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn.functional import ScalingType, SwizzleType
from torch.utils.flop_counter import flop_registry, register_flop_formula

from gg._errors import ArgumentError
from gg._library import VERSION
from gg.torch._dispatcher import PLAIN_TYPES
from gg.torch._flops import product_flops
from gg.torch._formats import E2M1_PAIRS
from gg.torch._multiply import call_of
from gg.torch._native import run
from gg.torch._products import grouped_mm
from gg.torch._scaled import scaled_grouped_mm

Function = Callable[..., Tensor]

_TORCH_TYPES = (*PLAIN_TYPES, FakeTensor, FunctionalTensor)
aten = torch.ops.aten
_original = torch._grouped_mm
_lock = threading.Lock()
_overrides: dict[str, ExitStack] = {}


def install(*, scaled: bool = False) -> None:
    """Make `torch._grouped_mm` and `torch.nn.functional.grouped_mm` run gg, in this process.

    With `scaled`, so do `torch._scaled_grouped_mm` and `torch.nn.functional.scaled_grouped_mm`.
    """
    names = _REPLACEMENTS.keys() if scaled else {"_grouped_mm"}
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name in sorted(names - _overrides.keys()):
            _overrides[name] = _override(name, *_REPLACEMENTS[name])
        torch._grouped_mm = _grouped_mm


def uninstall() -> None:
    """Undo `install()`."""
    with _lock:
        if _overrides:
            torch._grouped_mm = _original
        while _overrides:
            _overrides.popitem()[1].close()


def _override(name: str, kernel: Function, traced: Function) -> ExitStack:
    """Returns what undoes it."""
    undo, library, packet = ExitStack(), torch.library.Library("aten", "IMPL"), getattr(aten, name)
    undo.callback(library._destroy)
    for key in ("CPU", "CUDA"):
        library.impl(name, kernel, key)
    library.impl(name, traced, "Meta", allow_override=True)
    # Tracers look in a second table, of kernels that were written in Python.
    keys = DispatchKey.Meta, DispatchKey.CompositeImplicitAutograd
    undo.callback(packet.default._dispatch_cache.clear)
    undo.enter_context(patch.dict(packet.default.py_kernels, dict.fromkeys(keys, traced)))
    packet.default._dispatch_cache.clear()
    # Inductor lists such kernels once, at its import. With this tag a tracer always looks for one.
    tags = [*packet.default.tags, torch.Tag.maybe_aliasing_or_mutating]
    undo.enter_context(patch.object(packet.default, "_tags", tags))
    # What is compiled now must not be taken from a cache by a process without gg, nor the reverse.
    tag = torch.compiler.config.cache_key_tag
    torch.compiler.config.cache_key_tag = f"{tag} gg {VERSION} {name}"
    undo.callback(setattr, torch.compiler.config, "cache_key_tag", tag)
    torch.compiler.allow_in_graph(getattr(torch._C._VariableFunctions, name))
    if packet not in flop_registry:
        register_flop_formula(packet, get_raw=True)(_flops)
    return undo


def _flops(mat_a: Tensor, mat_b: Tensor, *_: object, **__: object) -> int:
    return product_flops(mat_a, mat_b) * (2 if mat_b.dtype in E2M1_PAIRS else 1)


def _kernel(
    mat_a: Tensor,
    mat_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Any:
    inputs = mat_a, mat_b, offs, bias, *[None] * 5
    return run(call_of((out_dtype, False, False, "", "")), inputs)[0]


def _traced(
    mat_a: Tensor,
    mat_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Any:
    with torch._C._DisableAutocast():
        return torch.ops.gg.grouped_mm.default(mat_a, mat_b, offs, bias, None, out_dtype, False)


def _scaled_kernel(
    mat_a: Tensor,
    mat_b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """In this older operator the scales' type tells the recipe."""
    if scale_result is not None:
        raise ArgumentError("scale_result is not supported")
    by_row = scale_a.dtype == torch.float32
    recipe = [(ScalingType.RowWise if by_row else ScalingType.BlockWise1x32).value]
    plain = by_row or torch.version.hip
    swizzle = [(SwizzleType.NO_SWIZZLE if plain else SwizzleType.SWIZZLE_32_4_4).value]
    scales = [scale_a], recipe, swizzle, [scale_b], recipe, swizzle
    return _recipe_kernel(mat_a, mat_b, *scales, offs, bias, out_dtype)


def _recipe_kernel(
    mat_a: Tensor,
    mat_b: Tensor,
    scale_a: list[Tensor],
    recipe_a: list[int],
    swizzle_a: list[int],
    scale_b: list[Tensor],
    recipe_b: list[int],
    swizzle_b: list[int],
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    left, right = ([ScalingType(value) for value in values] for values in (recipe_a, recipe_b))
    swizzles = [[SwizzleType(value) for value in values] for values in (swizzle_a, swizzle_b)]
    with torch.no_grad():
        return scaled_grouped_mm(
            mat_a, mat_b, scale_a, left, scale_b, right, swizzles[0], swizzles[1],
            bias, offs, out_dtype, contraction_dim,
        )  # fmt: skip


# For each of aten's operators: its kernel, and what tracers put in its place.
_REPLACEMENTS: dict[str, tuple[Function, Function]] = {
    "_grouped_mm": (_kernel, _traced),
    "_scaled_grouped_mm": (_scaled_kernel, _scaled_kernel),
    "_scaled_grouped_mm_v2": (_recipe_kernel, _recipe_kernel),
}


def _grouped_mm(
    input: Tensor,
    mat2: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    # Sharding rules, checkpointing policies and FLOP counters know aten's operator by name.
    if type(input) not in _TORCH_TYPES or type(mat2) not in _TORCH_TYPES:
        return _original(input, mat2, offs, bias, out_dtype)
    if input.dtype == mat2.dtype:
        if bias is None and out_dtype is None and _watched(input):
            return _original(input, mat2, offs)
        # Autocast passes aten's operator by, so a call that worked keeps its result's type.
        device = "cuda" if input.is_cuda else "cpu"
        if torch.is_autocast_enabled(device) and input.dtype != torch.get_autocast_dtype(device):
            with torch.autocast(device, enabled=False):
                return grouped_mm(input, mat2, offs=offs, bias=bias, out_dtype=out_dtype)
    return grouped_mm(input, mat2, offs=offs, bias=bias, out_dtype=out_dtype)


def _watched(tensor: Tensor) -> bool:
    """Whether this is a real tensor under a dispatch mode."""
    return (
        not torch.compiler.is_compiling()
        and torch._C._len_torch_dispatch_stack() > 0
        and type(tensor) in PLAIN_TYPES
        and not tensor.is_meta
    )
