"""Tracing a function of the pre-activation, and the backward pass that autograd gives it.

The function runs on a small CPU tensor. Each storage that depends on it stands for a scalar
expression, so views need no rules: an operand only has to lie in its storage in order.
"""

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, _guards
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from gg._errors import ArgumentError
from gg.torch._moe._rules import RULES
from gg.torch._moe._scalar import Activation, Graph, Scalar

Function = Callable[[Tensor], Tensor]
# Stands between the function and each call that it makes: the call, then what was called with what.
Observer = Callable[[Callable[[], Any], Any, tuple[Any, ...], dict[str, Any]], Any]

# A function that looks at the number of rows gives two different traces.
PROBE_ROWS = (3, 5)
_TYPES = (torch.bool, torch.bfloat16, torch.float16, torch.float32, torch.float64)
# The one state of a thread in which torch.compile's wrappers step aside. They read only the mode's
# type and one flag, and its constructor would import dynamo.
_WITHIN_A_FAKE_KERNEL = SimpleNamespace(fake_mode=object.__new__(FakeTensorMode))
_WITHIN_A_FAKE_KERNEL.fake_mode.in_kernel_invocation = True
_READS_ONLY_THE_SHAPE = (
    "__get__", "__len__", "__setitem__", "dim", "is_complex", "is_contiguous", "is_floating_point",
    "ndimension", "numel", "result_type", "size",
    "empty_like", "full_like", "ones_like", "zeros_like",
    "new_empty", "new_full", "new_ones", "new_zeros",
)  # fmt: skip


class Untraceable(BaseException):
    """Says why. It is no `Exception`, so that it passes through the function's own handlers."""


def describe_error(error: Exception) -> BaseException:
    if isinstance(error, ArgumentError):  # Running unfused would not help.
        return error
    first_line = str(error).partition("\n")[0]
    return Untraceable(f"tracing it raised {type(error).__name__}: {first_line}")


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


def call_uncompiled(function: Function, probe: Tensor) -> Any:
    """Code that `torch.compile` has wrapped runs as it was written, in this thread only.

    Dynamo would otherwise compile it for the probe, and the tracer's modes along with it.
    """
    state = _guards._TLS.__dict__
    before, state["tracing_context"] = state.get("tracing_context"), _WITHIN_A_FAKE_KERNEL
    try:
        return function(probe)
    finally:
        state["tracing_context"] = before


def agree(first: str, second: str) -> str:
    if first != second:
        raise Untraceable("it depends on the number of rows, or changes from call to call")
    return first


class Trace:
    """One run of a function from `[rows, width]`, or `[rows, 2 width]` if gated, to the former."""

    def __init__(self, rows: int, width: int, gated: bool) -> None:
        self.shape, self.part = (rows, width), "" if gated else "element"
        self.operators = _Operators(rows * width)
        *self.leaves, self.grad = (self.operators.input(self.shape, n) for n in range(2 + gated))
        with self.operators:  # Copies, because the function may work in place.
            self.arguments = [leaf.requires_grad_().clone() for leaf in self.leaves]
        self.probe = self.operators.input((rows, 2 * width), None) if gated else self.arguments[0]

    def run(self, function: Function, observer: Observer = lambda call, *_: call()) -> str:
        """The encoded activation. `self.result` is what the function returned."""
        try:
            with self.operators:
                with _Calls(self, observer):
                    self.result = result = call_uncompiled(function, self.probe)
                if not isinstance(result, Tensor) or result.shape != self.shape:
                    raise Untraceable("its result does not have the shape of the activations")
                grads: Any = [torch.zeros(())] * len(self.leaves)
                if result.requires_grad:
                    # Explicit gradients would have PyTorch import SymPy to check their shapes.
                    seed = result.float().clone()
                    seed.register_hook(lambda _: self.grad)
                    self.operators.seeding = True
                    loss = seed.sum()
                    self.operators.seeding = False
                    grads = torch.autograd.grad(loss, self.leaves, materialize_grads=True)
            results = [self.operators.read(t).number().index for t in (result, *grads)]
        except Exception as error:
            raise describe_error(error) from error
        return Activation(self.part or "concatenated", self.operators.graph.nodes, results).encode()

    def split(self, tensor: Tensor) -> Tensor:
        """Exchange a view of the gate or up columns for the argument that stands for them."""
        if self.part == "element" or _storage(tensor) != _storage(self.probe):
            return tensor
        width = self.shape[1]
        if tensor.shape != self.shape or tensor.stride(0) != 2 * width:
            return tensor
        for part, step, second in (("concatenated", 1, width), ("interleaved", 2, 1)):
            in_step = width == 1 or tensor.stride(1) == step
            if in_step and tensor.storage_offset() in (0, second) and self.part in ("", part):
                self.part = part
                return self.arguments[tensor.storage_offset() != 0]
        return tensor


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Calls(TorchFunctionMode):
    """Sees the calls that the function itself makes, above autograd."""

    def __init__(self, trace: Trace, observer: Observer) -> None:
        self.trace, self.observer = trace, observer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        return self.observer(functools.partial(self._call, func, args, kwargs), func, args, kwargs)

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            return tree_map_only(Tensor, self.trace.split, result)
        if func.__name__ not in _READS_ONLY_THE_SHAPE and self.trace.operators.vary(args, kwargs):
            raise Untraceable(f"it calls {func.__name__} on its argument")
        return result


