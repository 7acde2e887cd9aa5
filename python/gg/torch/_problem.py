"""What a call asks for: its form, its sizes and its result. Sizes may be symbolic."""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gg._errors import ArgumentError, Error, OffsetsError

FLOAT_TYPES = (torch.bfloat16, torch.float16, torch.float32)
INDEX_TYPES = (torch.int32, torch.int64)
# kMaxExtent and kMaxGroups of the runtime, checked here before anything is allocated.
MAX_EXTENT = 1 << 30
MAX_GROUPS = 1 << 24


class Tensors(NamedTuple):
    """A call's tensors, in the order of the kernel's buffers."""

    mat_a: Tensor
    mat_b: Tensor
    offs: Tensor | None
    bias: Tensor | None
    alpha: Tensor | None
    out: Tensor | None


class Form(enum.Enum):
    """The dimensions of `mat_a`, `mat_b`, the result and `bias`, and the one that is ragged."""

    RAGGED_M = ("MK", "GKN", "MN", "GN", "M")
    RAGGED_K = ("MK", "KN", "GMN", "GN", "K")
    RAGGED_N = ("GMK", "KN", "MN", "GM", "N")
    BATCHED = ("GMK", "GKN", "GMN", "GN", "")

    def __init__(self, mat_a: str, mat_b: str, out: str, bias: str, ragged: str) -> None:
        self.dims = dict(zip(Tensors._fields, (mat_a, mat_b, "G", bias, "G", out), strict=True))
        self.ragged = ragged

    @staticmethod
    def of(mat_a: Tensor, mat_b: Tensor) -> "Form":
        if mat_a.dim() == 2:
            return Form.RAGGED_K if mat_b.dim() == 2 else Form.RAGGED_M
        return Form.RAGGED_N if mat_b.dim() == 2 else Form.BATCHED


class Problem(NamedTuple):
    form: Form
    sizes: dict[str, int]
    dtype: torch.dtype
    """The result's."""

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in self.form.dims[name])

    def result_strides(self) -> tuple[int, ...]:
        """Those of `torch._grouped_mm`, which starts each row at 16 bytes except under ROCm."""
        return row_major(self.shape("out"), 1 if torch.version.hip else 16 // self.dtype.itemsize)


def row_major(shape: Sequence[int], multiple: int) -> tuple[int, ...]:
    """The strides of matrices whose rows are padded to a multiple of so many elements."""
    row = (shape[-1] + multiple - 1) // multiple * multiple
    return (shape[1] * row, row, 1) if len(shape) == 3 else (row, 1)


def check_problem(tensors: Tensors, out_dtype: torch.dtype | None) -> Problem:
    """Raise an error that names the cause unless the tensors fit together."""
    mat_a, mat_b, offs, _, _, out = tensors
    for name, tensor in zip(Tensors._fields[:2], (mat_a, mat_b), strict=True):
        if tensor.dim() not in (2, 3):
            raise ArgumentError(f"{name} must be 2-D or 3-D, but has shape {list(tensor.shape)}")
    form = Form.of(mat_a, mat_b)
    if offs is None and form.ragged:
        raise ArgumentError("offs is needed where an operand is 2-D: each group's end, as a tensor")
    if offs is not None and not form.ragged:
        raise ArgumentError("offs must be None where both operands are 3-D")

    dtype = out_dtype or (mat_a if out is None else out).dtype
    given = {name: tensor for name, tensor in tensors._asdict().items() if tensor is not None}
    _check_types(given, dtype)
    return Problem(form, _bind_sizes(given, form), dtype)


def _check_types(given: dict[str, Tensor], dtype: torch.dtype) -> None:
    mat_a = given["mat_a"]
    allowed = {"offs": INDEX_TYPES, "alpha": (torch.float32,)}
    for name, tensor in given.items():
        if tensor.layout != torch.strided:
            raise ArgumentError(f"{name} must be a dense tensor, not {tensor.layout}")
        _check_type(name, tensor.dtype, allowed.get(name, FLOAT_TYPES))
        if tensor.device != mat_a.device:
            raise ArgumentError(f"{name} is on {tensor.device}, but mat_a is on {mat_a.device}")
    _check_type("out_dtype", dtype, FLOAT_TYPES)
    if given["mat_b"].dtype != mat_a.dtype:
        raise ArgumentError(
            f"mat_a is {mat_a.dtype} but mat_b is {given['mat_b'].dtype}; "
            "convert one, or call under torch.autocast"
        )
    if "out" in given and given["out"].dtype != dtype:
        raise ArgumentError(f"out is {given['out'].dtype} but out_dtype is {dtype}")


def _check_type(name: str, dtype: torch.dtype, allowed: Sequence[torch.dtype]) -> None:
    if dtype not in allowed:
        raise ArgumentError(f"{name} must be {' or '.join(map(str, allowed))}, not {dtype!r}")


def _bind_sizes(given: dict[str, Tensor], form: Form) -> dict[str, int]:
    sizes: dict[str, int] = {}
    owners: dict[str, str] = {}

    def describe(name: str) -> str:
        return f"{name} is [{', '.join(form.dims[name])}] = {list(given[name].shape)}"

    def bind(name: str, dim: str, size: int) -> None:
        known, owner = sizes.setdefault(dim, size), owners.setdefault(dim, name)
        limit = MAX_GROUPS if dim == "G" else MAX_EXTENT
        if isinstance(size, int) and size > limit:
            raise ArgumentError(f"{describe(name)}, and {dim} is past the limit of {limit}")
        _require(
            size == known,
            OffsetsError if name == "offs" else ArgumentError,
            lambda: f"{dim} is both {known} and {size}: {describe(owner)} but {describe(name)}",
        )

    for name, tensor in given.items():
        dims = form.dims[name]
        if tensor.dim() != len(dims):
            raise ArgumentError(
                f"{name} must have shape [{', '.join(dims)}], not {list(tensor.shape)}"
            )
        for dim, size in zip(dims, tensor.shape, strict=True):
            bind(name, dim, size)
    return sizes


def _require(condition: bool | torch.SymBool, error: type[Error], text: Callable[[], str]) -> None:
    if isinstance(condition, torch.SymBool):  # A size that depends on data cannot be branched on.
        torch._check(condition, text)
    elif not condition:
        raise error(text())
