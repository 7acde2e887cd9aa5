"""Making PyTorch's own grouped matmul run gg.

Two things are replaced. The kernels of `aten::_grouped_mm` serve every route to that operator:
C++, DTensor, a reference taken earlier. The function `torch._grouped_mm`, which
`torch.nn.functional.grouped_mm` looks up on each call, goes to gg's operator instead, because
aten's shape function and derivative refuse much of what gg accepts. Of the scaled operators,
only the kernels are replaced.
"""

import threading
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn.functional import ScalingType, SwizzleType

from gg._errors import ArgumentError
from gg.torch._call import multiply
from gg.torch._dispatcher import PLAIN_TYPES
from gg.torch._operator import grouped_mm
from gg.torch._scaled import scaled_grouped_mm

_TORCH_TYPES = (*PLAIN_TYPES, FakeTensor, FunctionalTensor)
_original = torch._grouped_mm
_lock = threading.Lock()
_overrides: dict[str, torch.library.Library] = {}


def install(*, scaled: bool = False) -> None:
    """Make `torch._grouped_mm` and `torch.nn.functional.grouped_mm` run gg, in this process.

    With `scaled`, so do `torch._scaled_grouped_mm` and `torch.nn.functional.scaled_grouped_mm`.
    """
    kernels: dict[str, Callable[..., Tensor]] = {"_grouped_mm": _kernel}
    if scaled:
        kernels |= {"_scaled_grouped_mm": _scaled_kernel, "_scaled_grouped_mm_v2": _recipe_kernel}
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name in kernels.keys() - _overrides.keys():
            _overrides[name] = torch.library.Library("aten", "IMPL")
            for key in ("CPU", "CUDA"):
                _overrides[name].impl(name, kernels[name], key)
        torch._grouped_mm = _grouped_mm


def uninstall() -> None:
    """Undo `install()`."""
    with _lock:
        if _overrides:
            torch._grouped_mm = _original
        while _overrides:
            _overrides.popitem()[1]._destroy()


def _kernel(
    mat_a: Tensor,
    mat_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    return multiply((mat_a, mat_b, offs, bias, None, None), (out_dtype, False, False))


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
    swizzle = [] if by_row else [SwizzleType.SWIZZLE_32_4_4.value]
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
