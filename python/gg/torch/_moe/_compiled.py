"""Tracing an activation while `torch.compile` traces the caller. Importing this imports Dynamo.

Dynamo runs the function on a probe whose result is never used. That gives it guards on all that the
function reads, and leaves the function's calls in its graph, from where they are traced.
"""

from typing import Any

import torch
from torch import Tensor
from torch._dynamo.comptime import comptime
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import guard_scalar

from gg.torch._moe._trace import PROBE_ROWS, Function, Trace, Untraceable, agree, in_isolation

# Code that Dynamo runs while it compiles returns nothing, so it leaves its findings here.
_found: list[tuple[Node, list[Node], Node]] = []


def run_on_probes(function: Function, columns: int, sources: tuple[Any, ...]) -> None:
    _forget()
    zero = sources[0].new_zeros((), dtype=torch.float32)
    for source in sources:
        # Where no gradient is needed, Dynamo leaves no sign of a torch.autograd.Function.
        if isinstance(source, Tensor) and source.requires_grad:
            zero = zero + source[:0].sum()
    for rows in PROBE_ROWS:
        probe = zero.expand(rows, columns).clone()
        result = function(probe)
        if isinstance(result, Tensor):
            comptime(_note_calls)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _forget() -> bool:
    _found.clear()
    return True


def _note_calls(context: Any) -> None:
    probe, result = (context.get_local(name).as_proxy().node for name in ("probe", "result"))
    nodes = list(probe.graph.nodes)
    _found.append((probe, nodes[nodes.index(probe) + 1 :], result))


def trace_probes(gated: bool) -> str:
    """The encoded activation for what `run_on_probes` saw. Raises `Untraceable`."""
    found = _found.copy()
    _found.clear()
    if len(found) != len(PROBE_ROWS):
        raise Untraceable("it breaks torch.compile's graph, or returns no tensor")
    return agree(*(_trace(*each, gated) for each in found))


def _trace(probe: Node, calls: list[Node], result: Node, gated: bool) -> str:
    values: dict[Node, Any] = {}
    for node in (each for call in calls for each in (*call.all_input_nodes, call)):
        # Dynamo makes a number that has changed an input of the graph. This asks for a guard.
        if isinstance(symbol := node.meta.get("example_value"), torch.SymFloat | torch.SymInt):
            if not symbol.node.has_hint():
                raise Untraceable("it reads a number from a tensor")
            values[node] = guard_scalar(symbol)

    def value_of(node: Node) -> Any:
        if node not in values:
            raise Untraceable("it uses a tensor of its own, or has a backward pass of its own")
        return values[node]

    def function(h: Tensor) -> Any:
        values[probe] = h
        for call in calls:
            if call not in values and call.op in ("call_function", "call_method"):
                args, kwargs = map_arg((call.args, call.kwargs), value_of)
                kwargs = {k: "cpu" if k == "device" else v for k, v in kwargs.items()}
                if isinstance(call.target, str):
                    values[call] = getattr(args[0], call.target)(*args[1:], **kwargs)
                else:
                    values[call] = call.target(*args, **kwargs)
        return value_of(result)

    rows, columns = map(int, probe.meta["example_value"].shape)
    encoded: str = in_isolation(lambda: Trace(rows, columns // (1 + gated), gated).run(function))
    return encoded
