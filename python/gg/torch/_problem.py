"""A product's result for tracing, and its errors in PyTorch's words. Sizes may be symbolic."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gg._errors import ArgumentError, Error, OffsetsError
from gg.torch._checks import (
    FLOAT_TYPES,
    INDEX_TYPES,
    MAX_EXTENT,
    MAX_GROUPS,
    require_dense,
    require_type,
)
from gg.torch._quantized import Quantized, check_quantized, join


class Tensors(NamedTuple):
    """A call's tensors."""

    mat_a: Tensor | Quantized
    mat_b: Tensor | Quantized
    offs: Tensor | None
    """Or the counts of a masked call."""
    bias: Tensor | None
    alpha: Tensor | None
    out: Tensor | None

    @staticmethod
    def of(flat: Sequence[Any], kind_a: str, kind_b: str) -> "Tensors":
        """From the order of `NAMES`."""
        mat_a, mat_b = join(kind_a, flat[0], *flat[5:7]), join(kind_b, flat[1], *flat[7:9])
        return Tensors(mat_a, mat_b, flat[2], flat[3], flat[4], flat[-1])


# The tensors of a call, in the order of the library and of the operators.
NAMES = (
    *Tensors._fields[:-1],
    *("mat_a_scale", "mat_a_factor", "mat_b_scale", "mat_b_factor"),
    "out",
)


class Form(enum.Enum):
    """The dimensions of `mat_a`, `mat_b`, the result and `bias`, and the one that is ragged."""

    RAGGED_M = ("MK", "GKN", "MN", "GN", "M")
    RAGGED_K = ("MK", "KN", "GMN", "GN", "K")
    RAGGED_N = ("GMK", "KN", "MN", "GM", "N")
    BATCHED = ("GMK", "GKN", "GMN", "GN", "")

    def __init__(self, mat_a: str, mat_b: str, out: str, bias: str, ragged: str) -> None:
        self.dims = dict(zip(Tensors._fields, (mat_a, mat_b, "G", bias, "G", out), strict=True))
        self.dims["counts"] = "G"
        self.ragged = ragged

    @staticmethod
    def of(mat_a: Tensor | Quantized, mat_b: Tensor | Quantized) -> "Form":
        if mat_a.dim() == 2:
            return Form.RAGGED_K if mat_b.dim() == 2 else Form.RAGGED_M
        return Form.RAGGED_N if mat_b.dim() == 2 else Form.BATCHED


def check_problem(
    tensors: Tensors, out_dtype: torch.dtype | None, masked: bool
) -> tuple[list[int], torch.dtype]:
    """The result's shape and type, or an error that names the cause."""
    mat_a, mat_b, offs, _, _, out = tensors
    operands = {"mat_a": mat_a, "mat_b": mat_b}
    for name, tensor in operands.items():
        if tensor.dim() != 3 and (masked or tensor.dim() != 2):
            ranks = "3-D" if masked else "2-D or 3-D"
            raise ArgumentError(f"{name} must be {ranks}, but has shape {list(tensor.shape)}")
    form = Form.of(mat_a, mat_b)
    if offs is None and form.ragged:
        raise ArgumentError("offs is needed where an operand is 2-D: each group's end, as a tensor")
    if offs is not None and not form.ragged and not masked:
        raise ArgumentError("offs must be None where both operands are 3-D")

    plain = [tensor.dtype for tensor in operands.values() if not isinstance(tensor, Quantized)]
    element = plain[0] if plain else torch.bfloat16
    dtype = (element if out is None else out.dtype) if out_dtype is None else out_dtype
    given = {
        "counts" if masked and name == "offs" else name: tensor
        for name, tensor in tensors._asdict().items()
        if tensor is not None
    }
    _check_types(given, dtype)
    if plain and plain[-1] != element:
        raise ArgumentError(
            f"mat_a is {element} but mat_b is {plain[-1]}; "
            "convert one, or call under torch.autocast"
        )
    sizes = _bind_sizes(given, form)
    for name, tensor in operands.items():
        if isinstance(tensor, Quantized):
            check_quantized(tensor, f"{name}: ", sizes["G"])
    return [sizes[dim] for dim in form.dims["out"]], dtype


def _check_types(given: dict[str, Any], dtype: torch.dtype) -> None:
    mat_a = given["mat_a"]
    allowed = {"offs": INDEX_TYPES, "counts": INDEX_TYPES, "alpha": (torch.float32,)}
    for name, tensor in given.items():
        if not isinstance(tensor, Quantized):
            require_dense(name, tensor)
            stored = name.startswith("mat_") and tensor.dtype.itemsize == 1
            hint = "; FP8 and FP4 go into a gg.torch.Quantized, with their scales" if stored else ""
            require_type(name, tensor.dtype, allowed.get(name, FLOAT_TYPES), hint)
        if tensor.device != mat_a.device:
            raise ArgumentError(f"{name} is on {tensor.device}, but mat_a is on {mat_a.device}")
    require_type("out_dtype", dtype, FLOAT_TYPES)
    if "out" in given and given["out"].dtype != dtype:
        raise ArgumentError(f"out is {given['out'].dtype} but out_dtype is {dtype}")


def _bind_sizes(given: dict[str, Any], form: Form) -> dict[str, int]:
    sizes: dict[str, int] = {}
    owners: dict[str, str] = {}

    def describe(name: str) -> str:
        tensor = given[name]
        text = f"{name} is [{', '.join(form.dims[name])}] = {list(tensor.shape)}"
        if isinstance(tensor, Quantized):
            text += f" (elements; its {tensor.format} data has shape {list(tensor.data.shape)})"
        return text

    def bind(name: str, dim: str, size: int) -> None:
        known, owner = sizes.setdefault(dim, size), owners.setdefault(dim, name)
        limit = MAX_GROUPS if dim == "G" else MAX_EXTENT
        if isinstance(size, int) and size > limit:
            raise ArgumentError(f"{describe(name)}, and {dim} is past the limit of {limit}")
        _require(
            size == known,
            OffsetsError if name in ("offs", "counts") else ArgumentError,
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
