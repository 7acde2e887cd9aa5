"""A tensor that has the true sizes, type and device of a value which nobody has computed yet."""

import numbers
import sys
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch._C import (
    DisableTorchFunctionSubclass,
    _is_torch_function_mode_enabled,
    _set_storage_access_error_msg,
)
from torch.utils._pytree import tree_leaves

from gg.torch._dispatcher import PLAIN_TYPES
from gg.torch._moe._views import Geometry


class Untraceable(BaseException):
    """Says why. It is no `Exception`, so that it passes through the function's own handlers."""


def describe_error(error: BaseException) -> str:
    first_line = str(error).partition("\n")[0]
    if isinstance(error, Untraceable):
        return first_line
    return f"tracing it raised {type(error).__name__}: {first_line}"


class Form(NamedTuple):
    """What a stand-in stands for."""

    value: int
    """0 for the pre-activation, else the number of the elementwise call that made it."""
    geometry: Geometry
    dtype: torch.dtype
    requires_grad: bool


class Owner(Protocol):
    def call(self, function: Any, args: Any, kwargs: Any) -> Any: ...
    def interrupt(self, reason: str) -> Untraceable: ...


# Their hooks on every module would ask for a node or a storage, and so have the values computed.
_TRACKERS = ("torch.utils.module_tracker", "torch.distributed._tools")
_PROPERTIES = "device dtype is_cpu is_cuda is_meta is_nested is_sparse itemsize layout ndim"
_METHODS = "dim element_size get_device is_complex is_contiguous is_floating_point ndimension"
_DESCRIPTIONS = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _METHODS.split()),
    *(torch.is_complex, torch.is_floating_point, torch.result_type),
}


def _asked_by_a_tracker() -> bool:
    return str(sys._getframe(2).f_globals.get("__name__")).startswith(_TRACKERS)


class StandIn(Tensor):
    """It hands each call to its owner."""

    _gg: tuple[Owner, int, Form]
    """The owner, this one's number there, and its form."""

    @staticmethod
    def make(owner: Owner, number: int, form: Form, device: torch.device) -> "StandIn":
        shape, strides, offset, _ = form.geometry
        made: StandIn = Tensor._make_wrapper_subclass(
            StandIn, shape, strides, offset, None, form.dtype, torch.strided, device
        )
        _set_storage_access_error_msg(made, "gg has not computed this tensor")
        made._gg = owner, number, form
        return made

    def become(self, real: Tensor) -> None:
        """Whoever holds this object then holds `real`, which must not be used again."""
        torch._C._swap_tensor_impl(self, real)
        del self._gg
        self.__class__ = Tensor  # type: ignore[assignment]

    @property
    def requires_grad(self) -> bool:  # type: ignore[override]
        return self._gg[2].requires_grad and not _asked_by_a_tracker()

    def untyped_storage(self) -> Any:
        return torch.UntypedStorage() if _asked_by_a_tracker() else super().untyped_storage()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DESCRIPTIONS:
            with DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        return _owner_of(args, kwargs).call(func, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        raise _owner_of(args, kwargs).interrupt("it calls PyTorch from TorchScript or C++")


def _straight_to_the_owner(method: Any) -> Any:
    def call(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        # Computing an argument may have made it real.
        if type(self) is StandIn and not _is_torch_function_mode_enabled():
            return self._gg[0].call(method, (self, *args), kwargs)
        return method(self, *args, **kwargs)

    return call


# Gates are made of these, and PyTorch's way from a method to `__torch_function__` is long.
for _name in ("__add__", "__getitem__", "__mul__", "__rmul__", "chunk", "clamp"):
    setattr(StandIn, _name, _straight_to_the_owner(getattr(Tensor, _name)))


def _owner_of(args: Any, kwargs: Any) -> Owner:
    if args and type(args[0]) is StandIn:
        return args[0]._gg[0]
    return next(leaf for leaf in tree_leaves((args, kwargs)) if type(leaf) is StandIn)._gg[0]


_HASHED = {
    *(int, str, type(None), type(...)),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
}


def encode_call(args: Any, kwargs: Any, owner: Owner, rows: Any) -> tuple[Any, tuple[int, ...]]:
    """A key from which `call_encoded` makes the call again, and the numbers of its stand-ins.

    `rows` is a symbolic size that may be among the arguments, and the number that stands for it.
    """
    operands: list[int] = []
    found = _encode((*args, *kwargs.values()), operands, owner, rows)
    return (found, *kwargs), tuple(operands)


def _encode(items: Any, operands: list[int], owner: Owner, rows: Any) -> Hashable:
    code: list[Any] = [list if type(items) is list else tuple]
    for item in items:
        kind = type(item)
        if kind is StandIn:
            if item._gg[0] is not owner:
                raise Untraceable("it uses a tensor of another block")
            operands.append(item._gg[1])
            code.append(StandIn)
        elif kind in _HASHED:
            code.append(item)
        elif kind is slice:
            code.append((slice, _encode((item.start, item.stop, item.step), operands, owner, rows)))
        elif isinstance(item, (tuple, list)):
            code.append(_encode(item, operands, owner, rows))
        else:
            code.append(_encode_number(item, rows))
    return tuple(code)


def _encode_number(value: Any, rows: Any = None) -> Hashable:
    kind = type(value)
    if kind is bool:  # As keys, True, 1 and 1.0 are equal, and so are the two zeros.
        return bool, value
    if kind is float or isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else (float, float(value).hex())
    if kind is torch.SymInt and rows and value.node.expr == rows[0].node.expr:
        return int(rows[1])
    if not isinstance(value, Tensor):
        raise Untraceable(f"it passes PyTorch a {kind.__name__}")
    if value.requires_grad:
        raise Untraceable("it uses a tensor that needs a gradient")
    if kind not in PLAIN_TYPES or not value.is_cpu or value.shape not in ((), (1,)):
        raise Untraceable("it uses a tensor that is not one constant on the CPU")
    number = _encode_number(value.item())
    return Tensor, (list, number) if value.shape else number, value.dtype


def _decode(code: Any, operands: Iterator[Tensor], device: str | None = None) -> Any:
    """`device` takes the place of any that was named."""
    if code is StandIn:
        return next(operands)
    if type(code) is not tuple:
        return torch.device(device) if device and type(code) is torch.device else code
    kind, *parts = code
    if kind is float:
        return float.fromhex(parts[0])
    items = [_decode(part, operands, device) for part in parts]
    if kind is Tensor:
        return torch.tensor(items[0], dtype=items[1], device="cpu")
    return items[0] if kind is bool else slice(*items[0]) if kind is slice else kind(items)


def call_encoded(function: Any, code: Any, operands: Any, device: str | None = None) -> Any:
    found, *names = code
    values = _decode(found, iter(operands), device)
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))
