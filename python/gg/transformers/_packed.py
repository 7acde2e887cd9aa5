"""Modules whose weights stay packed.

Their tensors are frozen parameters of integers. So they move and offload as any others do,
and no conversion of a model's type can touch them.
"""

import functools
from typing import Any, NamedTuple, NoReturn, cast

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_map_only

from gg._errors import ArgumentError
from gg.torch._formats import from_bytes
from gg.torch._products import grouped_mm
from gg.torch._quantized import Quantized, assemble

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}
_NONE: dict[str, "Packing"] = {}


class Packing(NamedTuple):
    """How a module holds one weight, as a stack of `[out, in]`."""

    kind: str
    """As `assemble` takes it, for the transpose."""
    parts: tuple[tuple[str, torch.dtype], ...]
    """The parameter and the true type of the data, the scales, and any factor or zero points."""
    dtype: torch.dtype
    """The type that it stands for."""
    origin: Any
    """What saving needs."""


def as_integers(tensor: Tensor) -> Tensor:
    return tensor.view(_INTEGERS[tensor.itemsize])


def packings_of(module: nn.Module) -> dict[str, Packing]:
    found: dict[str, Packing] = module.__dict__.get("gg_packings", _NONE)
    return found


def is_transposed(module: Any) -> bool:
    """Whether plain experts are `[in, out]`. Llama 4's are, and have no such flag."""
    return bool(getattr(module, "is_transposed", True))


def matrices_of(module: Any, name: str) -> Any:
    """As `[in, out]`."""
    packing = packings_of(module).get(name)
    if packing is None:
        return getattr(module, name) if is_transposed(module) else getattr(module, name).mT
    parts = [from_bytes(getattr(module, own), dtype) for own, dtype in packing.parts]
    return assemble(packing.kind, *parts)


def pack(module: nn.Module, name: str, kind: str, parts: list[Tensor], origin: Any) -> list[str]:
    """Puts these in place of a parameter, and gives their names."""
    dtype, dense = getattr(module, name).dtype, name == "weight"
    # peft finds experts by their parameters' names, and nests their adapters in that order. A dense
    # layer's name stays free for its values.
    if dense:
        delattr(module, name)
    names = [name + suffix for suffix in ("_data" if dense else "", "_scales", "_factors")]
    for own, part in zip(names, parts, strict=False):
        module.register_parameter(own, nn.Parameter(as_integers(part), requires_grad=False))
    typed = tuple((own, part.dtype) for own, part in zip(names, parts, strict=False))
    vars(module).setdefault("gg_packings", {})[name] = Packing(kind, typed, dtype, origin)
    vars(module)["_is_hf_initialized"] = True
    if dense:
        module.__class__ = (
            PackedLinear if type(module) is nn.Linear else _packed_kind(cast(Any, type(module)))
        )
    return names[: len(parts)]


def refuse_change() -> NoReturn:
    raise ArgumentError(
        "packed weights cannot be changed, so no adapter can be merged into them; keep the "
        "adapters apart, or merge them into a model that was loaded without quantization"
    )


class Unpacked(Tensor):
    """Stands for a packed weight's values, which only an operation on it computes."""

    _is_hf_initialized = True
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    packed: Quantized

    @staticmethod
    def __new__(cls, packed: Quantized, shape: torch.Size, dtype: torch.dtype) -> Any:
        made = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=packed.device)
        made.packed = packed
        return made

    @property
    def data(self) -> Tensor:
        return self

    @data.setter
    def data(self, _: Tensor) -> None:
        refuse_change()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<the values of {self.packed!r}>"

    @classmethod
    def __torch_dispatch__(cls, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if operator._schema.is_mutable and isinstance(args[0], cls):
            refuse_change()
        args, kwargs = tree_map_only(cls, _values_of, (args, kwargs or {}))
        return operator(*args, **kwargs)


def _values_of(weight: Unpacked) -> Tensor:
    return weight.packed.dequantize().to(weight.dtype).reshape(weight.shape)


def unpacked(module: Any, name: str) -> Tensor:
    """What the parameter would be in a plain model."""
    packed, dtype = matrices_of(module, name), packings_of(module)[name].dtype
    packed = packed if name != "weight" and is_transposed(module) else packed.mT
    shape = packed.shape[1:] if name == "weight" else packed.shape
    if is_dynamo_compiling():
        return packed.dequantize().to(dtype).reshape(shape)  # type: ignore[no-any-return]
    return cast(Tensor, Unpacked(packed, shape, dtype))


class _Packed:
    @property
    def weight(self) -> Tensor:
        return unpacked(self, "weight")


class PackedLinear(_Packed, nn.Linear):  # type: ignore[override]
    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(1, -1, input.shape[-1])
        bias = None if self.bias is None else self.bias[None]
        product = grouped_mm(rows, matrices_of(self, "weight"), bias=bias)
        return product.reshape(*input.shape[:-1], self.out_features)


@functools.cache
def _packed_kind(kind: type) -> Any:
    """For a layer with a forward pass of its own, which expands its weight in each call."""
    return type(kind.__name__, (_Packed, kind), {})
