"""Backward passes that come in parts, as in zero-bubble pipeline schedules.

Those ask for the inputs' gradients first, drop the graph, and later start again at each node that
has weights. A Python node is not owned by the object that they hold, and is told of no part.
"""

from typing import Any, cast

import torch
from torch import Tensor
from torch._C import _will_engine_execute_node
from torch._C._autograd import _get_current_graph_task_keep_graph

from gg.torch._native import empty_on_cpu


def anchor(unobserved: bool = False) -> Tensor:
    """A second result for a Function to save: when it is unpacked, it owns the node."""
    if unobserved:
        return cast(Tensor, empty_on_cpu((0,), (1,), torch.float32))  # With no dispatcher.
    return torch.empty(0, dtype=torch.float32, device="cpu")


def wanted_now(ctx: Any, grad: Tensor | None, anchor: Tensor) -> tuple[bool, ...]:
    """Those of `needs_input_grad` that this pass will use."""
    needs: tuple[bool, ...] = ctx.needs_input_grad
    if grad is None:
        return (False,) * len(needs)
    if _get_current_graph_task_keep_graph():
        ctx.retained = True
    elif not hasattr(ctx, "retained"):  # The usual, single pass. Asking can take 30 us a leaf.
        return needs
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    wanted = tuple(needed and _will_run(next(nodes)) for needed in needs)
    if wanted != needs and _get_current_graph_task_keep_graph():
        # Whoever will start here again holds this gradient until then.
        vars(grad).setdefault("_gg_anchors", []).append(anchor)
    return wanted


def _will_run(node: Any) -> bool:
    try:
        return _will_engine_execute_node(node)
    except RuntimeError:  # Its answer for a leaf that torch.autograd.grad was asked for.
        return True
