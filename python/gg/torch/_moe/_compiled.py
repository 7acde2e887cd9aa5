"""Tracing an activation while `torch.compile` traces the caller. Importing this imports Dynamo.

Dynamo runs the function on the real pre-activation. That gives it guards on all that the function
reads, and leaves the function's calls in its graph, from where they are traced. Where they can be
fused, nothing uses their result, and they are dropped with all that led up to them.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.comptime import comptime
from torch._guards import TracingContext
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_leaves

from gg._operations import read_trace
from gg.torch._moe._forms import Preactivation
from gg.torch._moe._run import Run
from gg.torch._moe._stand_in import StandIn, Untraceable
from gg.torch._moe._trace import Function, Operators, in_isolation

_SYMBOLS = torch.SymFloat, torch.SymInt


class _Noted(threading.local):
    """Code that Dynamo runs while it compiles returns nothing, so it leaves its findings here."""

    output: Any = None
    """Dynamo's graph in the making."""
    first = 0
    """How many calls it had before the pre-activation's."""
    h_and_result: tuple[Node, Node] | None = None


_noted = _Noted()


def run_and_note(function: Function, preactivation: Callable[[], Tensor]) -> Any:
    comptime(_note_start)
    h = preactivation()
    result = function(h)
    if isinstance(result, Tensor):
        comptime(_note_end)
    return result


def _output_of(context: Any) -> Any:
    return context._i_will_not_complain_if_bc_breaks_InstructionTranslator().output


def _calls_of(output: Any) -> list[Node]:
    return [node for node in output.graph.nodes if node.op != "placeholder"]


def _note_start(context: Any) -> None:
    _noted.output, _noted.h_and_result = _output_of(context), None
    _noted.first = len(_calls_of(_noted.output))


def _note_end(context: Any) -> None:
    if _noted.output is _output_of(context):
        h, result = (context.get_local(name).as_proxy().node for name in ("h", "result"))
        _noted.h_and_result = h, result


def _drop_if_unused(calls: list[Node]) -> None:
    """All or none: a call that works in place has no users, and yet may have an effect."""
    tensors = {node for node in calls if not isinstance(node.meta.get("example_value"), _SYMBOLS)}
    if {user for node in tensors for user in node.users} <= set(calls):
        for node in reversed(calls):
            if not (node._erased or node.users or node.is_impure()):
                node.graph.erase_node(node)


def trace_noted(gated: bool) -> str:
    """The encoded activation for what `run_and_note` saw. Raises `Untraceable`."""
    output, found, _noted.output, _noted.h_and_result = (
        _noted.output,
        _noted.h_and_result,
        None,
        None,
    )
    if not found or output.tracing_context is not TracingContext.try_get():
        raise Untraceable("it breaks torch.compile's graph, or returns no tensor")
    (h, result), unfused = found, _calls_of(output)[_noted.first :]
    calls = unfused[unfused.index(h) + 1 :]
    example = h.meta["example_value"]
    rows, width = example.shape[0], int(example.shape[1]) // (1 + gated)
    symbols = _symbols_of(calls)
    if isinstance(rows, torch.SymInt) and not rows.node.expr.free_symbols:
        rows = int(rows)
    of_rows = rows.node.expr.free_symbols if isinstance(rows, torch.SymInt) else set()
    # Dynamo makes a number that has changed an input of the graph.
    numbers = {n: s for n, s in symbols.items() if not s.node.expr.free_symbols & of_rows}
    if not all(number.node.has_hint() for number in numbers.values()):
        raise Untraceable("it reads a number from a tensor")
    values = symbols | {node: number.node.hint for node, number in numbers.items()}

    given = Preactivation(rows, width, gated, example.dtype, example.device, example.requires_grad)
    grad_enabled, autocast = torch.is_grad_enabled(), torch.is_autocast_enabled(given.device.type)

    def trace() -> str:
        torch.set_grad_enabled(grad_enabled)
        torch.set_autocast_enabled(given.device.type, autocast)
        run = Run(given)
        encoded: str = run(lambda argument: _replay(calls, values | {h: argument}, result))
        if run.refusal:
            raise Untraceable(run.refusal)
        return encoded

    encoded: str = in_isolation(trace)
    if read_trace(encoded).parameters and torch.SymFloat in map(type, numbers.values()):
        raise Untraceable("a number in it keeps changing, and each value would be a new graph")
    for number in numbers.values():
        guard_scalar(number)
    output.add_graph_finalizer(lambda _: _drop_if_unused(unfused))
    return encoded


def _symbols_of(calls: list[Node]) -> dict[Node, Any]:
    nodes = (each for call in calls for each in (*call.all_input_nodes, call))
    examples = {node: node.meta.get("example_value") for node in nodes}
    return {n: v for n, v in examples.items() if isinstance(v, _SYMBOLS)}


def _replay(calls: list[Node], values: dict[Node, Any], result: Node) -> Any:
    def value_of(node: Node) -> Any:
        if node not in values:
            raise Untraceable("it uses a tensor of its own, or has a backward pass of its own")
        return values[node]

    for call in calls:
        if call not in values and call.op in ("call_function", "call_method"):
            args, kwargs = map_arg((call.args, call.kwargs), value_of)
            target, constant = call.target, StandIn not in map(type, tree_leaves((args, kwargs)))
            if isinstance(target, str):
                target, args = getattr(args[0], target), args[1:]
            if constant and "device" in kwargs:
                kwargs = {**kwargs, "device": "cpu"}
            with Operators() if constant else nullcontext():  # It refuses what is drawn by chance.
                values[call] = target(*args, **kwargs)
    return value_of(result)
