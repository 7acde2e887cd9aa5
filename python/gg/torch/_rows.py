"""Sorting tokens into rows before the products, and summing rows into tokens after them.

These take real tensors and record no gradient. A token count never causes a compile.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gg._errors import ArgumentError
from gg.torch._checks import FLOAT_TYPES, INDEX_TYPES, MAX_EXTENT, MAX_GROUPS, require_type
from gg.torch._operand import Buffer
from gg.torch._row_call import Function, reading, run, writing

# Up to this many comparisons, one kernel that makes them all beats a histogram and a second kernel.
MOST_COMPARISONS = 3 << 18
# Each part is a block's work, and each of those blocks reads the whole histogram.
MOST_PARTS, MOST_COUNTS = 64, 1 << 20


class Routing(NamedTuple):
    offsets: Tensor
    """i32 [G]: each group's end."""
    tokens: Tensor
    """i32 [T * top]: each sorted row's token; -1 in the spare rows at the end."""
    positions: Tensor
    """i32 [T, top]: each choice's sorted row; -1 where its id names no group."""
    weights: Tensor | None = None
    """f32 [T * top]: each sorted row's weight; 0 in the spare rows."""


def route(ids: Tensor, groups: int, weights: Tensor | None = None) -> Routing:
    """A stable sort, by group, of the choices `ids` [T, top]."""
    histogram = None
    if _needs_histogram(ids, groups):
        [histogram] = run(_histogram, (ids,), groups)
    return Routing(*run(_route, (ids, weights, histogram), groups))


def combine(
    rows: Tensor,
    positions: Tensor,
    weights: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """[T, H]: the sum over j, in order and in f32, of `weights[t, j] * rows[positions[t, j]]`.

    A position that names no row adds nothing, whatever its weight.
    """
    return run(_combine, (rows, positions, weights), out_dtype or rows.dtype)[0]


def sum_rows(partial: Tensor, positions: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    """[T, top]: the sum of row `positions[t, j]` of `partial`, or 0 if there is no such row."""
    return run(_sum_rows, (partial, positions), out_dtype or partial.dtype)[0]


# The IR that those three will ask for, so that it can be compiled ahead, side by side.


def write_route(ids: Tensor, groups: int, weights: Tensor | None) -> list[str]:
    if not _needs_histogram(ids, groups):
        return [_route(ids, weights, None, groups).write()]
    first = _histogram(ids, groups)
    histogram = torch.empty(first.results[0].shape, dtype=torch.int32, device="meta")
    return [first.write(), _route(ids, weights, histogram, groups).write()]


def write_combine(rows: Tensor, positions: Tensor, weights: Tensor | None) -> str:
    return _combine(rows, positions, weights, rows.dtype).write()


def write_sum_rows(partial: Tensor, positions: Tensor, out_dtype: torch.dtype | None = None) -> str:
    return _sum_rows(partial, positions, out_dtype or partial.dtype).write()


def _needs_histogram(ids: Tensor, groups: int) -> bool:
    return ids.numel() * (ids.numel() + groups) > MOST_COMPARISONS


def _histogram(ids: Tensor, groups: int) -> Function:
    inputs = [_ids(ids, groups)]
    parts = max(1, min(MOST_PARTS, MOST_COUNTS // max(groups, 1)))
    counts = writing("histogram", (parts, groups), torch.int32, "PG")
    return Function("histogram %ids : {ids}", inputs, [counts], "T")


def _route(ids: Tensor, weights: Tensor | None, histogram: Tensor | None, groups: int) -> Function:
    inputs, clauses = [_ids(ids, groups)], ""
    results = [
        writing("offsets", (groups,), torch.int32, "G"),
        writing("tokens", (ids.numel(),), torch.int32, "R"),
        writing("positions", ids.shape, torch.int32, "TJ"),
    ]
    if weights is not None:
        inputs.append(_weights(weights, "ids", ids))
        clauses += " weights %weights : {weights}"
        results.append(writing("sorted", (ids.numel(),), torch.float32, "R"))
    if histogram is not None:
        inputs.append(reading("histogram", histogram, "PG"))
        clauses += " histogram %histogram : {histogram}"
    return Function("route %ids" + clauses + " : {ids}", inputs, results, "TR")


def _combine(
    rows: Tensor, positions: Tensor, weights: Tensor | None, dtype: torch.dtype
) -> Function:
    inputs, clause = _rows_at(rows, positions, dtype), ""
    if weights is not None:
        inputs.append(_weights(weights, "positions", positions))
        clause = " weights %weights : {weights}"
    result = writing("result", (len(positions), rows.shape[1]), dtype, "TH", matrix=True)
    op = "combine %rows[%positions]" + clause + " : {rows}, {positions}"
    return Function(op, inputs, [result], "TR")


def _sum_rows(rows: Tensor, positions: Tensor, dtype: torch.dtype) -> Function:
    inputs = _rows_at(rows, positions, dtype)
    result = writing("result", positions.shape, dtype, "TJ")
    return Function("sum_rows %rows[%positions] : {rows}, {positions}", inputs, [result], "TR")


def _choices(name: str, tensor: Tensor, types: tuple[torch.dtype, ...]) -> Buffer:
    require_type(name, tensor.dtype, types)
    if tensor.dim() != 2 or tensor.shape[1] < 1:
        raise ArgumentError(
            f"{name} must have shape [tokens, top] with top at least 1, not {list(tensor.shape)}"
        )
    return reading(name, tensor, "TJ")


def _ids(ids: Tensor, groups: int) -> Buffer:
    if not 0 <= groups <= MAX_GROUPS:
        raise ArgumentError(f"there are {groups} groups, which is not from 0 to {MAX_GROUPS}")
    if ids.numel() > MAX_EXTENT:
        raise ArgumentError(f"there are {ids.numel()} ids; the limit is {MAX_EXTENT}")
    return _choices("ids", ids, INDEX_TYPES)


def _weights(weights: Tensor, name: str, choices: Tensor) -> Buffer:
    if weights.shape != choices.shape:
        raise ArgumentError(
            f"weights must have the shape of {name}, {list(choices.shape)}, "
            f"not {list(weights.shape)}"
        )
    return _choices("weights", weights, FLOAT_TYPES)


def _rows_at(rows: Tensor, positions: Tensor, out_dtype: torch.dtype) -> list[Buffer]:
    require_type("rows", rows.dtype, FLOAT_TYPES)
    require_type("out_dtype", out_dtype, FLOAT_TYPES)
    if rows.dim() != 2:
        raise ArgumentError(f"rows must be 2-D, but has shape {list(rows.shape)}")
    return [
        reading("rows", rows, "RH", matrix=True),
        _choices("positions", positions, (torch.int32,)),
    ]
