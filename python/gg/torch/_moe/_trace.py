"""Tracing a function's elementwise calls, and the backward pass that autograd gives them.

The calls are made on small CPU tensors, one for each side of a value. Each storage that depends on
the pre-activation stands for a node of the trace, so aliases and calls in place need no rules.
"""

import contextvars
import ctypes
import inspect
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gg._operations import TRACEABLE, read_trace
from gg.torch._moe._stand_in import Untraceable, call_encoded
from gg.torch._moe._views import Sides

Function = Callable[[Tensor], Tensor]
Operand = tuple[int, Sides]

_PROBE = torch.Size((3, 5))
_TYPES = (torch.bool, torch.bfloat16, torch.float16, torch.float32)
_READS_ONLY_THE_SHAPE = (
    "empty_like", "full_like", "ones_like", "zeros_like",
    "new_empty", "new_full", "new_ones", "new_zeros",
)  # fmt: skip
_COPIES = ("clone", "convert_element_type", "to_copy")
# These jump, so it matters that their operands are rounded as PyTorch's tensors are.
_STEPWISE = (
    "ceil", "floor", "round", "trunc", "sign", "sgn", "eq", "ne", "gt", "ge", "lt", "le",
    "isinf", "isneginf", "isposinf",
)  # fmt: skip
# An epilogue holds 1024, of which a kernel needs a few for itself.
_MOST_OPS = 1000
_TOO_LONG = "it is too long for a kernel's epilogue"
# Any other view could be the whole of a probe, and yet not of the tensor that it stands for.
_KEEPS_THE_ORDER = ("alias", "detach", "expand", "view", "view_of")


