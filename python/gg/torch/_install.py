"""Making PyTorch's own grouped matmul run gg.

Two things are replaced. The kernels of `aten::_grouped_mm` serve every route to that operator:
C++, DTensor, a reference taken earlier. The function `torch._grouped_mm`, which
`torch.nn.functional.grouped_mm` looks up on each call, goes to gg's operator instead, because
aten's shape function and derivative refuse much of what gg accepts.
"""

import threading
import warnings

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from gg.torch._call import multiply
from gg.torch._dispatcher import PLAIN_TYPES
from gg.torch._operator import grouped_mm

_TORCH_TYPES = (*PLAIN_TYPES, FakeTensor, FunctionalTensor)
_original = torch._grouped_mm
_lock = threading.Lock()
_overrides: list[torch.library.Library] = []


def install() -> None:
    """Make `torch._grouped_mm` and `torch.nn.functional.grouped_mm` run gg, in this process."""
    with _lock:
        if _overrides:
            return
        library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for key in ("CPU", "CUDA"):
                library.impl("_grouped_mm", _kernel, key)
        _overrides.append(library)
        torch._grouped_mm = _grouped_mm


def uninstall() -> None:
    """Undo `install()`."""
    with _lock:
        if _overrides:
            _overrides.pop()._destroy()
            torch._grouped_mm = _original


def _kernel(
    mat_a: Tensor,
    mat_b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    return multiply((mat_a, mat_b, offs, bias, None, None), (out_dtype, False, False))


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