class _Operators(TorchDispatchMode):
    """Sees each operator below autograd, and writes down what it computes."""

    def __init__(self, elements: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph, self.elements, self.seeding = Graph(), elements, False
        # None stands for the gate and up columns together.
        self.values: dict[int, Scalar | None] = {}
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

    def input(self, shape: tuple[int, int], number: int | None) -> Tensor:
        tensor = torch.zeros(shape, dtype=torch.float32, device="cpu")
        self.values[_storage(tensor)] = None if number is None else self.graph.input(number)
        self.made[_storage(tensor)] = tensor
        return tensor

    def vary(self, *trees: Any) -> bool:
        return any(isinstance(t, Tensor) and _storage(t) in self.values for t in tree_leaves(trees))

    def read(self, argument: Any) -> Any:
        if not isinstance(argument, Tensor):
            return self.graph.of(argument) if isinstance(argument, int | float) else argument
        if _storage(argument) not in self.values:
            first = argument.flatten()[0]
            if not argument.is_cpu or not argument.isclose(first, 0, 0, equal_nan=True).all():
                raise Untraceable("it uses a tensor that is not one constant on the CPU")
            return self.graph.of(float(first))
        if argument.dtype != self.made[_storage(argument)].dtype or argument.is_neg():
            raise Untraceable("it reinterprets the bits of a tensor")
        value = self.values[_storage(argument)]
        if value is None:
            raise Untraceable("it does not begin by splitting the gate columns from the up columns")
        self._require_whole(argument)
        return value

    def _require_whole(self, tensor: Tensor) -> None:
        if tensor.numel() != self.elements or not tensor.is_contiguous():
            raise Untraceable("it is not elementwise")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Untraceable(f"it is random ({func})")
        if name == "_is_any_true":  # Anomaly mode asks whether a gradient holds NaN.
            return torch.tensor(False, device="cpu")
        if func.is_view:
            return func(*args, **kwargs)
        if func._schema.is_mutable and _storage(kwargs.get("out", args[0])) not in self.made:
            raise Untraceable("it changes a tensor of its own")

        value = None
        if self.vary(args, kwargs) and name not in _READS_ONLY_THE_SHAPE and not self.seeding:
            if name in ("copy_", "fill_"):
                value = self.read(args[1])
            elif kwargs.get("rounding_mode") or "decimals" in kwargs:
                raise Untraceable("it rounds a quotient, and gg's quotients are approximate")
            elif rule := RULES.get(name.strip("_")):
                options = {key: self.read(given) for key, given in kwargs.items() if key != "out"}
                value = rule(*map(self.read, args), **options)
            else:
                return self._decompose(func, args, kwargs)

        result = func(*args, **kwargs)
        if isinstance(result, Tensor):
            self.made[_storage(result)] = result
        if value is not None:
            self._require_whole(result)
            if result.dtype not in _TYPES or result.untyped_storage().nbytes() != result.nbytes:
                raise Untraceable(f"it computes in {result.dtype}, or in part of a tensor")
            is_truth = result.dtype == torch.bool
            self.values[_storage(result)] = value.truth() if is_truth else value.number()
        return result

    def _decompose(self, func: Any, args: Any, kwargs: Any) -> Any:
        decomposition = torch._decomp.decomposition_table.get(func)
        # Autograd's dispatch splits composite operators, but a decomposition runs below it.
        if decomposition is None and func._can_decompose():
            decomposition = func.decompose
        mixes_elements = {torch.Tag.reduction, torch.Tag.data_dependent_output} & {*func.tags}
        if decomposition is None or mixes_elements:
            raise Untraceable(f"{func} is not an elementwise operator that gg knows")
        with self:
            return decomposition(*args, **kwargs)