def in_isolation(work: Callable[[], Any]) -> Any:
    """A new thread has none of the caller's modes, autocast or hooks for saved tensors."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor would refuse the work once the main thread has ended.
    threading.Thread(target=contextvars.copy_context().run, args=(run,)).start()
    return outcome.result()


class Outcome(NamedTuple):
    """What a call returned. Without a `dtype`, that is None."""

    dtype: torch.dtype | None = None
    requires_grad: bool = False
    halved: bool = False
    scalar: bool = False
    alias_of: int | None = None
    """The operand whose storage it shares."""


class Trace:
    """It must be used `in_isolation`. Its methods raise `Untraceable`."""

    def __init__(self, dtype: torch.dtype, gated: bool) -> None:
        self.operators = Operators()
        self.leaves = [self.operators.input(n, dtype).requires_grad_() for n in range(1 + gated)]
        with self.operators:  # Copies, because the function may work in place.
            self.values = [{side: leaf.clone() for side, leaf in enumerate(self.leaves)}]

    def apply(
        self, function: Any, code: Any, operands: tuple[Operand, ...], derived: bool, autocast: str
    ) -> Outcome:
        """Its result is the next value. `autocast` is the kind of device on which that is on."""
        # Only PyTorch's own functions are known to do the same in every call.
        is_foreign = inspect.isfunction(function) and function.__module__.split(".")[0] != "torch"
        if is_foreign or isinstance(function, torch.ScriptMethod):
            raise Untraceable("it calls a TorchScript module, or code that hides its steps")
        probes = [[self.values[value][side] for side in sides] for value, sides in operands]
        count, self.operators.autocast = max(map(len, probes)), autocast
        with self.operators, torch.set_grad_enabled(derived):
            results = [
                call_encoded(function, code, [each[turn % len(each)] for each in probes], "cpu")
                for turn in range(count)
            ]
        self.operators.autocast, result = "", results[0]
        if len(self.operators.nodes) > 4 * _MOST_OPS:
            raise Untraceable(_TOO_LONG)
        if result is None and function.__name__ == "__setitem__":
            self.values.append({})
            return Outcome()
        if not isinstance(result, Tensor):
            raise Untraceable(f"it calls {function.__name__} on its argument")
        if result.shape not in (_PROBE, ()) or not result.is_cpu:
            raise Untraceable("it is not elementwise")
        shared = (n for n, each in enumerate(probes) if _storage(each[0]) == _storage(result))
        alias, scalar = next(shared, None), not result.shape
        sides = (0, 1) if alias is None else operands[alias][1]
        self.values.append(dict(zip(sides, results, strict=False)))
        return Outcome(result.dtype, result.requires_grad, count > 1 and not scalar, scalar, alias)

    def finish(self, operand: Operand, part: str) -> str:
        """The encoded activation whose result is this."""
        operators, (value, (side,)) = self.operators, operand
        result, grads = self.values[value][side], [torch.zeros(())] * len(self.leaves)
        if result.requires_grad:
            grad = operators.input(len(self.leaves), result.dtype)
            with operators:
                # Explicit gradients would have PyTorch import SymPy to check their shapes.
                seed = result.clone()
                seed.register_hook(lambda _: grad)
                operators.seeding = True
                loss = seed.sum()
                operators.seeding, operators.written = False, False
                grads = [*torch.autograd.grad(loss, self.leaves, materialize_grads=True)]
        results = [operators.read(tensor) for tensor in (result, *grads)]
        part = part if len(self.leaves) == 2 else "element"
        encoded = json.dumps((part, [*operators.nodes], results), separators=(",", ":"))
        if read_trace(encoded).ops > _MOST_OPS:
            raise Untraceable(_TOO_LONG)
        return encoded


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Operators(TorchDispatchMode):
    """Sees each operator below autograd, and writes down what it computes."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seeding, self.autocast = False, ""
        self.nodes: dict[tuple[Any, ...], int] = {}
        self.written = True
        """The function asked for this operator, and not autograd or a decomposition."""
        self.values: dict[int, int] = {}
        # Holding them keeps their storages' addresses from being used again.
        self.made: dict[int, Tensor] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.

    # The base class also saves and restores flags of the whole process. Threads that trace side by
    # side would leave them set, and torch.compile would then compile nothing.
    def __enter__(self) -> None:
        torch._C._push_on_torch_dispatch_stack(self)

    def __exit__(self, *error: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    def node(self, *parts: Any) -> int:
        """An operator's name and the numbers of its operands' nodes, as docs/moe.md has them."""
        return self.nodes.setdefault(parts, len(self.nodes))

    def rounded(self, value: int, dtype: torch.dtype) -> int:
        is_narrow = dtype in (torch.bool, torch.bfloat16, torch.float16)
        return self.node(str(dtype).removeprefix("torch."), value) if is_narrow else value

    def input(self, number: int, dtype: torch.dtype) -> Tensor:
        tensor = torch.zeros(_PROBE, dtype=dtype, device="cpu")
        self.values[_storage(tensor)] = self.node("input", number)
        self.made[_storage(tensor)] = tensor
        return tensor

    def vary(self, *trees: Any) -> bool:
        return any(isinstance(t, Tensor) and _storage(t) in self.values for t in tree_leaves(trees))

    def read(self, argument: Any) -> Any:
        if isinstance(argument, int | float):
            return self.node("constant", int.from_bytes(bytes(ctypes.c_float(argument)), "little"))
        if not isinstance(argument, Tensor):
            return argument
        if _storage(argument) not in self.values:
            first = argument.flatten()[0]
            if not argument.is_cpu or not argument.isclose(first, 0, 0, equal_nan=True).all():
                raise Untraceable("it uses a tensor that is not one constant on the CPU")
            return self.read(float(first))
        if argument.dtype != self.made[_storage(argument)].dtype or argument.is_neg():
            raise Untraceable("it reinterprets the bits of a tensor")
        _require_whole(argument)
        return self.values[_storage(argument)]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Untraceable(f"it is random ({func})")
        if name == "_is_any_true":  # Anomaly mode asks whether a gradient holds NaN.
            return torch.tensor(False, device="cpu")
        if func.is_view and not func._can_decompose():
            if name not in _KEEPS_THE_ORDER and self.vary(args):
                raise Untraceable("it is not elementwise")
            return func(*args, **kwargs)
        if func._schema.is_mutable and _storage(kwargs.get("out", args[0])) not in self.made:
            raise Untraceable("it changes a tensor of its own")
        if self._widens(func, args):
            return self._below(lambda: func(args[0].float(), *args[1:], **kwargs))

        value = None
        if self.vary(args, kwargs) and name not in _READS_ONLY_THE_SHAPE and not self.seeding:
            if name in ("copy_", "fill_"):
                value = self.read(args[1])
            elif name.strip("_") == "index_put" and _fills_by_mask(*args):
                value = self.node("where", *map(self.read, (args[1][0], args[2], args[0])))
            elif name.strip("_") in _COPIES:
                value = self.read(args[0])
            elif kwargs.get("rounding_mode") or "decimals" in kwargs:
                raise Untraceable("it rounds a quotient")
            elif name.strip("_") in TRACEABLE:
                options = (given for key, given in kwargs.items() if key != "out")
                operands = [*map(self.read, (*args, *options))]
                if name.strip("_") in _STEPWISE:
                    dtype = torch.result_type(*args[:2]) if args[1:] else args[0].dtype
                    operands = [self.rounded(operand, dtype) for operand in operands]
                value = self.node(name.strip("_"), *operands)
            else:
                return self._decompose(func, args, kwargs)

        result = func(*args, **kwargs)
        if isinstance(result, Tensor):
            self.made[_storage(result)] = result
        if value is not None:
            _require_whole(result)
            if result.dtype not in _TYPES or result.untyped_storage().nbytes() != result.nbytes:
                raise Untraceable(f"it computes in {result.dtype}, or in part of a tensor")
            source = args[1] if name == "copy_" else args[0]
            if self.written and name in ("_to_copy", "copy_") and source.dtype != result.dtype:
                value = self.rounded(self.rounded(value, source.dtype), result.dtype)
            is_truth = result.dtype == torch.bool
            self.values[_storage(result)] = self.node("bool", value) if is_truth else value
        return result

    def _widens(self, func: Any, args: Any) -> bool:
        """Autocast runs in f32 those elementwise operators of which it takes notice."""
        return (
            bool(self.autocast and self.written and args)
            and getattr(args[0], "dtype", None) in (torch.bfloat16, torch.float16)
            and func.has_kernel_for_dispatch_key(
                getattr(DispatchKey, "Autocast" + self.autocast.upper())
            )
        )

    def _below(self, work: Callable[[], Any]) -> Any:
        written, self.written = self.written, False
        with self:
            result = work()
        self.written = written
        return result

    def _decompose(self, func: Any, args: Any, kwargs: Any) -> Any:
        decomposition = torch._decomp.decomposition_table.get(func)
        # Autograd's dispatch splits composite operators, but a decomposition runs below it.
        if decomposition is None and func._can_decompose():
            decomposition = func.decompose
        mixes_elements = {torch.Tag.reduction, torch.Tag.data_dependent_output} & {*func.tags}
        if decomposition is None or mixes_elements:
            raise Untraceable(f"{func} is not an elementwise operator that gg knows")
        return self._below(lambda: decomposition(*args, **kwargs))


def _fills_by_mask(_: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> bool:
    is_mask = [getattr(index, "dtype", None) for index in indices] == [torch.bool]
    return is_mask and not values.shape and not accumulate


def _require_whole(tensor: Tensor) -> None:
    if tensor.shape != _PROBE or not tensor.is_contiguous():
        raise Untraceable("it is not elementwise")
